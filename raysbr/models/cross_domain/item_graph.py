"""Each item's strongest neighbours in the fitted period."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor, nn

from raysbr.models.counting.sessions import strongest

FOLDS = 4


class ItemGraph(nn.Module):
    """A training example reads a graph that was built without its own user, one of `FOLDS`.

    The whole graph holds the edge from its input to its target. A model that trained on that would
    learn to trust the graph far more than new cases allow.
    """

    neighbor: Tensor
    weight: Tensor  # 0 in an empty place
    relation: Tensor

    def __init__(self, items: int, count: int) -> None:
        super().__init__()
        shape = (FOLDS + 1, items, count)
        self.register_buffer("neighbor", torch.zeros(shape, dtype=torch.int32))
        self.register_buffer("weight", torch.zeros(shape))
        self.register_buffer("relation", torch.zeros(shape, dtype=torch.uint8))

    def count(self, users: int, edges: Callable[[NDArray[np.float32]], sparse.csr_array]) -> None:
        """`edges` counts the users whose weight is 1, and not those whose weight is 0."""
        for fold in range(FOLDS + 1):
            counted = (np.arange(users) % FOLDS != fold).astype(np.float32)
            matrix = edges(counted) * np.float32(users / max(counted.sum(), 1))
            neighbor, weight = strongest(matrix.tocsr(), self.neighbor.shape[2])
            self.neighbor[fold], self.weight[fold] = map(torch.from_numpy, (neighbor, weight))

    def take(self, edges: sparse.csr_array, relations: sparse.csr_array) -> None:
        """Edges that owe nothing to the log, so that every example may read them."""
        neighbor, weight = strongest(edges, self.neighbor.shape[2])
        relation = relations[np.arange(len(neighbor))[:, None], neighbor].toarray()
        self.neighbor[:], self.weight[:] = map(torch.from_numpy, (neighbor, weight))
        self.relation[:] = torch.from_numpy(relation)

    def forward(self, items: Tensor, user: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The neighbours, weights and relations of these items, in one more dimension."""
        place = (user % FOLDS if self.training else FOLDS, items)
        return self.neighbor[place].long(), self.weight[place], self.relation[place].long()
