"""The links between items that a knowledge graph gives."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd
from scipy import sparse

from raysbr.data.protocol.folds import Catalogue
from raysbr.errors import InputError

RELATIONS = 64  # the rarest beyond these count as one


def item_links(
    triples: pd.DataFrame, catalogues: Sequence[Catalogue], count: int
) -> dict[tuple[int, ...], tuple[sparse.csr_array, sparse.csr_array]]:
    """For each pair of domains, the weights and relations of the links between their items.

    A triple links two items both ways, with weight 1. An entity that is no item, such as a brand,
    links each of its items to its `count` most clicked, and more weakly the more it has.
    """
    common = (
        triples["relation"].value_counts().sort_index().sort_values(ascending=False, kind="stable")
    )
    triples = triples.assign(
        relation=common.index.get_indexer(triples["relation"]).clip(max=RELATIONS - 1)
    )
    edges = pd.concat([triples, triples.rename(columns={"head": "tail", "tail": "head"})])
    items = pd.concat(
        pd.DataFrame({"head": c.ids, "domain": d, "item": np.arange(len(c)), "clicks": c.counts})
        for d, c in enumerate(catalogues)
    )
    leaving = items.merge(edges, on="head").drop(columns="head").rename(columns={"tail": "via"})
    members = (
        leaving[~leaving["via"].isin(items["head"])].drop(columns="relation").drop_duplicates()
    )
    members["weight"] = 1 / np.log2(1 + members.groupby("via")["item"].transform("size"))
    members = members.sort_values(["clicks", "item"], ascending=False)
    members = members.groupby(["via", "domain"]).head(count + 1)
    arriving = pd.concat([items.rename(columns={"head": "via"}).assign(weight=1.0), members])
    links = leaving.merge(arriving, on="via", suffixes=("", "_to"))
    links = links[(links["domain"] != links["domain_to"]) | (links["item"] != links["item_to"])]
    if links.empty:
        raise InputError("the graph links no two of the log's items: its ids must be the log's")
    links = (
        links.sort_values(["weight", "relation"], ascending=False)
        .groupby(["domain", "domain_to", "item", "item_to"], as_index=False)
        .agg({"weight": "sum", "relation": "first"})
    )
    matrices: dict[tuple[int, ...], tuple[sparse.csr_array, sparse.csr_array]] = {}
    for source, sink in product(range(len(catalogues)), repeat=2):
        part = links[(links["domain"] == source) & (links["domain_to"] == sink)]
        cells, shape = (
            (part["item"], part["item_to"]),
            (len(catalogues[source]), len(catalogues[sink])),
        )
        weight, relation = (
            sparse.csr_array((part[k], cells), shape) for k in ("weight", "relation")
        )
        matrices[source, sink] = weight, relation
    return matrices
