"""A learned bonus on the logits of the items that an input already holds."""

import torch
from torch import Tensor, nn

from raysbr.data.batches import Clicks
from raysbr.data.protocol.folds import Catalogue
from raysbr.models.config import NeuralConfig
from raysbr.models.layers.fused.own_items import BonusLayer, facts
from raysbr.models.layers.kernels import weighted_sum
from raysbr.models.layers.speed import is_fused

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
    table_start: Tensor  # Each fact has a table of its own, and the tables lie end to end.

    def __init__(self, config: NeuralConfig, catalogue: Catalogue) -> None:
        super().__init__()
        clicks = torch.tensor(catalogue.counts, dtype=torch.float32)
        typical = clicks.xlogy(clicks).sum() / clicks.sum()
        self.register_buffer(
            "popularity", (clicks.clamp(min=1).log() - typical) / 2, persistent=False
        )
        starts = torch.arange(INPUT_FACTS) * config.max_length
        self.register_buffer("table_start", starts, persistent=False)
        self.from_numbers = nn.Linear(2, HIDDEN)
        self.from_item = nn.Parameter(torch.empty(ITEM_FACTS, config.max_length, HIDDEN))
        self.from_input = nn.Parameter(torch.empty(INPUT_FACTS, config.max_length, HIDDEN))
        self.weigh = nn.Parameter(torch.zeros(HIDDEN))
        self.by_back = nn.Parameter(torch.zeros(config.max_length))

    def forward(self, cosine: Tensor, clicks: Clicks) -> Tensor:
        """One number for each of `clicks.distinct`, given its cosine with the session."""
        own = clicks.distinct
        popularity = self.popularity.index_select(0, own.item)
        numbers = torch.stack([4 * cosine - 2, popularity], dim=1)  # both around 0
        fused = is_fused(cosine) and clicks.host_length.max(initial=0) <= len(self.by_back)
        of_item, of_input = facts(clicks, ITEM_FACTS, INPUT_FACTS) if fused else _facts(clicks)
        back = of_item[:, 0]
        of_item, of_input = of_item + self.table_start[:ITEM_FACTS], of_input + self.table_start
        on_numbers, on_item = self.from_numbers.weight.T, self.from_item.flatten(0, 1)
        per_row = weighted_sum(self.from_input.flatten(0, 1), of_input) + self.from_numbers.bias
        if fused:
            inputs = numbers, of_item, own.owner, on_numbers, on_item, per_row, self.weigh[None]
            learned = BonusLayer.apply(*inputs)
        else:
            hidden = numbers @ on_numbers + weighted_sum(on_item, of_item)
            learned = (hidden + per_row.index_select(0, own.owner)).relu() @ self.weigh
        return (GAIN * self.by_back).index_select(0, back).add(learned, alpha=FEATURE_GAIN)


def _facts(clicks: Clicks) -> tuple[Tensor, Tensor]:
    """Whole numbers below `max_length`, per distinct item and per row.

    A click's gap is how far before it the same item was clicked, or 0.
    """
    own, node = clicks.distinct, clicks.graph.node
    gap = torch.arange(len(node), device=node.device) - clicks.previous
    first, latest_gap = clicks.position.index_select(0, own.first), gap.index_select(0, own.latest)
    recent = clicks.back[:, None] == torch.arange(RECENT, device=node.device)
    like_last = (own.back == 0).index_select(0, node) & (gap > 0)
    counted = torch.stack([clicks.position > 0, gap > 0, like_last], dim=1)
    return (
        torch.stack([own.back, own.count - 1, first, latest_gap], dim=1),
        clicks.sum(torch.cat([counted, recent * gap[:, None]], dim=1)),
    )
