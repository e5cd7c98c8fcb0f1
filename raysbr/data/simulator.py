"""A seeded, simulated shop with planted effects, so that tests know the right answer."""

import numpy as np
import pandas as pd

from raysbr.data.shop import Shop

START = 1_700_000_000
PERIOD_SECONDS = 30 * 86_400
SHORT_DWELL, LONG_DWELL = (2, 12), (120, 400)
LONG_DWELL_SHARE = 0.35
TAIL_EXPONENT = 0.5
DOMAINS = ["books", "films"]
KINDS = {"view": 0.65, "cart": 0.2, "purchase": 0.15}
CATEGORY_SIZE = 10


def simulate(shop: Shop) -> pd.DataFrame:
    """Events with the columns `session_id`, `item_id`, `timestamp` and, for two domains, `domain`.

    Each click follows one rule, drawn with the shop's shares. Where the rule has nothing to go
    on, and for the share that is left, the click is random.
    """
    rng = np.random.default_rng(shop.seed)
    shape = (shop.sessions, shop.max_clicks)
    rows = np.arange(shop.sessions)
    follow_ups = [rng.permutation(shop.items) for _ in range(4)]
    domain = rng.integers(shop.domains, size=shape)
    lingers = rng.random(shape) < LONG_DWELL_SHARE
    dwell = np.where(lingers, rng.integers(*LONG_DWELL, shape), rng.integers(*SHORT_DWELL, shape))
    crosses = rng.random(shape) < shop.cross_domain * (shop.domains - 1)
    bounds = np.cumsum([0, shop.transitions, shop.order, shop.dwell])
    rule = np.where(crosses, 0, np.searchsorted(bounds, rng.random(shape), side="right"))

    item = _within_topics(shop, rng) if shop.topics else rng.integers(shop.items, size=shape)
    # Apart from the other draws, so that a shop without these stays as it is.
    extras = np.random.default_rng([shop.seed, 1])
    kind = extras.choice(len(KINDS), shape, p=list(KINDS.values()))
    by_cart = extras.random(shape) < shop.cart * shop.event_types
    by_content = extras.random(shape) < shop.content * shop.items_table
    after_cart, sibling = extras.permutation(shop.items), extras.integers(CATEGORY_SIZE, size=shape)
    for step in range(1, shop.max_clicks):
        own = domain[:, :step] == domain[:, [step]]
        clicks_back = np.cumsum(own[:, ::-1], axis=1)[:, ::-1] * own
        # The last click's dwell is unknown at prediction time, so only earlier ones carry signal.
        lingered = lingers[:, :step] & (clicks_back > 1)
        sources = map(_latest, (~own, clicks_back == 1, clicks_back == 3, lingered))
        for index, (source, follow_up) in enumerate(zip(sources, follow_ups, strict=True)):
            applies = (rule[:, step] == index) & (source >= 0)
            item[applies, step] = follow_up[item[rows, source][applies]]
        applies = by_content[:, step] & ((last := _latest(own)) >= 0)
        alike = item[rows, last] // CATEGORY_SIZE * CATEGORY_SIZE + sibling[:, step]
        item[applies, step] = np.minimum(alike, shop.items - 1)[applies]
        carted = _latest(own & (kind[:, :step] == list(KINDS).index("cart")))
        applies = by_cart[:, step] & (carted >= 0)
        item[applies, step] = after_cart[item[rows, carted][applies]]

    opened = START + np.sort(rng.integers(PERIOD_SECONDS, size=shop.sessions))
    time = opened[:, None] + np.cumsum(dwell, axis=1) - dwell
    length = rng.integers(shop.min_clicks, shop.max_clicks + 1, size=shop.sessions)
    kept = np.arange(shop.max_clicks) < length[:, None]
    events = pd.DataFrame(
        {
            "session_id": np.repeat(rows, length).astype(str),
            "item_id": item[kept].astype(str),
            "timestamp": time[kept],
        }
    )
    if shop.domains == 2:
        events["domain"] = np.array(DOMAINS)[domain[kept]]
    if shop.event_types:
        events["event"] = np.array(list(KINDS))[kind[kept]]
    return events


def simulate_items(shop: Shop) -> pd.DataFrame:
    """The title and the category tell which items belong together. The price tells nothing."""
    rng, item = np.random.default_rng([shop.seed, 2]), np.tile(np.arange(shop.items), shop.domains)
    colour = rng.choice(["red", "green", "blue", "black"], len(item))
    return pd.DataFrame(
        {
            "item_id": item.astype(str),
            "domain": np.repeat(DOMAINS[: shop.domains], shop.items),
            "title": [
                f"{c} line{n // CATEGORY_SIZE} no. {n}" for c, n in zip(colour, item, strict=True)
            ],
            "category": [f"group {n // CATEGORY_SIZE}" for n in item],
            "price": rng.integers(100, 10_000, len(item)) / 100,
        }
    )


def _within_topics(shop: Shop, rng: np.random.Generator) -> np.ndarray:
    """A session browses one topic. Topics, and the items of each, fall off with their rank."""

    def long_tailed(count: int, shape: tuple[int, int]) -> np.ndarray:
        weight = np.arange(1, count + 1) ** -TAIL_EXPONENT
        return rng.choice(count, shape, p=weight / weight.sum())

    size = shop.items // shop.topics
    topic = long_tailed(shop.topics, (shop.sessions, 1))
    return topic * size + long_tailed(size, (shop.sessions, shop.max_clicks))


def _latest(eligible: np.ndarray) -> np.ndarray:
    """Per row, the last eligible column, or -1."""
    return np.where(eligible, np.arange(eligible.shape[1]), -1).max(axis=1)
