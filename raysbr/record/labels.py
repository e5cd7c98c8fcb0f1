"""Short names for trials, which say how each differs from the others."""

from raysbr.models.registry import short_name
from raysbr.record.schema import Manifest, Role, SearchPlan, Trial
from raysbr.settings import value_text

KEYS_IN_A_NAME = 3


def searched_keys(plan: SearchPlan, model: str) -> list[str]:
    """The explored keys first."""
    return list(dict.fromkeys([*plan.explored, *plan.spaces[model].search]))


def what_differs(plan: SearchPlan, trial: Trial, most: int | None = None) -> str:
    """The searched keys in which the trial is not at the defaults, as in `fusion=max dim=64`."""
    if trial.role == Role.ENSEMBLE:
        members = [short_name(each["model"]) for each in trial.params.get("members", [])]
        return f"an ensemble of {', '.join(members)}"
    defaults = plan.spaces[trial.model].defaults
    keys = [key for key in searched_keys(plan, trial.model) if trial.params[key] != defaults[key]]
    shown = keys[: most or KEYS_IN_A_NAME]
    if trial.in_design and most is None:  # A design's trials share all other settings.
        shown = [key for key in keys if key in plan.explored]
    words = [f"{key}={value_text(trial.params[key])}" for key in shown]
    if more := len(keys) - len(shown):
        words.append(f"and {more} more" if words else "the settled keys")
    return " ".join([*([trial.model] * plan.has_several_models), *(words or ["defaults"])])


def run_name(manifest: Manifest, plan: SearchPlan, trial: Trial) -> str:
    if manifest.kind == "sweep":
        return f"{trial.number}: {what_differs(plan, trial)}"
    if plan.space.search:
        return f"{plan.label}, {trial.number}: {what_differs(plan, trial)}"
    return f"{plan.label}, seed {trial.seed}"
