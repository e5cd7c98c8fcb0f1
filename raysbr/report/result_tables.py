"""The tables of an experiment and of a model's metrics."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from raysbr.analysis.result_types import ExperimentResult, Scores, StudyRow, SweepWinner, Winner
from raysbr.analysis.slices import sliced_scores
from raysbr.analysis.sweep_result import BASELINE_NAMES
from raysbr.metrics import Metrics, View, metric_label
from raysbr.models.registry import short_name
from raysbr.record.experiment import Experiment
from raysbr.record.labels import searched_keys
from raysbr.report.effect_tables import cell_tables
from raysbr.report.table import Table, number, percent, setting, span

HEADLINE = ("recall_at_20", "mrr_at_20", "ndcg_at_20")
LEADERS = 5  # trials in a terminal
ALWAYS_SHOWN = ("repeat_bonus", "input_skip", "blend", "new_repeats")


def metrics_table(
    scored: dict[str, Metrics | None], by_domain: Collection[str] | None = None
) -> Table:
    """One row for each label, and one for each domain of those in `by_domain`, by default all."""
    rows: list[list[str]] = []
    keys: tuple[str, ...] = (*HEADLINE, "known_share", "known_recall_at_20", "known_mrr_at_20")
    keys += ("repeat_recall_at_20", "new_recall_at_20", "coverage_at_20")
    for name, metrics in scored.items():
        if metrics is None:
            continue
        parts = {name: metrics}
        if by_domain is None or name in by_domain:
            parts |= {f"{name}, {key}": each for key, each in metrics.get("domains", {}).items()}
        for label, each in parts.items():
            rows.append([label, *(percent(each.get(key)) for key in keys), number(each["cases"])])
    known = ["Known", "Known R@20", "Known MRR@20"]
    columns = ["", *map(metric_label, HEADLINE), *known, "Repeats", "New", "Coverage", "Cases"]
    caption = (
        "In percent. Known is the share of cases whose target is in the vocabulary, and the next "
        "two score those alone. Repeats and New split Recall@20 by whether the target was clicked "
        "before."
    )
    expendable = ["Coverage", "NDCG@20", "Repeats", "New", "Known MRR@20", "Known R@20"]
    return Table("scores", "Scores", columns, rows, caption, expendable)


def _sweep_scores(result: ExperimentResult, best: SweepWinner) -> Table:
    baselines = {BASELINE_NAMES[model]: each for model, each in result["baselines"].items()}
    scored = {
        "validation: winner": best["validation"],
        "validation: defaults": result["defaults"]["validation"],
    }
    scored |= {f"validation: {name}": each["validation"] for name, each in baselines.items()}
    scored |= {"test: winner": best["test"]}
    scored |= {f"test: {name}": each["test"] for name, each in baselines.items()}
    table = metrics_table(scored, by_domain=("validation: winner", "test: winner"))
    if best["windows"]:
        means = f"Test scores are means over {len(best['windows'])} windows."
        table = replace(table, caption=f"{table.caption} {means}")
    seen = [f"The {key} model was fitted on {text}." for key, text in best["fitted_on"].items()]
    return replace(table, caption=" ".join([table.caption, *reversed(seen)]))


def leaderboard(experiment: Experiment, limit: int | None = None) -> Table:
    manifest, trials = experiment.manifest, experiment.standings()
    plans = {plan.id: plan for plan in manifest.searches}
    # The best trials' keys come first, since a narrow table loses its last columns.
    listed = [searched_keys(plans[trial.search], trial.model) for trial in trials[:limit]]
    keys = list(dict.fromkeys(key for each in listed for key in each))
    is_auto = manifest.searches[0].has_several_models
    has_devices = any(device != "cpu" for trial in trials for device in trial.devices)
    shown = list(dict.fromkeys([manifest.objective, "recall_at_20"]))
    labelled = manifest.kind == "ablation"
    has_versions = len({trial.version for trial in trials}) > 1
    columns = ["Trial", "Model", "Outcome", *map(metric_label, shown), "Epoch", "ms", "Device"]
    if not is_auto:
        columns.remove("Model")
    if not has_devices:
        columns.remove("Device")
    rows = []
    for trial in trials[:limit]:
        scored = bool(trial.epochs) and trial.status != "failed"
        best = trial.best(manifest.objective) if scored else {}
        outcome = "too slow" if trial.barred and scored else trial.status
        cells = {
            "Trial": plans[trial.search].label if labelled else trial.id,
            "Model": trial.model,
            "Outcome": f"{outcome} ({trial.version})" if has_versions else outcome,
            "Epoch": number(trial.best_epoch(manifest.objective) if scored else None),
            "ms": number(trial.latency_ms, ".1f"),
            "Device": ", ".join(dict.fromkeys(trial.devices)),
        }
        cells |= {metric_label(metric): percent(best.get(metric)) for metric in shown}
        search = plans[trial.search].spaces[trial.model].search
        used = {key for key, dimension in search.items() if dimension.applies(trial.params)}
        settings = [setting(trial.params[key]) if key in used else "" for key in keys]
        rows.append([*(cells[column] for column in columns), *settings])
    columns += keys
    caption = "Validation, in percent, best epoch. Under ms is the time of one request."
    if any(trial.status == "pruned" for trial in trials[:limit]):
        caption += " A pruned trial's score is not final, so those come last."
    return Table("leaderboard", "Leaderboard", columns, rows, caption, keys[::-1])


def _members_table(experiment: Experiment, best: SweepWinner) -> Table:
    objective, rows = experiment.manifest.objective, []
    for member in best["members"]:
        trial = experiment.trials.get(member["trial"])
        alone = trial.best(objective)[objective] if trial and trial.epochs else None
        cells = number(member["weight"], ".2f"), percent(alone)
        rows.append([member["trial"], short_name(member["model"]), *cells])
    columns = ["Trial", "Model", "Weight", f"{metric_label(objective)} alone"]
    caption = f"Validation, in percent. One request takes {best['latency_ms'] or 0:.1f} ms."
    return Table("ensemble", "Ensemble", columns, rows, caption)


def study_tables(result: ExperimentResult) -> list[Table]:
    label, tables = metric_label(result["metric"]), []
    other = "mrr_at_20" if result["metric"] == "recall_at_20" else "recall_at_20"
    if result.get("rows") or result.get("bases"):
        rows = []
        for base in result["bases"]:
            for row in (base, *(r for r in result["rows"] if r["study"] == base["study"])):
                rows.append(_study_row(row, other))
        columns = ["Study", "Variant", "Seeds", metric_label(other), label, "SD", "Delta"]
        columns += ["95% interval", "Verdict", "Detectable", "s/epoch", "Note"]
        caption = (
            f"Test set, in percent; mean and SD over seeds. Delta is in {label}, against the "
            "study's first row. Intervals cover seeds and test sampling, and are corrected for the "
            "study's comparisons. Detectable is the effect that would be found 4 times in 5."
        )
        if (windows := result["bases"][0]["windows"]) > 1:
            caption += f" Scores are means over {windows} windows, and intervals cover those too."
        if any(row["verdict"] == "equivalent" for row in result["rows"]):
            caption += " Equivalent means that the interval lies inside the study's margin."
        title = "Ablations" if result["kind"] == "ablation" else "Comparison"
        expendable = ["Note", "s/epoch", metric_label(other), "Seeds", "SD", "Detectable"]
        tables.append(Table(title.lower(), title, columns, rows, caption, expendable))
    if len(winners := result.get("winners", {})) > 1:
        tables.append(_winners_table(winners))
    return tables + cell_tables(result)


def _winners_table(winners: dict[str, Winner]) -> Table:
    """A setting of the shared head can be worth more than the choice of encoder."""
    configs = [winner["params"] for winner in winners.values()]
    rows = []
    for key in dict.fromkeys(key for config in configs for key in config):
        values = [config[key] for config in configs if key in config]
        if len(set(values)) > 1 or key in ALWAYS_SHOWN:
            rows.append([key, *(setting(config.get(key)) for config in configs)])
    caption = (
        "Settings in which the winners differ, and the shared head's main ones. A model lacks "
        "those that are blank."
    )
    return Table("winners", "The winners' settings", ["Setting", *winners], rows, caption)


def _study_row(row: StudyRow, other_metric: str) -> list[str]:
    collapsed = f" ({row['collapsed']} of {row['seeds']} collapsed)" if row["collapsed"] else ""
    return [
        row["study"],
        row["variant"] + collapsed,
        number(row["seeds"]),
        percent(row["test"][other_metric]),
        percent(row["mean"]),
        percent(row["spread"]),
        percent(row.get("delta"), "+"),
        span(row.get("interval")),
        row.get("verdict", ""),
        percent(row["detectable"] if row.get("verdict") == "inconclusive" else None),
        number(row["seconds_per_epoch"], ".1f"),
        row.get("note") or "",
    ]


def result_tables(
    experiment: Experiment, result: ExperimentResult, trials: int | None
) -> list[Table]:
    """The tables that state the result, with at most `trials` rows of a sweep's leaderboard."""
    if result["kind"] != "sweep":
        rows = {
            f"{r['study']}: {r['variant']}": r["test"] for r in result["bases"] + result["rows"]
        }
        return study_tables(result) + _cutoff_tables(rows, experiment.view)
    board, shares = leaderboard(experiment, trials), result["importance"]
    if shares:
        told = ", ".join(f"{key} {share:.0%}" for key, share in shares.items())
        board = replace(board, caption=f"{board.caption} Importance: {told}.")
    tables = [board]
    if best := result["best"]:
        if "members" in best["params"]:
            tables.append(_members_table(experiment, best))
        tables.append(_sweep_scores(result, best))
        tested = {BASELINE_NAMES[name]: each["test"] for name, each in result["baselines"].items()}
        tables += _cutoff_tables({"winner": best["test"]} | tested, experiment.view)
    return tables


