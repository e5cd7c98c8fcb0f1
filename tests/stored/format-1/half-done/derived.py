"""A user's model that builds on modules which 0.1.0 had in other places."""

from raysbr.models import kernels
from raysbr.models.srgnn import SrGnn


class Derived(SrGnn):
    def encode(self, batch):
        return kernels.unit(super().encode(batch))
