"""The one or two commands that make sense after an experiment."""

import re

from raysbr.analysis.result_types import SweepWinner
from raysbr.cli.output import command_line
from raysbr.experiments.result import Result
from raysbr.models.registry import MODELS
from raysbr.planning.options import RunOptions
from raysbr.record.folder import Folder
from raysbr.record.schema import AUTO
from raysbr.training.saved import read_description


def next_commands(finished: Result, options: RunOptions) -> list[str]:
    result, name = finished.result, finished.name
    commands = []
    if not result["synced"]:
        commands.append(["sync", name])
    elif not result["tracking_uri"].startswith("http"):
        commands.append(["ui", name])
    if best := result.get("best"):
        is_auto = finished.experiment.manifest.searches[0].has_several_models
        if _is_behind(finished, best) and not is_auto:
            commands.append(["sweep", AUTO, "--from", name])
        elif best["model"]:
            commands.append(["recommend", name, *_a_request(best, best["model"])])
    elif scores := {
        label: winner["validation"][result["objective"]]
        for label, winner in result.get("winners", {}).items()
    }:
        leader = max(scores, key=scores.__getitem__)
        if leader in MODELS:
            commands.append(["sweep", leader, "--from", name])
    cluster_of = {"ui": options.cluster, "sweep": options.cluster}  # The others use the folder.
    return [
        command_line(*words, out=options.results, cluster=cluster_of.get(words[0]))
        for words in commands
    ]


def _is_behind(finished: Result, best: SweepWinner) -> bool:
    """Whether a baseline beats the winner. It looks at validation, since the advice is a choice."""
    objective, baselines = finished.result["objective"], finished.result["baselines"].values()
    theirs = [each["validation"][objective] for each in baselines if each["validation"]]
    return max(theirs, default=0) > best["validation"][objective]


def _a_request(best: SweepWinner, folder: str) -> list[str]:
    """A request for the most clicked item, so that the command runs as it is printed."""
    saved = read_description(Folder.at(folder))
    scored = best["validation"].get("domains")
    domain = next(each for each in saved.domains if not scored or each.name in scored)
    item = domain.items[domain.clicks.index(max(domain.clicks))]
    words = [item if re.match(r"\w", item) and item.isprintable() else "ITEM"]
    if len(saved.domains) > 1:
        words += ["--domain", domain.name]
    if saved.plugin:
        words.append("--trust-code")
    return words
