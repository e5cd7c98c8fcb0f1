"""The code blocks of the manual, so that tests run what readers are told to run."""

import re
from dataclasses import dataclass

from devtools.processes import ROOT

_BLOCK = re.compile(r"(?:as `([\w.]+)`:\n\n)?^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Block:
    file: str  # that the reader is told to save it as, if any
    language: str
    code: str


def blocks(page, *languages, smaller=None):
    """`smaller` replaces the page's budgets."""
    text = (ROOT / page).read_text()
    for written, instead in (smaller or {}).items():
        assert written in text, written
        text = text.replace(written, instead)
    return [Block(*found) for found in _BLOCK.findall(text) if found[1] in languages]


def script(page, start, smaller=None):
    [found] = [each.code for each in blocks(page, "sh", smaller=smaller) if start in each.code]
    return found
