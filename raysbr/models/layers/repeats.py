"""A learned bonus on the logits of the items that an input already holds."""

import torch
from torch import Tensor, nn

from raysbr.data.batches import Clicks
from raysbr.data.protocol.folds import Catalogue
from raysbr.models.config import NeuralConfig
from raysbr.models.layers.kernels import unit

HIDDEN = 64
RECENT = 4  # the latest clicks whose own repeats are read
ITEM_FACTS, INPUT_FACTS = 4, 3 + RECENT
# Adam moves a weight by about the learning rate, which is too slow for a logit.
GAIN, FEATURE_GAIN = 10.0, 3.0


class RepeatBonus(nn.Module):
    """One hidden layer over where the item was clicked, and how much the input repeats itself.

    It also sees the item's popularity and its cosine with the session, but never which item it is.
    """

    popularity: Tensor

    def __init__(self, config: NeuralConfig, catalogue: Catalogue) -> None:
        super().__init__()
        clicks = torch.tensor(catalogue.counts, dtype=torch.float32)
        typical = (clicks * clicks.log()).sum() / clicks.sum()
        self.register_buffer("popularity", (clicks.log() - typical) / 2, persistent=False)
        self.from_numbers = nn.Linear(2, HIDDEN)
        self.from_item = nn.Parameter(torch.empty(ITEM_FACTS, config.max_length, HIDDEN))
        self.from_input = nn.Parameter(torch.empty(INPUT_FACTS, config.max_length, HIDDEN))
        self.weigh = nn.Parameter(torch.zeros(HIDDEN))
        self.by_back = nn.Parameter(torch.zeros(config.max_length))

    def forward(self, items: Tensor, sessions: Tensor, clicks: Clicks) -> Tensor:
        """One number for each of `clicks.distinct`, whose embeddings are `items`."""
        own = clicks.distinct
        cosine = (unit(items) * unit(sessions).index_select(0, own.owner)).sum(1)
        numbers = [4 * cosine - 2, self.popularity.index_select(0, own.item)]  # both around 0
        of_item, of_input = _facts(clicks)
        hidden = (
            self.from_numbers(torch.stack(numbers, dim=1))
            + _embedded(self.from_item, of_item)
            + _embedded(self.from_input, of_input).index_select(0, own.owner)
        )
        learned = FEATURE_GAIN * hidden.relu() @ self.weigh
        return GAIN * self.by_back.index_select(0, own.back) + learned


def _facts(clicks: Clicks) -> tuple[Tensor, Tensor]:
    """Whole numbers below `max_length`, per distinct item and per row.

    A click's gap is how far before it the same item was clicked, or 0.
    """
    own, node = clicks.distinct, clicks.graph.node
    gap = torch.arange(len(node), device=node.device) - clicks.previous
    first = own.item.scatter_reduce(0, node, clicks.position, "amin", include_self=False)
    latest_gap = gap.index_select(0, clicks.end.index_select(0, own.owner) - 1 - own.back)
    recent = clicks.back[:, None] == torch.arange(RECENT, device=node.device)
    like_last = (own.back == 0).index_select(0, node) & (gap > 0)
    counted = torch.stack([clicks.position > 0, gap > 0, like_last], dim=1)
    return (
        torch.stack([own.back, own.count - 1, first, latest_gap], dim=1),
        clicks.sum(torch.cat([counted, recent * gap[:, None]], dim=1)),
    )


def _embedded(tables: Tensor, facts: Tensor) -> Tensor:
    """The sum of one row from each fact's table."""
    rows = facts + tables.shape[1] * torch.arange(len(tables), device=facts.device)
    return tables.flatten(0, 1).index_select(0, rows.T.flatten()).unflatten(0, rows.T.shape).sum(0)
