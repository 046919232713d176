"""A Dask scheduler and worker processes on the loopback interface."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import distributed

LOOPBACK_HOST = "127.0.0.1"
WORKER_START_TIMEOUT_SECONDS = 120


class LocalCluster(contextlib.ExitStack):
    """A scheduler in this process, initially without workers. Exiting kills all workers.

    Workers run in `directory`, so that they cannot resolve the client's relative paths.
    """

    def __init__(self, directory: Path):
        super().__init__()
        self._directory = directory
        self._cluster = self.enter_context(
            distributed.LocalCluster(
                n_workers=0,
                host=LOOPBACK_HOST,
                protocol="tcp",
                scheduler_port=0,
                dashboard_address=f"{LOOPBACK_HOST}:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs="CRITICAL",
            )
        )
        self.address = self._cluster.scheduler_address
        self.client = self.enter_context(distributed.Client(self.address, set_as_default=False))

    def add_worker(self, memory_limit: str = "0", **environment: str) -> subprocess.Popen:
        """Start a single-threaded worker with extra `environment`, and wait until it connects."""
        expected_count = len(self.client.nthreads()) + 1
        command = [
            sys.executable, "-m", "dask", "worker", self.address,
            "--host", LOOPBACK_HOST,
            "--no-dashboard", "--dashboard-address", f"{LOOPBACK_HOST}:0",
            "--nthreads", "1", "--no-nanny", "--memory-limit", memory_limit,
            "--local-directory", str(self._directory),
        ]  # fmt: skip
        worker = subprocess.Popen(
            command, cwd=self._directory, env=os.environ | environment, stderr=subprocess.DEVNULL
        )
        self.callback(worker.wait)
        self.callback(worker.kill)
        self.client.wait_for_workers(expected_count, WORKER_START_TIMEOUT_SECONDS)
        return worker

    @contextlib.contextmanager
    def add_temporary_worker(self, **environment: str):
        """Yield a new worker's process. On exit, kill it and remove it from the scheduler."""
        previous_addresses = set(self.client.nthreads())
        worker = self.add_worker(**environment)
        (address,) = set(self.client.nthreads()) - previous_addresses
        try:
            yield worker
        finally:
            worker.kill()
            worker.wait()
            self._cluster.sync(self._cluster.scheduler.remove_worker, address, stimulus_id="killed")
