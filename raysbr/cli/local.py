"""Commands that work in this process: `train`, `inspect`, `models` and `space`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from raysbr.cli import flags
from raysbr.cli.flags import with_flags
from raysbr.cli.output import console, print_json, print_notes, print_table
from raysbr.data.options import DataOptions
from raysbr.errors import InputError
from raysbr.jobs.options import TrainOptions
from raysbr.planning.options import OutOptions

if TYPE_CHECKING:
    from raysbr.record.schema import Epoch


@with_flags
def train(
    model: flags.Model, options: TrainOptions, data: DataOptions, as_json: flags.Json = False
) -> None:
    """Train one config, without Ray, and score it on validation."""
    from raysbr.jobs import train_once
    from raysbr.report.result_tables import metrics_table
    from raysbr.training.devices import tune_process

    def show(number: int, epoch: "Epoch") -> None:
        line = f"epoch {number}: loss {epoch.loss:.4f}, {epoch.seconds:.1f} s"
        if metrics := epoch.validation:
            line += f", Recall@20 {100 * metrics['recall_at_20']:.2f}"
            line += f", MRR@20 {100 * metrics['mrr_at_20']:.2f}"
        console(stderr=True).print(line)

    tune_process(options.threads)
    with redirect_stdout(sys.stderr):
        result = train_once.train(model, options, data, on_epoch=show)
    screen = console(stderr=as_json)
    print_table(
        screen, metrics_table({"validation": result.get("validation"), "test": result.get("test")})
    )
    print_notes(screen, result["notes"])
    if as_json:
        print_json(result)


@with_flags
def inspect(data: DataOptions, where: OutOptions, as_json: flags.Json = False) -> None:
    """Show how the data was read, filtered and split, and audit it for leaks."""
    from raysbr.cli.inspection import show_summary
    from raysbr.data.prepare import inspect_data
    from raysbr.record.folder import local_folder

    summary = inspect_data(data, local_folder(where.results) / "cache").summary
    show_summary(summary, console(stderr=as_json))
    if as_json:
        print_json(summary)


def models(
    model: Annotated[str | None, typer.Argument(help="Show this one's settings in full.")] = None,
    as_json: flags.Json = False,
) -> None:
    """List the models, with their settings and defaults."""
    from raysbr.models.plugins import entry_point_names
    from raysbr.models.registry import MODELS, model_class, resolve
    from raysbr.report.table import Table, setting
    from raysbr.spaces.files import load_space

    screen, listed = console(stderr=as_json), {}
    for name in [model] if model else [*MODELS, *entry_point_names()]:
        kind, space = model_class(resolve(name)), load_space(resolve(name))
        about = (kind.__doc__ or "").strip().partition("\n")[0]
        listed[name] = {"about": about, "defaults": space.defaults, "presets": list(space.presets)}
        screen.print(f"{name}: {about}", style="bold")
        if model:
            fields = kind.Config.model_fields
            rows = [
                [
                    key,
                    setting(value),
                    "yes" if key in space.search else "",
                    fields[key].description or "",
                ]
                for key, value in space.defaults.items()
            ]
            print_table(screen, Table("", "", ["Key", "Default", "Searched", "Meaning"], rows))
        else:
            screen.print(" ".join(f"{k}={setting(v)}" for k, v in space.defaults.items()))
        screen.print(f"Presets: {', '.join(space.presets)}\n" if space.presets else "")
    if as_json:
        print_json(listed)


def space(
    model: flags.Model,
    file: Annotated[Path | None, typer.Argument(help="Default: MODEL.yaml.")] = None,
) -> None:
    """Write a copy of a model's search space to edit, for `--space`."""
    from raysbr.models.registry import resolve, short_name
    from raysbr.spaces.files import own_space

    model = resolve(model)
    if not (original := own_space(model)):
        raise InputError(f"{short_name(model)} has no search space beside its file")
    file = file or Path(f"{short_name(model)}.yaml")
    try:
        with file.open("xb") as copy:
            copy.write(original.read_bytes())
    except OSError as error:
        raise InputError(f"cannot write {file}: {error.strerror}") from None
    console().print(f"Wrote {file}. Use it with --space {file}", soft_wrap=True)
