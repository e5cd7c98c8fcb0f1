"""A neural model whose scores are blended with STAN's votes."""

from collections.abc import Sequence

from torch import Tensor, nn

from raysbr.data.batches import Batch
from raysbr.data.protocol.folds import Cases
from raysbr.models.base import Model, NeuralModel, Scorer
from raysbr.models.counting.stan import Stan, StanConfig

NO_VOTE = 1e-3  # the share of the votes that an item without any is given
VOTERS = StanConfig(position_decay=1.5)


class Blended(Model):
    """Adds `blend` times the log of an item's share of the votes. Training does not see them."""

    def __init__(self, neural: NeuralModel) -> None:
        super().__init__(neural.config, neural.catalogues, neural.has_time)
        self.neural = neural
        self.voters = [Stan(VOTERS, [each], neural.has_time) for each in neural.catalogues]
        self.registered = nn.ModuleList(self.voters)

    @property
    def scored_domains(self) -> Sequence[int]:
        return self.neural.scored_domains

    def parts(self, cases: Cases) -> list[tuple[Model, Cases]]:
        return [(self.neural, cases), *((v, cases.alone(d)) for d, v in enumerate(self.voters))]

    def scorer(self, domain: int) -> Scorer:
        learned, vote = self.neural.scorer(domain), self.voters[domain].scorer(0)

        def score(batch: Batch) -> Tensor:
            votes = vote(batch.alone(domain)).clamp_(min=0)
            share = votes.div_(votes.sum(1, keepdim=True).clamp_(min=1e-9))
            scores = learned(batch)
            return scores.add_(
                share.add_(NO_VOTE).log_().to(scores.device), alpha=self.config.blend
            )

        return score
