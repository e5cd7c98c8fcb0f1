"""One driver at a time for each experiment, and a sign of life for `raysbr status`."""

import hashlib
import os
import socket
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil
from filelock import FileLock, Timeout

from raysbr.errors import InputError, StorageError
from raysbr.record.experiment import HEARTBEAT, LOCK, STOP, read_heartbeat
from raysbr.record.folder import Folder
from raysbr.record.schema import Heartbeat

BEAT_SECONDS = 2.0
LEASE_SECONDS = 60.0


def live_driver(folder: Folder) -> Heartbeat | None:
    beat = read_heartbeat(folder)
    if beat is None or not beat.active or time.time() - beat.time > LEASE_SECONDS:
        return None
    return None if beat.host == socket.gethostname() and not psutil.pid_exists(beat.pid) else beat


class DriverLock:
    """A file lock settles races on one file system. S3 has none, so other hosts honour a lease."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.stop_requested = threading.Event()
        self._released = threading.Event()
        self._thread = threading.Thread(target=self._keep_beating, daemon=True)
        digest = hashlib.sha256(folder.path.encode()).hexdigest()[:16]
        elsewhere = Path(tempfile.gettempdir(), f"raysbr-{digest}.lock")
        self._lock = FileLock(Path(folder.path, LOCK) if folder.is_local else elsewhere)

    def __enter__(self) -> Self:
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise self._taken() from None
        except OSError as error:
            raise StorageError(f"cannot write {self.folder}: {error.strerror}") from None
        try:
            driver = live_driver(self.folder)
            if driver and driver.host != socket.gethostname():
                raise self._taken()
            earlier = read_heartbeat(self.folder)
            self._origin = time.monotonic() - (earlier.seconds if earlier else 0.0)
            self.folder.remove(STOP)
            self._beat(active=True)
        except BaseException:
            self._lock.release()
            raise
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._released.set()
        self._thread.join()
        with suppress(StorageError):
            self._beat(active=False)
        self._lock.release()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._origin

    def _taken(self) -> InputError:
        beat = read_heartbeat(self.folder)
        who = f"process {beat.pid} on {beat.host}" if beat else "another process"
        return InputError(f"{self.folder} is being written by {who}. `raysbr stop` ends that run")

    def _beat(self, active: bool) -> None:
        beat = Heartbeat(
            host=socket.gethostname(),
            pid=os.getpid(),
            time=time.time(),
            seconds=self.seconds,
            active=active,
        )
        self.folder.write(HEARTBEAT, beat.model_dump_json())

    def _keep_beating(self) -> None:
        while not self._released.wait(BEAT_SECONDS):
            # The next write of a trial reports broken storage.
            with suppress(StorageError):
                if self.folder.has(STOP):
                    self.stop_requested.set()
                self._beat(active=True)
