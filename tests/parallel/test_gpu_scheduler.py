"""The queue that GPUs and CPU threads share, with fake GPUs."""

import pytest

from strandwise.errors import InputError
from strandwise.parallel import Runner, gpu_discovery, gpu_scheduler
from strandwise.parallel.cancellation import create_cancel_flag
from strandwise.parallel.gpu_scheduler import DeviceScheduler, DeviceWorkers
from strandwise.simd import Device, get_current_device
from strandwise.simd.device import HOST_THREADS_PER_GPU

TASK_COUNT, FIRST_FAILING_TASK = 120, 10


class FailingGpu(Device):
    def __init__(self, name, error=None):
        self.name, self.error = name, error


def get_device_name(attempts, task_index):
    device = get_current_device()
    attempts.append(task_index)
    if getattr(device, "error", None) and task_index >= FIRST_FAILING_TASK:
        raise device.error
    return device.name


def run_tasks(monkeypatch, device, gpu):
    """Return the name of the device that finished each task, and the number of attempts."""
    monkeypatch.setattr(gpu_discovery, "get_tested_gpus", lambda: [gpu])
    attempts = []
    return list(Runner(2, device).map(get_device_name, attempts, range(TASK_COUNT))), len(attempts)


@pytest.fixture
def dispatched(monkeypatch):
    """The (workers, task size) of each dispatched task. No task is run."""
    calls = []

    def record_call(cancel_flag, function, workers, entry):
        calls.append((workers, len(entry.task)))

    monkeypatch.setattr(gpu_scheduler, "submit_to_thread", record_call)
    return calls


def test_gpus_take_the_largest_task_and_the_cpu_the_smallest(dispatched):
    gpus = [DeviceWorkers(Device(), 1, 1, 1, 1), DeviceWorkers(Device(), 1, 1, 1, 1)]
    cpu = DeviceWorkers(Device(), 1, 1, 1, 1)
    scheduler = DeviceScheduler(len, create_cancel_flag(), gpus, cpu, use_cpu=True)
    for size in (500, 4000, 100, 3000):
        scheduler.submit(bytes(size))
    for workers in (*gpus, cpu):
        workers.busy_count = 0
    scheduler.submit(bytes(700))
    assert dispatched == [(gpus[0], 4000), (gpus[1], 3000), (cpu, 100)]


def test_the_cpu_takes_a_task_only_if_it_finishes_before_the_gpu(dispatched):
    """The GPU's eight busy threads together have 24 times the throughput of the CPU thread."""
    gpu, cpu = DeviceWorkers(Device(), 8, 8, 3, 1), DeviceWorkers(Device(), 1, 0, 1, 1)
    scheduler = DeviceScheduler(len, create_cancel_flag(), [gpu], cpu, use_cpu=True)
    for _ in range(23):
        scheduler.submit(bytes(100))
    assert dispatched == []
    scheduler.submit(bytes(100))
    assert dispatched == [(cpu, 100)]


def test_device_all_runs_each_task_once(monkeypatch):
    names, attempt_count = run_tasks(monkeypatch, "all", FailingGpu("gpu"))
    assert (len(names), attempt_count, "gpu" in names) == (TASK_COUNT, TASK_COUNT, True)


def test_device_cuda_leaves_the_cpu_idle(monkeypatch):
    assert set(run_tasks(monkeypatch, "cuda", FailingGpu("gpu"))[0]) == {"gpu"}


@pytest.mark.parametrize("device", ["cuda", "all"])
def test_a_failed_gpu_is_disabled_and_its_tasks_retried(monkeypatch, caplog, device):
    names, attempt_count = run_tasks(monkeypatch, device, FailingGpu("gpu", RuntimeError("lost")))
    assert set(names[FIRST_FAILING_TASK:]) == {"CPU"}
    assert TASK_COUNT < attempt_count <= TASK_COUNT + HOST_THREADS_PER_GPU
    assert caplog.text.count("gpu failed (RuntimeError: lost)") == 1


def test_a_gpu_that_runs_out_of_memory_stays_enabled(monkeypatch, caplog):
    _, attempt_count = run_tasks(monkeypatch, "cuda", FailingGpu("gpu", MemoryError()))
    assert attempt_count == 2 * TASK_COUNT - FIRST_FAILING_TASK
    assert "gpu has no memory" in caplog.text


def test_an_input_error_is_not_retried(monkeypatch):
    with pytest.raises(InputError, match="bad record"):
        run_tasks(monkeypatch, "cuda", FailingGpu("gpu", InputError("bad record")))


def raise_import_error():
    raise ImportError


@pytest.mark.parametrize(
    ("find_gpus", "hint"), [(list, "--device cpu"), (raise_import_error, "[cuda]")]
)
def test_a_missing_gpu_is_a_one_line_error(monkeypatch, cli, tmp_path, find_gpus, hint):
    monkeypatch.setattr(gpu_discovery, "find_gpus", find_gpus)
    monkeypatch.setattr(gpu_discovery, "get_tested_gpus", gpu_discovery.get_tested_gpus.__wrapped__)
    (path := tmp_path / "a.fa").write_text(">a\nACGU\n")
    status, output, messages = cli("rna", "fold", path, "--device", "cuda")
    assert (status, output, messages.count("\n"), hint in messages) == (2, "", 1, True)
    assert cli("rna", "fold", path, "--device", "all").out == cli("rna", "fold", path).out
