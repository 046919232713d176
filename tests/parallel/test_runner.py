import itertools
import threading
from concurrent.futures import Future

import pytest

from strandwise.parallel import Runner, get_cancel_flag
from strandwise.parallel.ordered_map import OrderedMap

TIMEOUT_SECONDS = 60


def test_map_keeps_order_and_reads_lazily():
    tasks, second_finished = itertools.count(), threading.Event()

    def multiply_out_of_order(factor, task):
        if task == 0:
            assert second_finished.wait(TIMEOUT_SECONDS)
        second_finished.set()
        return factor * task

    results = Runner(3).map_with_tasks(multiply_out_of_order, 2, tasks)
    assert list(itertools.islice(results, 20)) == [(task, 2 * task) for task in range(20)]
    assert next(tasks) < 40


def test_map_yields_while_its_input_stalls():
    resume = threading.Event()

    def generate_tasks():
        yield 1
        assert resume.wait(TIMEOUT_SECONDS)
        raise ValueError("bad record")

    results = Runner(2).map(pow, 2, generate_tasks())
    assert next(results) == 2
    resume.set()
    with pytest.raises(ValueError, match="bad record"):
        next(results)


def test_tasks_are_admitted_within_the_memory_budget():
    running, concurrent_sets = {}, []

    def submit(gigabytes):
        running[future := Future()] = gigabytes
        concurrent_sets.append(sorted(running.values()))
        return future

    def finish_oldest():
        oldest = next(iter(running))
        oldest.set_result(running.pop(oldest))

    def generate_tasks():
        for gigabytes in [6, 6, 3, 20, 5, 5, 5]:
            while running and not ordered_map._can_admit(1, gigabytes << 30):
                finish_oldest()
            yield gigabytes
        while running:
            finish_oldest()

    ordered_map = OrderedMap(submit, 4, lambda gigabytes: (1, gigabytes << 30), lambda: 10 << 30)
    assert list(ordered_map.iter_results(generate_tasks())) == [6, 6, 3, 20, 5, 5, 5]
    assert concurrent_sets == [[6], [6], [3, 6], [20], [5], [5, 5], [5, 5]]


def spin_until_cancelled(stopped):
    while not get_cancel_flag()[0]:
        pass
    stopped.set()


def test_closing_a_map_cancels_a_team_inside_it():
    started, stopped = threading.Event(), threading.Event()

    def run_task(_, task):
        if task:
            Runner(1).run_thread_team(lambda _: (started.set(), spin_until_cancelled(stopped)))

    results = Runner(2).map(run_task, None, [0, 1])
    next(results)
    assert started.wait(TIMEOUT_SECONDS)
    results.close()
    assert stopped.wait(TIMEOUT_SECONDS)


def test_team_threads_run_concurrently():
    barrier = threading.Barrier(5, timeout=TIMEOUT_SECONDS)
    assert Runner(5).run_thread_team(lambda index: (barrier.wait(), index)[1]) == [0, 1, 2, 3, 4]


def test_a_failing_thread_cancels_the_team():
    stopped = threading.Event()
    with pytest.raises(ZeroDivisionError):
        Runner(2).run_thread_team(lambda index: spin_until_cancelled(stopped) if index else 1 / 0)
    assert stopped.wait(TIMEOUT_SECONDS)
