"""Deletes the models that were kept for an ensemble, once none can need them."""

from raysbr.record.experiment import kept_folder
from raysbr.search.finals import Finals


def drop_kept_models(finals: Finals) -> None:
    """Keeps those of the candidates, of running trials, and of members whose whole is to come."""
    if finals.plan.most_members < 2:
        return
    experiment, budget = finals.experiment, finals.search.budget
    trials = experiment.trials
    needed = {trial.id for trial in [*budget.candidates, budget.winner] if trial}
    for whole, members in finals.fits():
        if trials.get(whole.id, whole).status != "completed":
            needed |= {member.id for member in members}
    for key in (experiment.folder / "members").names():
        if key in trials and key not in needed and trials[key].status != "running":
            kept_folder(experiment.folder, key).delete()
