import re

import pytest

from raysbr.errors import InputError
from raysbr.models.registry import MODELS
from raysbr.search.proposals import searched_defaults
from raysbr.spaces.files import MAX_BYTES, load_space

CLEAN = "defaults:\n  epochs: 2\nsearch:\n  dim: [8, 16]\n  learning_rate: {low: 0.001, high: 1}\n"


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        (tmp_path / "space.yaml").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return load_space("srgtm", tmp_path / "space.yaml", **options)

    return load


@pytest.mark.parametrize("model", MODELS)
def test_a_shipped_space_holds_its_defaults(model):
    space = load_space(model)
    assert searched_defaults(space) == {key: space.defaults[key] for key in space.search}


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        CLEAN.encode("utf-16"),
        CLEAN.replace("0.001", "1e-3"),
        CLEAN.replace("[8, 16]", "{choices: ['8', 16.0, 8]}"),
        CLEAN + "presets:\n  # none yet\nablations:\n",
    ],
)
def test_a_space_as_people_type_it(saved, load):
    assert load(saved) == load(CLEAN)


def test_a_range_takes_its_keys_type(load):
    search = load("search: {dim: {low: 8, high: 64}, scale: {low: 1, high: 20}}").search
    assert (type(search["dim"].low), type(search["scale"].low)) == (int, float)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("search: {neighbours: [1]}", "unknown key 'neighbours'.*did you mean 'neighbors'"),
        ("serach: {dim: [8]}", "unknown key 'serach'.*did you mean 'search'"),
        ("search: {dim: {low: 8, hihg: 9}}", "search.dim.hihg"),
        ("search: {dropout: {low: 0.5, high: 0.1}}", "search.dropout.*above high"),
        ("search: {dropout: {low: 0, high: 1.5}}", "search.dropout.*less than 1"),
        ("search: {dropout: {low: 0, high: 0.5, log: true}}", "search.dropout.*log range"),
        ("search: {scale: {low: 1, high: .inf}}", "search.scale"),
        ("search: {dim: {low: 8.5, high: 16}}", "search.dim"),
        ("search: {dim: []}", "search.dim"),
        ("search: {dim: 8}", "search.dim.*list of choices"),
        ("search: {fusion: [gate, sum]}", "search.fusion.*'sum'"),
        ("search: {memory: {low: 0, high: 1}}", "search.memory.*not a range"),
        ("search: {dim: {choices: [8], when: {memroy: true}}}", "search.dim.when.*'memroy'"),
        ("search: {dim: {choices: [8], when: {dim: 8}}}", "search.dim.*circle"),
        ("defaults: {dim: 0}", "defaults: dim"),
        ("defaults: {dropout: '0,5'}", "defaults: dropout"),
        ("ablations: {a: {variants: {b: {dwel: none}}}}", "ablations.a.variants.b.*'dwel'"),
        ("ablations: {a: {curve: dim}}", "ablations.a.*curve and values"),
        ("search:\n  dim: [8]\n  dim: [9]", "line 3.*'dim' is given twice"),
        ("search:\n\tdim: [8]", "line 2"),
        ("a: &a [1]\nb: [*a, *a]", "line 2: aliases"),
        ("search: " + "[" * 30_000, "limit of 8 levels"),
        ("#" * (MAX_BYTES + 1), "limit of 64 KiB"),
        ("defaults: {dim: !!python/object/apply:os.getpid []}", "defaults.dim"),
        ("format: 2", "format"),
        ("search: {dim: {low: 8, high: 9, step: 0.5}}", "search.dim: give a whole step"),
        ("search: {dim: {low: 8, high: 9, step: 0}}", "search.dim: give a step above 0"),
        ("search: {dim: {low: 8, high: 9, step: 1, log: true}}", "step or log"),
        ("search: {scale: {low: 1, high: 9, step: 1e-9}}", "limit of 10,000 values"),
        ("search: {dim: {low: 8, hihg: 9, high: 9}}", "did you mean 'high'"),
        ("search: {dim: {low: few, high: 9}}", "search.dim.low: give a whole number or a number"),
        ("search: {dim: [[8]]}", "search.dim.0: give true or false or"),
        ("search: [dim]", "search: give keys with values, not"),
        ("starts: {dim: 8}", "starts: give a list, not"),
        ("pruning: none", "pruning: give keys with values"),
        ("pruning: {grace_epochs: 0}", "grace_epochs: give 1 or more, not '0'"),
        ("defaults: {memory: maybe}", "memory: give true or false, not 'maybe'"),
        ("search: {dim: [8, 9]}\nexplore: [dimm]", "'dimm' is not searched.*did you mean 'dim'"),
        ("explore: {dim: 8}", "explore: give a list"),
        ("ablations: {a: {cross: [dim, fusoin]}}", "ablations.a: unknown key 'fusoin'"),
        ("ablations: {a: {cross: {dim: [0]}}}", "ablations.a.cross.dim=0"),
        ("- dim", "must hold keys"),
        (b"# caf\xe9", "UTF-8"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_space_names_the_cause(content, message, load):
    with pytest.raises(InputError, match=message) as raised:
        load(content)
    assert not re.search(
        r"Input should|Value error|valid |function-|\.(int|bool|str)\b", str(raised.value)
    )


def test_set_beats_the_preset_and_leaves_the_search(load):
    space = load(CLEAN + "presets: {big: {dim: 16, steps: 2}}", preset="big", fixed={"dim": "4"})
    assert (space.defaults["dim"], space.defaults["steps"], list(space.search)) == (
        4,
        2,
        ["learning_rate"],
    )


def test_a_space_extends_a_built_in_one_or_a_file(tmp_path):
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab/base.yaml").write_text("extends: srgtm\nsearch: {dim: [8, 16], recency: none}")
    (tmp_path / "lab/mine.yaml").write_text("extends: base.yaml\ndefaults: {dim: 8}\nstarts: []")
    ours, built_in = load_space("srgtm", tmp_path / "lab/mine.yaml"), load_space("srgtm")
    assert list(ours.search) == [key for key in built_in.search if key != "recency"]
    assert (ours.search["dim"].choices, ours.defaults["dim"]) == ([8, 16], 8)
    assert (ours.starts, len(built_in.starts)) == ([], 4)
    assert (ours.presets, ours.ablations) == (built_in.presets, built_in.ablations)


@pytest.mark.parametrize(
    ("named", "cause"),
    [
        ("space.yaml", "form a circle"),
        ("nueral", "did you mean 'neural'"),
        ("x.yml", "cannot read"),
    ],
)
def test_a_space_that_cannot_be_extended_is_named(named, cause, tmp_path):
    (tmp_path / "space.yaml").write_text(f"extends: {named}")
    with pytest.raises(InputError, match=cause):
        load_space("stamp", tmp_path / "space.yaml")
