"""Replays searches on the configs that `benchmarks.grid` trained. All of it is on validation:

    python -m benchmarks.search DATA_FOLDER CACHE_FOLDER [--seeds 20] [--only pruning methods]

A proposal takes the nearest trained config that its search has not used. A search sees half of the
validation sessions, drawn by its seed, and the other half judges its winner. Its starts are chosen
on the two other data sets.
"""

import argparse
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from benchmarks.grid import CONFIGS, MODELS, Run, drawn, trained
from benchmarks.soundness import data_set
from raysbr.limits import DEFAULT_OBJECTIVE
from raysbr.planning.plan import search_plan
from raysbr.planning.space_choice import SpaceChoice
from raysbr.record.schema import Epoch, SearchedModel, SearchPlan, Trial
from raysbr.search.configs import Configs
from raysbr.search.pruning import Pruner
from raysbr.spaces.space import Pruning, Space

TRIALS, STARTS = 20, 3
RULES = {
    "none": Pruning(kind="none"),
    "asha": Pruning(),
    "asha, factor 3": Pruning(reduction_factor=3),
    "asha, grace 2": Pruning(grace_epochs=2),
    "median": Pruning(kind="median"),
    "hyperband": Pruning(kind="hyperband"),
}


@dataclass(frozen=True)
class Outcome:
    seconds: np.ndarray  # spent, after each epoch
    best: np.ndarray  # on the sessions that the search sees, after each epoch
    unseen: float  # the winner's score on the others

    def by(self, seconds: float) -> float:
        return float(self.best[max(np.searchsorted(self.seconds, seconds, "right") - 1, 0)])


class Replay:
    def __init__(self, plan: SearchPlan, runs: Sequence[Run], seed: int) -> None:
        self.plan, self.runs, self.seed = plan, runs, seed
        group = runs[0].group
        is_seen = (np.random.default_rng(seed).random(group.max() + 1) < 0.5)[group]
        self.seen, self.unseen = ([run.curve(half) for run in runs] for half in (is_seen, ~is_seen))
        self.defaults = self.unseen[0][self.seen[0].argmax()]
        self.optimum = max(curve.max() for curve in self.seen)

    def search(self, space: Space, order: Sequence[int] | None = None) -> Outcome:
        """Without an `order`, a sweep's own rules choose the configs."""
        models = {self.plan.model: SearchedModel(space=space)}
        plan = self.plan.model_copy(update={"models": models, "seed": self.seed})
        configs, tried, used = Configs(plan, DEFAULT_OBJECTIVE), [], []
        pruner = Pruner(space.pruning, len(self.seen[0]), DEFAULT_OBJECTIVE)
        steps = []
        for number in range(TRIALS):
            if order is None:
                wanted = space.defaults | configs.next_point(plan.model, tried)
                free = [index for index in range(len(self.runs)) if index not in used]
                used.append(min(free, key=lambda i: _distance(space, wanted, self.runs[i].params)))
            else:
                used.append(order[number])
            run, seen, unseen = (each[used[-1]] for each in (self.runs, self.seen, self.unseen))
            fields = {"search": "", "model": plan.model, "seed": 0, "fold": plan.validation_fold}
            point = space.nearest(run.params)
            trial = Trial(
                id=f"{number:02}", params=space.defaults | point, searched=point, **fields
            )
            tried.append(trial)
            for epoch, value in enumerate(seen):
                times = {"loss": 0, "seconds": 0, "cpu_seconds": 0, "ended": 0}
                trial.epochs.append(Epoch(validation={DEFAULT_OBJECTIVE: value}, **times))
                steps.append((run.seconds[epoch], value, unseen[epoch]))
                if number and epoch + 1 < len(seen) and pruner.stops(trial, tried):
                    break
            trial.status = "completed" if len(trial.epochs) == len(seen) else "pruned"
        seconds, values, judged = np.array(steps).T
        return Outcome(seconds.cumsum(), np.maximum.accumulate(values), judged[values.argmax()])

    def at_random(self, rule: Pruning = RULES["none"]) -> Outcome:
        order = 1 + np.random.default_rng(self.seed).permutation(len(self.runs) - 1)
        return self.search(self.plan.space.model_copy(update={"pruning": rule}), order)


def _distance(space: Space, one: dict, other: dict) -> float:
    return sum(
        float(one[key] != other[key]) / 4
        if isinstance(one[key], str)
        else (each.place(each.nearest(one[key])) - each.place(each.nearest(other[key]))) ** 2
        for key, each in space.search.items()
    )


