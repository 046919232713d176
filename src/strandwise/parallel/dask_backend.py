"""Submits the tasks of `Runner.map` to a Dask cluster."""

import atexit
import contextlib
import functools
import logging
import pickle
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any

import strandwise
from strandwise.errors import InputError, StrandwiseError
from strandwise.parallel.dask_worker import check_version, run_task

CONNECT_TIMEOUT_SECONDS = 5
FIRST_WORKER_TIMEOUT_SECONDS = 600
MAX_CACHED_UPLOADS = 4

_logger = logging.getLogger("strandwise")
_clients_by_address: dict[str, Any] = {}


@atexit.register
def close_clients() -> None:
    """Close the clients that were created from addresses."""
    while _clients_by_address:
        _clients_by_address.popitem()[1].close()


def _connect(address: str) -> Any:
    if address in _clients_by_address and _clients_by_address[address].status == "running":
        return _clients_by_address[address]
    try:
        import distributed
    except ImportError:
        raise InputError(
            "clusters need the cluster extra: run `pip install '.[cluster]'` in the clone"
        ) from None
    try:
        client = distributed.Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"no Dask scheduler answers at {address} ({error}); check the address, and that it runs"
        ) from None
    _clients_by_address[address] = client
    return client


def _get_worker_versions(client: Any) -> dict[str, str | None]:
    def get_version() -> str | None:  # pickled by value, so it runs where Strandwise is missing
        try:
            import strandwise
        except ImportError:
            return None
        return strandwise.__version__

    return client.run(get_version)


def _copy_outcome(local_future: Future, remote_future: Any) -> None:
    """Log a finished task's messages, and copy its result or exception to `local_future`."""
    try:
        value, messages = remote_future.result()
        for level, message in messages:
            _logger.log(level, "%s", message)
        local_future.set_result(value)
    except BaseException as error:
        if isinstance(error, OSError) or type(error).__module__.startswith("distributed"):
            cause = " ".join(str(error).split())
            error = StrandwiseError(f"the cluster lost a task ({cause}); see its logs")
        local_future.set_exception(error)


class DaskCluster:
    """A connection to a cluster whose workers run this version of Strandwise."""

    def __init__(self, address_or_client: Any, use_gpus: bool) -> None:
        is_address = isinstance(address_or_client, str)
        self._client = _connect(address_or_client) if is_address else address_or_client
        self._use_gpus = use_gpus
        self._uploads: list[tuple[Any, Any, Any]] = []
        if not self._client.nthreads():
            _logger.info("waiting for the cluster's first worker")
            try:
                self._client.wait_for_workers(1, FIRST_WORKER_TIMEOUT_SECONDS)
            except TimeoutError:
                raise InputError(
                    "the cluster has no workers; start some with `dask worker`"
                ) from None
        for address, version in _get_worker_versions(self._client).items():
            check_version(f"the worker at {address}", version, strandwise.__version__)
        self.thread_count = max(1, sum(self._client.nthreads().values()))

    def _submit(self, *arguments: Any) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(*arguments, pure=False)

    def _upload(self, function: Callable[..., Any], shared: Any) -> Any:
        """Send both once, as a Dask task: unlike scattered data, it survives a lost worker."""
        for uploaded_function, uploaded_shared, upload in self._uploads:
            if uploaded_function is function and uploaded_shared is shared:
                return upload
        upload = self._submit(pickle.loads, pickle.dumps([function, shared], 5))
        self._uploads = [*self._uploads, (function, shared, upload)][-MAX_CACHED_UPLOADS:]
        return upload

    @contextlib.contextmanager
    def open_submitter(
        self,
        function: Callable[..., Any],
        shared: Any,
        get_memory_bytes: Callable[[Any], int] | None,
    ) -> Iterator[Callable[[Any], Future]]:
        """Yield a function that submits one task. Unfinished tasks are cancelled on exit."""
        upload, running = self._upload(function, shared), set()

        def finish_task(local_future: Future, remote_future: Any) -> None:
            running.discard(remote_future)
            _copy_outcome(local_future, remote_future)

        def submit_task(task: Any) -> Future:
            local_future: Future = Future()
            memory_bytes = int(get_memory_bytes(task)) if get_memory_bytes else 0
            arguments = strandwise.__version__, self._use_gpus, upload, pickle.dumps(task, 5)
            running.add(remote_future := self._submit(run_task, *arguments, memory_bytes))
            remote_future.add_done_callback(functools.partial(finish_task, local_future))
            return local_future

        try:
            yield submit_task
        finally:
            if running:
                self._client.cancel(list(running))
