import numpy as np
import pytest

from raysbr.data.options import DataOptions
from raysbr.data.prepare import prepare
from raysbr.data.protocol.folds import Catalogue
from raysbr.data.reading.triples import read_triples
from raysbr.data.shop import Shop
from raysbr.errors import InputError
from raysbr.jobs.train_once import train_once
from raysbr.models.cross_domain.knowledge_graph import item_links
from raysbr.models.cross_domain.mifn import MifnConfig
from raysbr.spaces.files import load_space
from tests.helpers import TINY

CLEAN = "head,relation,tail\n007,sequel,b\nb,brand,NA\nx,brand,NA\ny,brand,NA\n"
CATALOGUES = [
    Catalogue("books", ["007", "b"], np.array([1, 1])),
    Catalogue("films", ["x", "y", "7"], np.array([1, 9, 1])),
]


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "graph.csv").write_text(text, newline="")
        return tmp_path / "graph.csv"

    return save


def test_items_are_linked_directly_and_through_other_entities(saved):
    links = item_links(read_triples(saved(CLEAN)), CATALOGUES, 5)
    assert links[0, 0][0].toarray().tolist() == [[0, 1], [1, 0]]
    assert links[0, 1][0].toarray().tolist() == [[0, 0, 0], [0.5, 0.5, 0]]
    assert (links[0, 0][1][0, 1], links[0, 1][1][1, 0]) == (1, 0), "relations, commonest first"
    assert item_links(read_triples(saved(CLEAN)), CATALOGUES, 0)[0, 1][0].indices.tolist() == [1]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";") + ";;\n\n",
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , ").replace("head", "Head").replace("sequel", "Sequel"),
        "My graph\n\n" + CLEAN.replace("NA", '"NA"') + "y,brand,NA\n",
    ],
)
def test_a_graph_as_people_save_it(text, saved):
    assert read_triples(saved(text)).equals(read_triples(saved(CLEAN)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,r,b\n", "needs a header"),
        ("head,relation,tail\n", "no rows"),
        (CLEAN + "a,r\n", "line 6"),
        (CLEAN + "a, ,b\n", "line 6: relation"),
        (CLEAN + "a,r,b,c\n", "line 6"),
        ("head,relation,tail\nq,r,s\n", "links no two"),
    ],
)
def test_a_bad_graph_names_the_cause(text, message, saved):
    with pytest.raises(InputError, match=message):
        item_links(read_triples(saved(text)), CATALOGUES, 5)


def test_mifn_says_which_graph_ran_and_refuses_one_that_changed(saved, monkeypatch):
    ring = "head,relation,tail\n" + "".join(f"{i},next,{i + 1}\n" for i in range(30))
    monkeypatch.chdir(saved(ring).parent)
    dataset, small = prepare(DataOptions(shop=Shop(**TINY, domains=2))), {"dim": 8, "epochs": 1}
    config = MifnConfig(**load_space("mifn", fixed=small | {"graph": "graph.csv"}).defaults)
    monkeypatch.chdir("/")
    given, counted = (train_once("mifn", c, dataset) for c in (config, MifnConfig(**small)))
    assert given["notes"][-1] == "MIFN's graph is graph.csv."
    assert "co-occurrence" in counted["notes"][-1]
    assert given["validation"] != counted["validation"]
    saved(ring + "1,next,9\n")
    with pytest.raises(InputError, match="has changed"):
        train_once("mifn", config, dataset)
