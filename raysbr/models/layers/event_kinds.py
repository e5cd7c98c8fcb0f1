"""What an input event's type adds to its embedding, and to the bonus of its item."""

import torch
from torch import Tensor, nn

from raysbr.data.batches import Clicks
from raysbr.models.config import NeuralConfig

GAIN = 3.0  # Adam moves a weight by about the learning rate, which is too slow for a logit.


class EventKinds(nn.Module):
    """A type that is not known adds nothing."""

    def __init__(self, config: NeuralConfig, kinds: int, scores: bool) -> None:
        super().__init__()
        self.embeddings = nn.Parameter(torch.empty(kinds, config.dim))
        self.by_kind = nn.Parameter(torch.zeros(kinds)) if scores and config.repeat_bonus else None

    def _one_hot(self, clicks: Clicks) -> Tensor:
        kind = torch.full_like(clicks.item, -1) if clicks.kind is None else clicks.kind
        every = torch.arange(len(self.embeddings), device=kind.device)
        return (kind[:, None] == every).to(self.embeddings.dtype)

    def _seen(self, clicks: Clicks) -> Tensor:
        """For each node, the types that its clicks have."""
        seen = self.embeddings.new_zeros(len(clicks.graph.item), len(self.embeddings))
        return seen.index_add_(0, clicks.graph.node, self._one_hot(clicks)).clamp_(max=1)

    def of_clicks(self, clicks: Clicks) -> Tensor:
        return self._one_hot(clicks) @ self.embeddings

    def of_nodes(self, clicks: Clicks) -> Tensor:
        return self._seen(clicks) @ self.embeddings

    def bonus(self, clicks: Clicks) -> Tensor:
        assert self.by_kind is not None
        return self._seen(clicks) @ (GAIN * self.by_kind)
