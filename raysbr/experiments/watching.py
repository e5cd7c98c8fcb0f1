"""What running experiments are doing, in lines of text, from their drivers' heartbeats."""

from raysbr.experiments.progress import duration
from raysbr.record.experiment import experiment_names, parts_of
from raysbr.record.folder import Folder
from raysbr.record.lock import live_driver
from raysbr.record.schema import Activity, Heartbeat, RunningTrial


def state_of(driver: Heartbeat) -> str:
    return "queued" if driver.activity and driver.activity.waits_for else "running"


def activity_lines(out: Folder, name: str | None) -> list[str]:
    """Of the named experiment or suite, or of all. There are none where no driver lives."""
    lines = []
    for each in parts_of(out, name) if name else experiment_names(out):
        if driver := live_driver(out / each):
            lines += _lines(each, driver)
    return lines


def _lines(name: str, driver: Heartbeat) -> list[str]:
    activity, spent = driver.activity or Activity(), driver.spent
    facts = []
    if driver.activity:
        facts.append(f"{activity.ended}{f'/{activity.budget}' if activity.budget else ''} trials")
    if activity.best is not None:
        facts.append(f"best {100 * activity.best:.2f} on validation")
    if activity.seconds_left is not None and not activity.waits_for:
        facts.append(f"about {duration(activity.seconds_left)} left")
    facts.append(f"{spent.core_hours:.2f} core-hours and {spent.gpu_hours:.2f} GPU-hours spent")
    lines = [f"{name} is {state_of(driver)}: {', '.join(facts)}"]
    if activity.waits_for:
        lines.append(f"  It waits for {activity.waits_for}.")
    return lines + [f"  {_trial_line(trial)}" for trial in activity.running]


def _trial_line(trial: RunningTrial) -> str:
    places = dict.fromkeys(map("{} ({})".format, trial.nodes, trial.devices))
    line = f"{trial.trial} on {', '.join(places)}, epoch {trial.epoch}"
    return line if trial.score is None else f"{line}, validation {100 * trial.score:.2f}"