def portfolio(grids: Sequence[Sequence[Run]]) -> list[int]:
    """The configs that, beside the defaults, leave the least regret on these data sets."""
    scores = np.array([[run.curve().max() for run in runs] for runs in grids])
    regret = (scores.max(1, keepdims=True) - scores) / scores.std(1, keepdims=True)
    chosen = [0]
    for _ in range(STARTS):
        left = np.minimum(regret, regret[:, chosen].min(1, keepdims=True)).mean(0)
        left[chosen] = np.inf
        chosen.append(int(np.lexsort((regret.mean(0), left))[0]))
    return chosen[1:]


def print_pruning(name: str, replays: Sequence[Replay]) -> None:
    runs = replays[0].runs
    curves = np.array([run.curve() for run in runs])
    for epoch in (1, 2):
        early, final = curves[:, :epoch].max(1), curves.max(1)
        biases = [
            f"{key} {spearmanr([run.params[key] for run in runs], early - final)[0]:+.2f}"
            for key in ("learning_rate", "batch_size")
        ]
        agreement = spearmanr(early, final)[0]
        print(f"{name}, epoch {epoch}: agrees {agreement:.2f}; is favoured by {', '.join(biases)}")
    whole = [replay.at_random() for replay in replays]
    for label, rule in RULES.items():
        pairs = list(zip((replay.at_random(rule) for replay in replays), whole, strict=True))
        share = np.mean([pruned.seconds[-1] / plain.seconds[-1] for pruned, plain in pairs])
        lost = np.mean([plain.best[-1] - pruned.best[-1] for pruned, plain in pairs])
        print(f"| {name} | {label} | {share:.2f} of the time | {100 * lost:.3f} lost |")


def print_methods(name: str, replays: Sequence[Replay], starts: list[dict]) -> None:
    space, random = replays[0].plan.space, [replay.at_random() for replay in replays]
    methods = {"random, no pruning": random}
    for sampler, own in itertools.product(("tpe", "gp", "qmc"), (starts, [])):
        method = space.model_copy(update={"sampler": sampler, "starts": own})
        methods[f"{sampler}, starts" if own else sampler] = [
            each.search(method) for each in replays
        ]
    for label, outcomes in methods.items():
        rows = list(zip(replays, outcomes, random, strict=True))
        regrets = [
            100 * np.mean([r.optimum - o.by(share * plain.seconds[-1]) for r, o, plain in rows])
            for share in (1 / 6, 1 / 3, 1)
        ]
        reached = [o.by(plain.seconds[-1] / 3) >= plain.best[-1] for _, o, plain in rows]
        gains = np.array([100 * (o.unseen - r.defaults) for r, o, _ in rows])
        cells = [
            " / ".join(f"{regret:.3f}" for regret in regrets),
            f"{np.mean([o.seconds[-1] for o in outcomes]):.0f}",
            f"{sum(reached)} ({sum(reached[:5])})",
            f"{(gains > 0).sum()} ({(gains[:5] > 0).sum()})",
            f"{gains.mean():+.2f}",
        ]
        print(f"| {name} | {label} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--only", nargs="*", default=["pruning", "methods"])
    options = parser.parse_args()
    points = {name: drawn(options.data, name, CONFIGS) for name in MODELS}
    grids = {
        name: [trained(options.data, options.cache, name, model, point) for point in points[name]]
        for name, model in MODELS.items()
    }
    for index in portfolio(list(grids.values())):
        print("A start, chosen on all three:", next(iter(points.values()))[index])
    print(
        "| Data | Method | Regret at 1/6, 1/3 and all of random search's time | CPU seconds ",
        end="",
    )
    print("| Seeds that match it at 1/3 (of the first 5) | That beat the defaults | Mean gain |")
    for name, model in MODELS.items():
        dataset = data_set(options.data, name)
        space = SpaceChoice.read(model).on(dataset)
        plan = search_plan({model: space}, dataset, TRIALS, seed=0)
        replays = [Replay(plan, grids[name], seed) for seed in range(options.seeds)]
        if "pruning" in options.only:
            print_pruning(name, replays)
        if "methods" in options.only:
            others = portfolio([runs for other, runs in grids.items() if other != name])
            print_methods(name, replays, [points[name][index] for index in others])


if __name__ == "__main__":
    main()
