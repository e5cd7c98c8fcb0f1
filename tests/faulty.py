"""A user's model that misbehaves on request, and that tests can hold at a known point."""

import os
import signal
import socket
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal

import torch

from raysbr.models.session.srgtm import SrGtm, SrGtmConfig


class FaultyConfig(SrGtmConfig):
    fault: Literal["none", "raise", "nan", "allocate", "killed"] = "none"
    gate: str = ""
    step_seconds: float = 0


class Faulty(SrGtm):
    Config = FaultyConfig

    def train(self, mode=True):
        """After its first epoch in a process, it waits for as long as the file `gate` exists.

        A test lets one trial through by writing to the file that the trial leaves while it waits.
        """
        if mode and getattr(self, "has_trained", False) and self.config.gate:
            gate = Path(self.config.gate)
            mark = gate.with_name(f"waiting-{os.getpid()}-{socket.gethostname()}")
            if gate.exists():
                mark.touch()
            while gate.exists() and not hasattr(self, "is_through"):
                time.sleep(0.05)
                with suppress(FileNotFoundError):
                    if mark.read_text():
                        self.is_through = True
                        mark.unlink()
        self.has_trained = mode or getattr(self, "has_trained", False)
        return super().train(mode)

    def encode(self, batch):
        time.sleep(self.config.step_seconds if self.training else 0)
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