def brief_tables(experiment: Experiment, result: ExperimentResult) -> list[Table]:
    """The tables for a terminal. Of a sweep, they leave the details to the report."""
    tables = result_tables(experiment, result, LEADERS)
    if best := result.get("best"):
        tables = [_brief_scores(result, best) if each.key == "scores" else each for each in tables]
    return tables


def _brief_scores(result: ExperimentResult, best: SweepWinner) -> Table:
    scored: dict[str, Scores] = {"winner": {"validation": best["validation"], "test": best["test"]}}
    scored["defaults"] = result["defaults"]
    scored |= {BASELINE_NAMES[model]: each for model, each in result["baselines"].items()}
    keys = list(dict.fromkeys([result["objective"], "recall_at_20", "mrr_at_20"]))[:2]
    rows = [
        [
            name,
            *(percent((each["validation"] or {}).get(key)) for key in keys),
            *(percent((each.get("test") or {}).get(key)) for key in keys),
        ]
        for name, each in scored.items()
    ]
    columns = [f"{period} {metric_label(key)}" for period in ("Validation", "Test") for key in keys]
    return Table("scores", "Scores", ["", *columns], rows)


def _cutoff_tables(tested: Mapping[str, Metrics | None], view: View) -> list[Table]:
    keys = list(dict.fromkeys(view.metrics))
    rows = [[name, *(percent(each[key]) for key in keys)] for name, each in tested.items() if each]
    columns, caption = ["", *map(metric_label, keys)], "Test set, in percent."
    return [Table("cutoffs", "Other cutoffs", columns, rows, caption)] if keys and rows else []


def slice_table(experiment: Experiment) -> Table | None:
    if (sliced := sliced_scores(experiment)) is None:
        return None
    rows: list[list[str]] = [["Cases", *map(number, sliced.cases.values())]]
    rows += [[label, *map(percent, scores)] for label, scores in sliced.scores.items()]
    caption = (
        f"Test {metric_label(experiment.metric)} in percent, over all cases alike. Length counts "
        "the known clicks before the target. Unknown targets have no click that the model counted. "
        "Rare, middling and popular are thirds of the others, by their clicks in the fitted period."
    )
    return Table("slices", "Results by kind of case", ["", *sliced.cases], rows, caption)
