"""One driver at a time for each experiment, and a sign of life for `raysbr status`."""

import os
import socket
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self

import psutil
from filelock import FileLock, Timeout

from raysbr.environment import ray_job
from raysbr.errors import InputError, RunError, StorageError
from raysbr.record.experiment import HEARTBEAT, LOCK, STOP, read_heartbeat
from raysbr.record.folder import Folder
from raysbr.record.schema import Activity, Heartbeat, Spent

if TYPE_CHECKING:
    from raysbr.record.lease import Lease

BEAT_SECONDS = 2.0
LEASE_SECONDS = 60.0


def live_driver(folder: Folder) -> Heartbeat | None:
    beat = read_heartbeat(folder)
    if beat is None or not beat.active or time.time() - beat.time > LEASE_SECONDS:
        return None
    return None if beat.host == socket.gethostname() and not psutil.pid_exists(beat.pid) else beat


class DriverLock:
    """A file lock settles races on a file system, and conditional writes do in S3.

    Neither tells another host that a driver was killed, so the heartbeat is a lease that lapses.
    """

    def __init__(
        self, folder: Folder, stop_requested: threading.Event | None = None, trains: bool = True
    ) -> None:
        """Only a holder that `trains` spends the experiment's hours."""
        self.folder, self.trains, self.is_lost = folder, trains, False
        self._beating = threading.Lock()
        self.stop_requested = stop_requested or threading.Event()
        self._released = threading.Event()
        self._thread = threading.Thread(target=self._keep_beating, daemon=True)
        self._lease: Lease | None = None
        self.activity: Activity | None = None  # The next heartbeat publishes it.

    def __enter__(self) -> Self:
        with ExitStack() as held:
            if self.folder.is_local:
                held.callback(self._lock_file().release)
            else:
                from raysbr.record.lease import Lease  # Only S3 needs boto3, which loads slowly.

                self._lease = Lease(self.folder, HEARTBEAT)
            driver = live_driver(self.folder)
            if driver and (self._lease or driver.host != socket.gethostname()):
                raise self._taken()
            earlier = read_heartbeat(self.folder)
            self._earlier_seconds = earlier.seconds if earlier else 0.0
            self.spent = earlier.spent if earlier else Spent()
            self._job = ray_job() if self.trains or not earlier else earlier.job
            self._entered = time.monotonic()
            if not self._beat(active=True):
                raise self._taken()
            held.callback(self._sign_off)
            self.folder.remove(STOP)
            self._held = held.pop_all()
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._released.set()
        self._thread.join()
        self._held.close()

    @property
    def seconds(self) -> float:
        return self._earlier_seconds + (time.monotonic() - self._entered if self.trains else 0)

    def confirm(self) -> None:
        """Raises if the lease lapsed, as while this machine slept, and another driver took it."""
        if self._lease and not self._beat(active=True):
            raise RunError(
                f"another driver has taken over {self.folder}, so this one writes no more"
            )

    def _lock_file(self) -> FileLock:
        lock = FileLock(Path(self.folder.path, LOCK))
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise self._taken() from None
        except OSError as error:
            raise StorageError(f"cannot write {self.folder}: {error.strerror}") from None
        return lock

    def _taken(self) -> InputError:
        beat = read_heartbeat(self.folder)
        who = f"process {beat.pid} on {beat.host}" if beat else "another process"
        return InputError(f"{self.folder} is being written by {who}. `raysbr stop` ends that run")

    def _beat(self, active: bool) -> bool:
        """Writes a sign of life. Returns False if another driver has the lease."""
        beat = Heartbeat(
            host=socket.gethostname(),
            pid=os.getpid(),
            time=time.time(),
            seconds=self.seconds,
            active=active,
            spent=self.spent,
            activity=self.activity if active else None,
            job=self._job,
        )
        if self._lease:
            with self._beating:
                self.is_lost = self.is_lost or not self._lease.write(beat.model_dump_json())
            return not self.is_lost
        self.folder.write(HEARTBEAT, beat.model_dump_json())
        return True

    def _sign_off(self) -> None:
        with suppress(StorageError):
            self._beat(active=False)

    def _keep_beating(self) -> None:
        while not self._released.wait(BEAT_SECONDS):
            # The next write of a trial reports broken storage.
            with suppress(StorageError):
                if self.folder.has(STOP):
                    self.stop_requested.set()
                if not self._beat(active=True):  # Ours lapsed, and another driver went on.
                    self.stop_requested.set()
