"""Leaves Ray while another thread allocates, and references to Ray's objects await collection."""

import threading
import time

import ray

from raysbr.execution.runtime import ray_session


def litter(references):
    while references:
        time.sleep(0.0002)
        if not ray.is_initialized():
            cycle = [references.pop()]
            cycle.append(cycle)
            del cycle
            _ = [[] for _ in range(3000)]  # enough to start the collector


with ray_session(None):
    threading.Thread(target=litter, args=([ray.put(1) for _ in range(2000)],), daemon=True).start()
print("left")
