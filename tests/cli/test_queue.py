"""`SlurmQueue` against a fake Slurm with a simulated clock."""

import subprocess
from types import SimpleNamespace

import pytest
from submitit.core.utils import FailedJobError

from fluxid_cli import InputError, RunError
from fluxid_cli.jobs import slurm
from fluxid_cli.jobs.task import Task
from fluxid_cli.progress import ProgressCallback

TIMEOUT_ERROR = "Batch job submission failed: Socket timed out on send/recv operation"
POLICY_ERROR = (
    "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)"
)


class FakeCluster:
    """Stands in for submitit's executor, Slurm's commands and the `time` module.

    A job is pending for `pending_seconds` and runs for 60 s. Its files appear `file_lag_seconds`
    after it has left the queue, unless it ends in `failure_state`.
    """

    def __init__(self, directory):
        self.folder = directory  # submitit's name for the log directory
        self.now = 0
        self.end_times = {}  # by job ID
        self.commands = []
        self.array_sizes = []
        self.pending_seconds = 0
        self.file_lag_seconds = 0
        self.max_queued_jobs = 1000
        self.submit_errors = []
        self.failure_state = None
        self.is_responsive = True

    def list_queued_jobs(self):
        return [job for job, end_time in self.end_times.items() if self.now < end_time]

    def sleep(self, seconds):
        self.now += seconds
        assert self.now < 1e5
        for job, end_time in self.end_times.items():
            if self.now >= end_time + self.file_lag_seconds and not self.failure_state:
                (self.folder / job).mkdir(exist_ok=True)
                (self.folder / job / "result.h5").touch()

    def create_handle(self, _, job_id):
        paths = SimpleNamespace(
            result_pickle=self.folder / job_id / "result.h5", stderr=self.folder
        )
        return SimpleNamespace(
            job_id=job_id, paths=paths, exception=lambda: None, result=lambda: None
        )

    def map_array(self, _, tasks, thread_counts):
        if self.submit_errors:
            raise FailedJobError(self.submit_errors.pop())
        if len(self.list_queued_jobs()) + len(tasks) > self.max_queued_jobs:
            raise FailedJobError(f"sbatch: error: AssocMaxSubmitJobLimit {POLICY_ERROR}")
        self.array_sizes.append(len(tasks))
        self.end_times |= {
            str(task.job_index): self.now + self.pending_seconds + 60 for task in tasks
        }
        return [self.create_handle("", str(task.job_index)) for task in tasks]

    def check_output(self, command, env, **_):
        self.commands.append(command)
        if command[0] == "scontrol":
            return "MaxArraySize            = 101\n"
        if not self.is_responsive:
            raise subprocess.CalledProcessError(1, command)
        if "--all" not in command or "SQUEUE_PARTITION" in env:
            return ""
        states = dict.fromkeys(self.end_times if self.failure_state else (), self.failure_state)
        states |= dict.fromkeys(self.list_queued_jobs(), "PENDING")
        return "".join(f"{job} {state}\n" for job, state in states.items())

    def run_tasks(self, task_count):
        tasks = [Task(i, "run", {}, self.folder / str(i), self.folder) for i in range(task_count)]
        return slurm.SlurmQueue(self, 1, 256, self.folder, ProgressCallback()).run_tasks(tasks)


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    fake = FakeCluster(tmp_path)
    monkeypatch.setattr(
        slurm, "time", SimpleNamespace(sleep=fake.sleep, monotonic=lambda: fake.now)
    )
    monkeypatch.setattr(slurm, "FILE_POLL_INTERVAL_SECONDS", 5)
    monkeypatch.setattr(slurm.subprocess, "check_output", fake.check_output)
    monkeypatch.setattr(slurm.submitit, "SlurmJob", fake.create_handle)
    return fake


def test_long_pending_time_and_file_lag_do_not_fail_jobs(cluster, monkeypatch):
    monkeypatch.setenv("SQUEUE_PARTITION", "another")
    cluster.pending_seconds = 3600
    cluster.file_lag_seconds = 60
    assert dict(cluster.run_tasks(2)) == {0: None, 1: None}


def test_killed_job_is_reported_with_its_cause(cluster):
    cluster.failure_state = "OUT_OF_MEMORY"
    assert (
        dict(cluster.run_tasks(1)) == {0: f"out of memory; see {cluster.folder}"}
        and cluster.now < 90
    )


def test_arrays_respect_max_array_size_and_parallelism(cluster):
    assert len(dict(cluster.run_tasks(300))) == 300 and cluster.array_sizes[:2] == [100, 100]
    assert (
        sum(
            end_time <= min(cluster.end_times.values()) + 30
            for end_time in cluster.end_times.values()
        )
        <= 256
    )


def test_submission_is_retried_after_submit_limit_and_timeouts(cluster):
    cluster.max_queued_jobs = 7
    cluster.pending_seconds = 600
    cluster.submit_errors = [TIMEOUT_ERROR] * 3
    assert dict(cluster.run_tasks(20)) == dict.fromkeys(range(20))


@pytest.mark.parametrize(
    "submit_error", ["invalid partition", f"QOSMaxWallDurationPerJobLimit {POLICY_ERROR}"]
)
def test_permanent_submit_error_fails_immediately(cluster, submit_error):
    cluster.submit_errors = [submit_error]
    with pytest.raises(RunError, match="not accepted"):
        list(cluster.run_tasks(4))


def test_squeue_timeout_raises_and_next_call_reattaches(cluster):
    cluster.is_responsive = False
    cluster.pending_seconds = 3600
    with pytest.raises(RunError, match="stay in the queue"):
        list(cluster.run_tasks(3))
    cluster.is_responsive = True
    assert dict(cluster.run_tasks(4)) == dict.fromkeys(range(4)) and cluster.array_sizes == [3, 1]


def test_single_scancel_call_cancels_all_jobs(cluster):
    outcomes = cluster.run_tasks(100)
    next(outcomes)
    outcomes.close()
    assert [len(command) for command in cluster.commands if command[0] == "scancel"] == [100]


def test_uncancelled_jobs_block_other_launchers(cluster):
    cluster.max_queued_jobs = 2
    outcomes = cluster.run_tasks(4)
    next(outcomes)
    cluster.is_responsive = False
    outcomes.close()
    cluster.is_responsive = True
    cluster.end_times["1"] = cluster.now + 100
    with pytest.raises(InputError, match="still in Slurm's queue"):
        slurm.require_no_queued_jobs(cluster.folder / slurm.QUEUE_RECORD_FILE_NAME)
