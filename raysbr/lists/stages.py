"""The stages between a model's scores and the top of a list."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from raysbr.data.protocol.folds import Cases
from raysbr.lists.sections import NO_ITEM, Items, Lists, Section
from raysbr.models.base import Model

OWN_CLICKS = 50  # the latest of an input, whose items a list may repeat


class Stage:
    """One step in making a model's lists for one domain."""

    def __init__(self, model: Model, domain: int) -> None:
        self.model, self.domain, self.catalogue = model, domain, model.catalogues[domain]

    def changes(self, cases: Cases, rows: NDArray[np.intp]) -> NDArray[np.bool_]:
        """Which of these cases' lists the stage may change. It is not run for the others alone."""
        return np.ones(len(rows), bool)

    def apply(self, lists: Lists) -> Lists:
        raise NotImplementedError


class NewRepeats(Stage):
    """Puts the session's own unknown items among the model's, under the setting `new_repeats`.

    The last click has those odds against the whole catalogue, the one before half of them, and so
    on.
    """

    def changes(self, cases: Cases, rows: NDArray[np.intp]) -> NDArray[np.bool_]:
        model = self.model
        lists_own = model.config.fallback == "session" and model.candidate_floor is None
        if not (lists_own and getattr(model.config, "new_repeats", 0)):
            return np.zeros(len(rows), bool)
        known = _clicks(cases, self.domain, rows)
        return (known > 0) & (_clicks(cases, self.domain, rows, with_unknown=True) > known)

    def apply(self, lists: Lists) -> Lists:
        [section], own = lists.sections, _own_items(lists)
        is_new = (own < 0) & (own != NO_ITEM) & self.changes(lists.cases, lists.rows)[:, None]
        total = lists.scores[:, self.catalogue.original].logsumexp(1, keepdim=True)
        odds = self.model.config.new_repeats / np.arange(1, own.shape[1] + 1)
        of_own = total.double() + torch.as_tensor(np.log(odds), device=total.device)
        scores = torch.cat([section.scores, of_own.float()], dim=1)
        listed = np.hstack([np.ones(section.scores.shape, bool), is_new])
        widened = Section(scores, np.where(is_new, own, NO_ITEM)).keeping(listed)
        return replace(lists, sections=(widened,))


class FallBack(Stage):
    """Follows what the model chose with the session's own items, newest first, and then the rest.

    With no known input a model chooses nothing, and the rest are in the order of their clicks.
    Otherwise it chooses the items that reach its `candidate_floor`, or all if it has none.
    """

    def __init__(self, model: Model, domain: int) -> None:
        super().__init__(model, domain)
        self.counts = torch.tensor(self.catalogue.counts, dtype=torch.float32)

    def changes(self, cases: Cases, rows: NDArray[np.intp]) -> NDArray[np.bool_]:
        return (_clicks(cases, self.domain, rows) == 0) | (self.model.candidate_floor is not None)

    def apply(self, lists: Lists) -> Lists:
        [scored], scores, floor = lists.sections, lists.scores, self.model.candidate_floor
        is_cold = _clicks(lists.cases, self.domain, lists.rows) == 0
        is_chosen = torch.ones_like(scores, dtype=torch.bool) if floor is None else scores >= floor
        is_chosen[np.flatnonzero(is_cold)] = False
        holds = is_chosen
        if scored.holds is not None:
            holds = torch.cat([is_chosen, scored.holds[:, scored.first_extra :]], dim=1)
        sections, is_left = [replace(scored, holds=holds)], ~is_chosen

        if self.model.config.fallback == "session":
            own = _own_items(lists)
            own[~self.changes(lists.cases, lists.rows)] = NO_ITEM
            row, place = np.nonzero(own >= 0)
            cells = row, own[row, place].astype(np.int64)
            was_chosen = is_chosen[cells].cpu().numpy()
            own[row[was_chosen], place[was_chosen]] = NO_ITEM
            is_left[cells] = False
            sections.append(Section(torch.zeros(own.shape), own).keeping(own != NO_ITEM))

        rest = self.counts.to(scores.device).expand_as(scores)
        if not self.model.rest_by_clicks:
            rest = torch.where(
                torch.as_tensor(is_cold[:, None], device=scores.device), rest, scores
            )
        return replace(lists, sections=(*sections, Section.of_catalogue(rest, is_left)))


class ReleasedOnly(Stage):
    """Filters out the items whose `available_from` lies after the request."""

    def __init__(self, model: Model, domain: int) -> None:
        super().__init__(model, domain)
        dates, ids = self.catalogue.available_from, self.catalogue.ids
        self.dated = np.flatnonzero([item in dates for item in ids] if dates else [])
        self.dates = np.array([dates[ids[column]] for column in self.dated], np.int64)

    def changes(self, cases: Cases, rows: NDArray[np.intp]) -> NDArray[np.bool_]:
        if not len(self.dates):
            return np.zeros(len(rows), bool)
        return cases.request_times(rows) < self.dates.max()

    def apply(self, lists: Lists) -> Lists:
        asked_at = lists.cases.request_times(lists.rows)
        allowed = np.ones(lists.scores.shape, bool)
        allowed[:, self.dated] = asked_at[:, None] >= self.dates
        return lists.keeping(allowed)


STAGES: tuple[type[Stage], ...] = (NewRepeats, FallBack, ReleasedOnly)


def _clicks(
    cases: Cases, domain: int, rows: NDArray[np.intp], with_unknown: bool = False
) -> NDArray[np.int32]:
    """How many clicks each input has in the domain."""
    streams = cases.with_unknown if with_unknown and cases.with_unknown else cases.streams
    return streams[domain].end[rows] - streams[domain].start[rows]


def _own_items(lists: Lists) -> Items:
    """Each input's latest clicks, newest first, with NO_ITEM for a repeat and past its start."""
    clicks = (lists.cases.with_unknown or lists.cases.streams)[lists.domain]
    start, end = clicks.start[lists.rows, None], clicks.end[lists.rows, None]
    event = end - 1 - np.arange(np.clip((end - start).max(), 1, OWN_CLICKS))
    own = np.full(event.shape, NO_ITEM, np.int32)
    own[event >= start] = clicks.item[event[event >= start]]
    own[np.tril(own[:, :, None] == own[:, None, :], -1).any(2)] = NO_ITEM
    return own
