"""A trial's state after an epoch or a pause, as one safetensors file."""

import safetensors.torch
import torch
from pydantic import TypeAdapter
from safetensors import SafetensorError

from raysbr.record.migrations.format_1 import migrate_tensors
from raysbr.record.schema import Epoch
from raysbr.training.pausing import Begun
from raysbr.training.trainer import Trainer

HISTORY, BEGUN = "history.v1", "begun.v1"
_EPOCHS = TypeAdapter(list[Epoch])


def to_checkpoint(trainer: Trainer, history: list[Epoch]) -> bytes:
    texts = {HISTORY: _EPOCHS.dump_json(history), BEGUN: trainer.begun.model_dump_json().encode()}
    packed = {k: torch.frombuffer(bytearray(v), dtype=torch.uint8) for k, v in texts.items()}
    return safetensors.torch.save(trainer.tensors() | packed)


def restore(trainer: Trainer, content: bytes | None) -> list[Epoch]:
    """The epochs that the trainer now has behind it: none, if the checkpoint is unusable.

    Starting over is safe, since the seed gives the same epochs again.
    """
    try:
        stored = safetensors.torch.load(content or b"")
        history = _EPOCHS.validate_json(stored.pop(HISTORY).numpy().tobytes())
        begun = Begun()
        if BEGUN in stored:
            begun = Begun.model_validate_json(stored.pop(BEGUN).numpy().tobytes())
    except (SafetensorError, KeyError, ValueError):
        return []
    stored, live = migrate_tensors(stored, trainer.model.config.model_dump()), trainer.tensors()
    if {k: v.shape for k, v in stored.items()} != {k: v.shape for k, v in live.items()}:
        return []
    for key, tensor in live.items():
        tensor.copy_(stored[key])
    trainer.epoch, trainer.begun = len(history), begun
    return history
