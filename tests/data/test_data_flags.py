import subprocess
import sys

import pytest
import typer
from rich.console import Console

from raysbr.cli.flags import with_flags
from raysbr.cli.inspection import show_summary
from raysbr.data.options import DataOptions
from raysbr.errors import InputError


def parse(line):
    app, parsed = typer.Typer(), []

    @app.command()
    @with_flags
    def command(data: DataOptions):
        parsed.append(data)

    app(line.split(), standalone_mode=False)
    return parsed[0]


def test_no_flag_gives_the_defaults():
    assert parse("") == DataOptions()


def test_flags_override_a_preset_and_survive_json():
    options = parse("--data a --data-preset yoochoose-1-64 --test-from 20140920 --drop-leaks")
    assert (options.train_fraction, options.test_days, options.leaks) == (1 / 64, None, "drop")
    assert options.test_from.isoformat() == "2014-09-20T00:00:00+00:00"
    assert DataOptions.model_validate_json(options.model_dump_json()) == options
    assert parse("--train-fraction 1/4 --shop dwell=0").shop.dwell == 0


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--drop-leaks --keep-leaks", "not both"),
        ("--shop dwel=0", "did you mean 'dwell'"),
        ("--shop dwell=0 --data a", "--data replaces"),
        ("--test-days 1 --test-data b", "--test-data and --test-days"),
        ("--test-from 01/02/2024", "2024-01-31"),
        ("--train-fraction 1/0", "1/64"),
        ("--time-format mixed", "a pattern with %"),
        ("--min-prefix 0", "--min-prefix must be from 1"),
        ("--data-preset yoochoose", "yoochoose-1-64"),
    ],
)
def test_bad_flags_name_the_cause(line, cause):
    with pytest.raises(InputError, match=cause):
        parse(line)


def test_options_are_written_as_the_flags_that_give_them():
    options = parse(
        "--data a --data b --event-type view --item-kind size=number --keep-leaks --trust-times "
        "--train-fraction 1/4 --test-from 2024-01-31 --data-preset retailrocket"
    )
    assert parse(" ".join(options.as_flags())).model_dump() == options.model_dump()


def test_flags_import_nothing_heavy():
    code = (
        "import sys, raysbr.cli.flags, raysbr.cli.inspection;"
        "assert not {'numpy', 'pandas', 'pyarrow', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_users_text_is_shown_as_it_is(clicks, load):
    console = Console(record=True, width=200)
    show_summary(load(clicks.assign(**{"[/red]:smile:\x1b[2J": 1})).summary, console)
    text = console.export_text()
    assert "ignored: [/red]:smile: [2J" in text
    assert "240 cases, 320 events, 80 sessions, 2023-11-14 22:13 to" in text
