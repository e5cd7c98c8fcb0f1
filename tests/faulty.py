"""A user's model that misbehaves on request, and that tests can hold at a known point."""

import os
import signal
import time
from pathlib import Path
from typing import Literal

import torch

from raysbr.models.session.srgtm import SrGtm, SrGtmConfig


class FaultyConfig(SrGtmConfig):
    fault: Literal["none", "raise", "nan", "allocate", "killed"] = "none"
    gate: str = ""


class Faulty(SrGtm):
    Config = FaultyConfig

    def train(self, mode=True):
        """After its first epoch in a process, it waits for as long as the file `gate` exists."""
        if mode and getattr(self, "has_trained", False) and self.config.gate:
            gate = Path(self.config.gate)
            if gate.exists():
                gate.with_name(f"waiting-{os.getpid()}").touch()
            while gate.exists():
                time.sleep(0.05)
        self.has_trained = mode or getattr(self, "has_trained", False)
        return super().train(mode)

    def encode(self, batch):
        match self.config.fault:
            case "raise":
                raise ValueError("this config is broken")
            case "nan":
                return super().encode(batch) * torch.nan
            case "allocate":
                torch.empty(2**50)
            case "killed":
                os.kill(os.getpid(), signal.SIGKILL)  # as the kernel does when memory runs out
        return super().encode(batch)
