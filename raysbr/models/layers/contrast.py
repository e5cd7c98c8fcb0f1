"""A contrastive loss between two vectors of each row."""

import torch
import torch.nn.functional as F
from torch import Tensor

from raysbr.data.batches import Batch
from raysbr.models.layers.kernels import MASKED, unit
from raysbr.models.layers.products import linear
from raysbr.models.sharing import global_rows


def contrastive_losses(
    first: Tensor, second: Tensor, paired: Tensor, batch: Batch, tau: float
) -> Tensor:
    """InfoNCE, per row. Negatives are the global batch's other users whose rows are `paired`."""
    logits = linear(unit(first, 1 / tau), global_rows(unit(second), batch))
    own = torch.arange(len(first), device=first.device) + batch.offset
    user = global_rows(torch.where(paired, batch.group, -1), batch)
    counted = (user != batch.group[:, None]) & (user >= 0)
    counted.scatter_(1, own[:, None], True)
    return F.cross_entropy(logits.masked_fill(~counted, MASKED), own, reduction="none")
