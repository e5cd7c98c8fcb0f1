"""What a run's validation curve and signs of health say about its training."""

from collections.abc import Mapping, Sequence

RISE = 0.02  # over the last third of the epochs, as a share of the score
LONGEST_SESSION, HIGHEST_ALIGNMENT, MOST_SATURATED = 1000.0, 0.99, 0.95


def has_stalled(curve: Sequence[float], patience: int) -> bool:
    """Whether `patience` epochs have passed since the best. With 0, never."""
    return bool(patience and curve) and len(curve) - 1 - curve.index(max(curve)) >= patience


def is_still_rising(curve: Sequence[float]) -> bool:
    """A cooled learning rate flattens the very end of any curve, so this looks further back."""
    earlier = curve[: 2 * len(curve) // 3]
    return bool(earlier) and curve[-1] > max(curve[:-1]) and curve[-1] > (1 + RISE) * max(earlier)


def collapse(health: Mapping[str, float], curve: Sequence[float] = ()) -> str | None:
    """What shows that a run has collapsed, if anything does."""
    if (length := health.get("session_length", 0)) > LONGEST_SESSION:
        return f"its session vectors grew to a length of {length:,.0f}"
    if health.get("session_alignment", 0) > HIGHEST_ALIGNMENT:
        return "its encoder gives every session the same direction"
    if (saturated := health.get("gate_saturation", 0)) > MOST_SATURATED:
        return f"{saturated:.0%} of its gates are stuck at 0 or 1"
    if curve and curve[-1] < max(curve) / 2:
        return "its validation score fell to under half of its best"
    return None


def training_notes(who: str, curve: Sequence[float], health: Mapping[str, float]) -> list[str]:
    notes = []
    if is_still_rising(curve):
        notes.append(
            f"{who} was best in its last epoch and still rising, so it may be undertrained. "
            f"Try --epochs {2 * len(curve)}."
        )
    if sign := collapse(health, curve):
        notes.append(f"{who} collapsed in training: {sign}.")
    return notes
