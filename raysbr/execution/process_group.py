"""Joins Ray Train's workers in a torch process group, on the address by which Ray knows each."""

import os
import socket
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import psutil
import ray
import torch.distributed as dist
from ray.train.torch import TorchConfig

from raysbr.execution.ray_internals import torch_backend

_server: list[dist.TCPStore] = []  # must live as long as the group


def _serve_store() -> tuple[str, int]:
    """Left to itself, torch listens on every interface, even under an embedded Ray."""
    address = ray.util.get_node_ip_address()
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    listener = socket.create_server((address, 0), family=family)
    port = listener.getsockname()[1]
    _server.append(
        dist.TCPStore(
            address,
            port,
            is_master=True,
            wait_for_workers=False,
            master_listen_fd=listener.detach(),
        )
    )
    return address, port


def _join(backend: str, store: tuple[str, int], rank: int, workers: int, seconds: int) -> None:
    # Gloo goes by the host name, which Debian maps to a loopback address.
    address = ray.util.get_node_ip_address()
    for interface, addresses in psutil.net_if_addrs().items():
        if any(each.address == address for each in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
            os.environ.setdefault("NCCL_SOCKET_IFNAME", interface)
    dist.init_process_group(
        backend,
        store=dist.TCPStore(*store),
        rank=rank,
        world_size=workers,
        timeout=timedelta(seconds=seconds),
    )


def _form_group(call: Callable[..., list[Any]], workers: int, config: TorchConfig) -> None:
    [store] = call(_serve_store, [()])
    call(_join, [(config.backend, store, r, workers, config.timeout_s) for r in range(workers)])


@dataclass
class ProcessGroupConfig(TorchConfig):
    @property
    def backend_cls(self) -> type:
        return torch_backend(_form_group)
