"""S-POP: the session's own items first."""

import torch
from torch import Tensor

from raysbr.data.batches import Batch
from raysbr.models.base import Scorer
from raysbr.models.config import ModelConfig
from raysbr.models.counting.pop import Pop, popularity


class SPop(Pop):
    """The input's own items by their clicks in it, then the most clicked."""

    Config = ModelConfig
    candidate_floor = 1.0

    def scorer(self, domain: int) -> Scorer:
        popular = popularity(self.catalogues[0])

        def score(batch: Batch) -> Tensor:
            clicks = batch.clicks
            scores = popular.to(clicks.item.device).repeat(clicks.rows, 1)
            once = torch.ones_like(clicks.item, dtype=scores.dtype)
            return scores.index_put_((clicks.owner, clicks.item), once, accumulate=True)

        return score
