"""The rows of ablations and comparisons, from stored per-case ranks."""

import numpy as np

from raysbr.analysis.result_types import Contrast, StudyRow
from raysbr.analysis.seed_results import SeedResult, seed_results
from raysbr.analysis.statistics import case_weights, mean_and_spread, paired_difference, strata
from raysbr.metrics import OBJECTIVES, metric_named
from raysbr.models.registry import short_name
from raysbr.record.experiment import Experiment
from raysbr.record.schema import Study, Trial, Variant
from raysbr.training.diagnosis import collapse, is_still_rising


def runs_of(experiment: Experiment, variant: Variant) -> list[SeedResult]:
    searches = {search.id: search for search in experiment.manifest.searches}
    runs = [run for key in variant.searches for run in seed_results(experiment, searches[key])]
    return sorted(runs, key=lambda run: run.seed)


def distinct_variants(experiment: Experiment) -> dict[str, Variant]:
    """Each tested config once, under the first name that a study gives it."""
    first: dict[tuple[str, ...], tuple[str, Variant]] = {}
    for study in experiment.manifest.studies:
        prefix = f"{study.name}: " if experiment.manifest.kind == "ablation" else ""
        for variant in [study.base, *study.variants] if study.base else []:
            first.setdefault(tuple(variant.searches), (prefix + variant.name, variant))
    return dict(first.values())


def describe_variant(experiment: Experiment, study: Study, variant: Variant) -> StudyRow:
    """A variant's test metrics over seeds, and its cost."""
    runs, metric = runs_of(experiment, variant), experiment.metric
    refits = [refit for run in runs for refit in run.refits]
    tried = [trial for search in variant.searches for trial in experiment.search_trials(search)]
    objective, base = experiment.manifest.objective, study.base.searches if study.base else []
    winners = {w.id: w for search in variant.searches if (w := experiment.winner(search))}

    def has_collapsed(refit: Trial) -> bool:
        winner = winners[str(refit.parent)]
        own_search = winner.seed == refit.seed and collapse(winner.health, winner.curve(objective))
        return bool(collapse(refit.health) or own_search)

    epochs = [epoch.cost for refit in refits for epoch in refit.epochs]
    tests, shown = [run.metrics for run in runs], [*OBJECTIVES, *experiment.view.metrics]
    mean, spread = mean_and_spread([test[metric] for test in tests])
    by_window = np.mean([[each[metric] for each in run.by_window] for run in runs] or [[]], axis=0)
    first = next(s for s in experiment.manifest.searches if s.id in (*variant.searches, *base))
    return {
        "study": study.name,
        "variant": variant.name,
        "data": experiment.manifest.data.name,
        "model": variant.name
        if experiment.manifest.kind == "comparison"
        else short_name(first.model),
        "seeds": len(runs),
        "windows": first.windows,
        "by_window": by_window.tolist(),
        "mean": mean,
        "spread": spread,
        "test": {name: mean_and_spread([test[name] for test in tests])[0] for name in shown},
        "seconds_per_epoch": float(np.median(epochs)) if epochs else None,
        "training_seconds": sum(trial.seconds for trial in tried + refits),
        "collapsed": sum(any(map(has_collapsed, run.refits)) for run in runs),
        "still_rising": sum(is_still_rising(each.curve(objective)) for each in winners.values()),
    }


def study_rows(experiment: Experiment, study: Study) -> list[StudyRow]:
    assert study.base is not None
    comparisons = sum(variant.applicable for variant in study.variants)
    rows = []
    for variant in study.variants:
        row = describe_variant(experiment, study, variant)
        row |= {"base": study.base.name, "base_mean": None, "delta": None, "interval": None}
        row |= {"detectable": None, "seeds_needed": None, "verdict": "inconclusive", "note": None}
        if variant.applicable:
            row |= _against_base(experiment, variant, study, comparisons)
        else:
            row |= {"verdict": "not applicable", "note": "the same as the base on this data"}
        rows.append(row)
    return rows


def _against_base(
    experiment: Experiment, variant: Variant, study: Study, comparisons: int
) -> Contrast:
    base = study.base
    assert base is not None
    ours, theirs = ({t.seed: t for t in runs_of(experiment, each)} for each in (variant, base))
    if not ours or not theirs:
        lacking = base if ours else variant
        failed = any(t.error for t in experiment.trials.values() if t.search in lacking.searches)
        return {"note": f"{lacking.name} has {'failed' if failed else 'not finished'}"}
    if unfair := _unfair(experiment, variant, base):
        return {"note": unfair}
    seeds = sorted(ours.keys() | theirs.keys())
    # A model with no randomness runs once, and that run stands for every seed.
    for runs, each in ((ours, variant), (theirs, base)):
        if each.deterministic:
            runs |= dict.fromkeys(seeds, next(iter(runs.values())))
    paired = [seed for seed in seeds if seed in ours and seed in theirs]
    if not paired:
        return {"note": "no seed finished for both"}
    tables = [[runs[seed].cases for seed in paired] for runs in (ours, theirs)]
    cases = tables[0][0]
    shared = (cases["rank"] > 0) & (tables[1][0]["rank"] > 0)
    if not shared.any():
        return {"verdict": "not applicable", "note": "it scores another domain than the base"}
    values, base_values = (
        np.stack([metric_named(experiment.metric).of_cases(t["rank"][shared]) for t in each])
        for each in tables
    )
    group, domain, window = (cases[key][shared] for key in ("group", "domain", "window"))
    weight = case_weights(strata(domain, window))
    base_mean = float((base_values @ weight).mean())
    row: Contrast = {"base_mean": base_mean, "delta": float((values @ weight).mean()) - base_mean}
    notes = []
    if not shared.all():
        notes.append(f"on {experiment.manifest.data.domains[domain[0]]} alone")
    if len(paired) < len(seeds):
        notes.append(f"{len(seeds) - len(paired)} of {len(seeds)} seeds have no result")
    if study.extended:
        notes.append("extended after its verdicts were shown")
    if experiment.metric != experiment.manifest.objective:
        notes.append("its metric was chosen afterwards")
    margin = None if study.margin is None else study.margin / 100
    if len(paired) < 2 and not (variant.deterministic and base.deterministic):
        notes.append("one seed cannot show seed variance")
    elif difference := paired_difference(
        values - base_values, group, domain, comparisons, margin, window
    ):
        row |= {"interval": list(difference.interval), "verdict": difference.verdict}
        row["detectable"] = difference.detectable
        if difference.verdict == "inconclusive":
            has_seeds = not (variant.deterministic and base.deterministic)
            row["seeds_needed"] = difference.seeds_needed if has_seeds else None
            notes.append(difference.advice)
    else:
        notes.append("the test set is one session")
    return row | {"note": "; ".join(notes) or None}


def _unfair(experiment: Experiment, variant: Variant, base: Variant) -> str | None:
    """Why two variants' results cannot be compared, if they cannot."""
    plans = [s for s in experiment.manifest.searches if s.id in variant.searches + base.searches]
    tried = {plan.id: experiment.search_trials(plan.id) for plan in plans}
    budgets = {
        sum(t.status != "running" for t in tried[p.id])
        for p in plans
        if p.space.search and not p.is_spent
    }
    if len(budgets) > 1:
        return f"they have had different budgets: {' and '.join(map(str, sorted(budgets)))} trials"
    versions = {t.version for t in experiment.trials.values() if t.search in tried}
    return f"they mix raysbr {' and '.join(sorted(versions))}" if len(versions) > 1 else None
