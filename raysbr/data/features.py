"""Turns the columns of an item table into numbers, as fitted on the items that a fold may see."""

import math
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from raysbr.data.item_facts import ColumnKind, ItemFacts
from raysbr.errors import InputError

WIDTHS = {"text": 256, "category": 64, "list": 64}  # at most
FULL_WIDTH = max(WIDTHS.values())
MOST_TERMS, MOST_FITTED, KNOTS = 30_000, 100_000, 8
ROWS_AT_ONCE = 50_000
Matrix = NDArray[np.float16]
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, Japanese and Chinese


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().rstrip(".")


def _words(text: str) -> list[str]:
    """In a script without spaces, every two characters in a row count as a word."""
    text = _folded(text)
    return re.findall(f"[^\\W_{_UNSPACED}]{{2,}}", text) + re.findall(
        f"(?=([{_UNSPACED}]{{2}}))", text
    )


_TERMS_OF: dict[str, Callable[[Any], list[str]]] = {
    "text": _words,
    "category": lambda label: [_folded(label)],
    "list": lambda labels: [_folded(each) for each in labels if each],
}


@dataclass(frozen=True)
class Encoder:
    """One column's values as vectors of mean 0 and mean square length 1.

    A missing value is that mean, so that having a value is no feature.
    """

    kind: ColumnKind
    terms: list[str]
    arrays: dict[str, NDArray[Any]]

    @classmethod
    def fit(cls, kind: ColumnKind, values: pa.ChunkedArray) -> "Encoder":
        values = values.drop_null()
        values = values.take(np.arange(0, len(values), len(values) // MOST_FITTED + 1))
        encoder = cls(kind, [], {})
        if kind in WIDTHS:
            encoder = cls._of_terms(kind, values.to_pylist())
        elif kind == "number" and len(values):
            encoder.arrays["knots"] = np.unique(
                np.quantile(values.to_numpy(), np.linspace(0, 1, KNOTS))
            )
        raw = encoder._raw(values) if len(values) else np.zeros((1, 0), np.float32)
        raw = raw[raw.any(1)] if raw.any() else raw
        encoder.arrays["mean"] = mean = raw.mean(0)
        encoder.arrays["spread"] = np.sqrt(np.square(raw - mean).sum(1).mean(keepdims=True)).clip(
            1e-3
        )
        # A narrow column, such as genres, gives many items one value. At full strength it would
        # drown their own embeddings. A user's vectors tell items apart at any width.
        if kind != "vector":
            encoder.arrays["strength"] = np.sqrt([len(mean) / FULL_WIDTH], dtype=np.float32)
        return encoder

    @classmethod
    def _of_terms(cls, kind: ColumnKind, cells: list[Any]) -> "Encoder":
        """TF-IDF, then an SVD. A term that only one item has links it to no other."""
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.utils.extmath import randomized_svd

        weigher = TfidfVectorizer(
            analyzer=_TERMS_OF[kind], min_df=2, max_features=MOST_TERMS, binary=True
        )
        try:
            weighted = weigher.fit_transform(cells)
        except ValueError:  # No term recurs.
            return cls(kind, [], {"directions": np.zeros((0, 0), np.float16)})
        directions = (
            np.eye(weighted.shape[1])
            if weighted.shape[1] <= WIDTHS[kind]
            else randomized_svd(weighted, WIDTHS[kind], n_iter=3, random_state=0)[2].T
        )
        arrays = {
            "directions": np.ascontiguousarray(directions * weigher.idf_[:, None], np.float16)
        }
        return cls(kind, weigher.get_feature_names_out().tolist(), arrays)

    @property
    def width(self) -> int:
        return len(self.arrays["mean"])

    @property
    def strength(self) -> float:
        return float(self.arrays["strength"][0]) if "strength" in self.arrays else 1.0

    def encode(self, values: pa.ChunkedArray) -> Matrix:
        result = np.zeros((len(values), self.width), np.float16)
        if not self.width:
            return result
        filled = np.flatnonzero(values.is_valid().to_numpy(zero_copy_only=False))
        for first in range(0, len(filled), ROWS_AT_ONCE):
            raw = self._raw(values.take(rows := filled[first : first + ROWS_AT_ONCE]))
            if raw.shape[1] != self.width:
                raise InputError(
                    f"the vectors have {raw.shape[1]} numbers, and the model's have {self.width}"
                )
            result[rows] = (
                (raw - self.arrays["mean"]) / self.arrays["spread"] * raw.any(1, keepdims=True)
            )
        return result

    def _raw(self, values: pa.ChunkedArray) -> NDArray[np.float32]:
        """The values' vectors before centring, with zeros for a value that says nothing."""
        if self.kind == "number":  # Its weights on the two nearest quantiles.
            knots = self.arrays["knots"]
            parts = [np.interp(values.to_numpy(), knots, each) for each in np.eye(len(knots))]
            return np.stack(parts, axis=1).astype(np.float32)
        if self.kind == "vector":
            vectors = pc.list_flatten(values).to_numpy().reshape(len(values), -1)
            vectors = np.where(np.isfinite(vectors).all(1, keepdims=True), vectors, 0)
        elif self.terms:
            from sklearn.feature_extraction.text import CountVectorizer

            counter = CountVectorizer(
                analyzer=_TERMS_OF[self.kind], vocabulary=self.terms, binary=True, dtype=np.float32
            )
            vectors = counter.transform(values.to_pylist()) @ self.arrays["directions"].astype(
                np.float32
            )
        else:
            vectors = np.zeros((len(values), 0), np.float32)
        return np.asarray(
            vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12), np.float32
        )


@dataclass(frozen=True)
class Features:
    """A row for each item of a catalogue, with the columns' vectors side by side."""

    encoders: dict[str, Encoder]
    matrix: Matrix
    titles: list[str | None] | None  # of the first column of text

    @classmethod
    def encoded(
        cls, encoders: dict[str, Encoder], facts: ItemFacts, rows: NDArray[np.intp]
    ) -> "Features":
        parts = [each.encode(facts.column(name).take(rows)) for name, each in encoders.items()]
        texts = [name for name, each in encoders.items() if each.kind == "text"]
        texts.sort(key=lambda name: not re.search("title|name", name, re.I))
        titles = facts.column(texts[0]).take(rows).to_pylist() if texts else None
        return cls(encoders, np.hstack(parts), titles)

    def take(self, rows: NDArray[np.integer]) -> "Features":
        """A row of -1 has no value in any column."""
        matrix = np.vstack([self.matrix, np.zeros((1, self.matrix.shape[1]), np.float16)])[rows]
        titles = self.titles and [self.titles[row] if row >= 0 else None for row in rows.tolist()]
        return Features(self.encoders, matrix, titles)

    def strength(self, left_out: list[str]) -> float:
        """The strength of the other columns together."""
        return math.hypot(*(e.strength for n, e in self.encoders.items() if n not in left_out))

    def columns(self, left_out: list[str]) -> Matrix:
        """What a neural model reads: the other columns, each at its strength."""
        widths = [each.width for each in self.encoders.values()]
        kept = np.repeat([name not in left_out for name in self.encoders], widths)
        strength = np.repeat([each.strength for each in self.encoders.values()], widths)
        return self.matrix.compress(kept, axis=1) * strength[kept].astype(np.float16)


@dataclass(frozen=True)
class FeatureSource:
    """Encodes at the first use, since most folds are built only to count their cases."""

    facts: ItemFacts
    known: NDArray[np.intp]  # the rows that the fold may see
    ids: list[str]  # of its catalogue

    @cached_property
    def features(self) -> Features:
        facts, known = self.facts, self.known
        if (
            len(known) not in facts.encodings
        ):  # Rows only ever become known, so their number names them.
            encoders = {
                name: Encoder.fit(kind, facts.column(name).take(known))
                for name, kind in facts.kinds.items()
            }
            facts.encodings[len(known)] = Features.encoded(encoders, facts, known)
        place = pc.index_in(pa.array(self.ids, pa.string()), facts.ids.take(known)).fill_null(-1)
        return facts.encodings[len(known)].take(place.to_numpy())
