"""Ray's Jobs API, from a node of the cluster."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from ray.job_submission import JobDetails, JobStatus, JobSubmissionClient

from raysbr.errors import RunError
from raysbr.redaction import describe

STOP_SECONDS = 10.0
_OUTPUT_BEGINS = "Running entrypoint for job "  # Ray's last line before a job's own


@dataclass(frozen=True)
class RayJob:
    id: str
    labels: Mapping[str, str]
    is_active: bool
    was_stopped: bool
    exit_code: int | None
    message: str


class RayJobs:
    def __init__(self) -> None:
        with _errors():
            self.client = JobSubmissionClient()

    def all(self) -> list[RayJob]:
        """Oldest first."""
        with _errors():
            jobs = [each for each in self.client.list_jobs() if each.submission_id]
        return [_job(each) for each in sorted(jobs, key=lambda each: each.start_time or 0)]

    def get(self, job: str) -> RayJob:
        with _errors():
            return _job(self.client.get_job_info(job))

    def submit(self, job: str, command: str, labels: dict[str, str]) -> None:
        """Ray refuses an id that it has seen."""
        with _errors():
            self.client.submit_job(entrypoint=command, submission_id=job, metadata=labels)

    def output(self, job: str) -> str:
        """The whole lines that the job has printed."""
        with _errors():
            log = self.client.get_job_logs(job)
        return log[: log.rfind("\n") + 1].partition(_OUTPUT_BEGINS)[2].partition("\n")[2]


def end_as_stopped(job: str) -> None:
    """Has Ray end this process's job, which any exit status but 0 would mark as FAILED."""
    with suppress(RunError), _errors():
        RayJobs().client.stop_job(job)
        time.sleep(STOP_SECONDS)


def _job(details: JobDetails) -> RayJob:
    return RayJob(
        id=str(details.submission_id),
        labels=details.metadata or {},
        is_active=not details.status.is_terminal(),
        was_stopped=details.status == JobStatus.STOPPED,
        exit_code=details.driver_exit_code,
        message=(details.message or "").partition("\n")[0],
    )


@contextmanager
def _errors() -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError, ValueError) as error:
        cause = describe(error).partition("\n")[0]
        raise RunError(
            f"Ray's job server on the head failed ({cause}). Is Ray running there?"
        ) from None
