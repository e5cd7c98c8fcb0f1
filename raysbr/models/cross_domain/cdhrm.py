"""CDHRM (Wang et al., 2020), built from its abstract."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from raysbr.data.batches import Batch
from raysbr.data.protocol.folds import Catalogue
from raysbr.models.base import CrossDomainEncoder
from raysbr.models.cross_domain.merged import UNTIMED_NOTE, Merged
from raysbr.models.layers.blocks import GruCell
from raysbr.models.layers.gru_kernels import gru_gates
from raysbr.models.layers.kernels import dropout
from raysbr.models.layers.products import Linear
from raysbr.models.session.gru4rec import RecurrentConfig


class CdhrmConfig(RecurrentConfig):
    def notes(self, has_time: bool) -> list[str]:
        return [] if has_time else [UNTIMED_NOTE.format("CDHRM")]


class DomainLinear(nn.Linear):
    """One map for each domain, chosen row by row."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, 2 * outputs)

    def of(self, values: Tensor, in_second: Tensor) -> Tensor:
        first, second = self(values).chunk(2, dim=1)
        return torch.where(in_second, second, first)


class Cdhrm(CrossDomainEncoder):
    """A GRU for each domain's sessions, under one GRU for the user that both exchange state with.

    A session is a run of clicks in one domain. It starts from the user's state, and ends in it.
    """

    Config = CdhrmConfig
    merges_domains = True

    def __init__(
        self, config: CdhrmConfig, catalogues: Sequence[Catalogue], has_time: bool
    ) -> None:
        super().__init__(config, catalogues, has_time)
        dim = config.dim
        self.from_input = nn.ModuleList(Linear(dim, 3 * dim) for _ in catalogues)
        self.from_state = DomainLinear(dim, 3 * dim)
        self.to_session, self.to_user = DomainLinear(dim, dim), DomainLinear(dim, dim)
        self.user_cell = GruCell(dim, dim)
        self.project = nn.ModuleList(Linear(2 * dim, dim) for _ in catalogues)

    def encode(self, batch: Batch) -> list[Tensor]:
        merged = Merged.of(batch.sides)
        inputs = [
            maps(head.embed_clicks(side))
            for maps, head, side in zip(self.from_input, self.heads, batch.sides, strict=True)
        ]
        sessions, users = self._recur(merged.join(inputs), merged)
        user, vectors = merged.clicks.last(users), []
        for domain, states in enumerate(merged.part(sessions)):
            joined = torch.cat([batch.sides[domain].last(states), user], dim=1)
            joined = joined[batch.domain_rows[domain]]
            joined = dropout(joined, self.config.state_dropout, self.training)
            vectors.append(self.project[domain](joined))
        return vectors

    def _recur(self, inputs: Tensor, merged: Merged) -> tuple[Tensor, Tensor]:
        """Per click, the session's state and the user's."""
        clicks, steps, in_second = merged.clicks, merged.clicks.steps, merged.in_second
        opens = (in_second != in_second.roll(1)) | (clicks.position == 0)
        flags = (steps.split(each[:, None]) for each in (in_second, opens, opens.roll(-1)))
        session = user = inputs.new_zeros(steps.sizes[0], self.config.dim)
        sessions, users = [], []
        for mapped, second, first, last in zip(steps.split(inputs), *flags, strict=True):
            session, user = session[: len(mapped)], user[: len(mapped)]
            session = torch.where(first, self.to_session.of(user, second).tanh(), session)
            session = gru_gates(mapped, self.from_state.of(session, second), session)
            user = torch.where(last, self.user_cell(self.to_user.of(session, second), user), user)
            sessions.append(session)
            users.append(user)
        return steps.restore(torch.cat(sessions)), steps.restore(torch.cat(users))
