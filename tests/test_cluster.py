"""The commands on a real Dask scheduler and workers, started on the loopback interface."""

import socket

import pytest

pytest.importorskip("distributed")

from support.input_generator import InputGenerator, read_command_output
from support.local_cluster import LOOPBACK_HOST, LocalCluster

from strandwise import rna
from strandwise.parallel import dask_backend

COMMANDS = {
    "rna fold": lambda inputs: inputs.prepare_rna_fold(12),
    "rna scan": lambda inputs: inputs.prepare_rna_scan(150),
    "pair search": lambda inputs: inputs.prepare_pair_search(300),
    "pair scan": lambda inputs: inputs.prepare_pair_scan(40_000),
    "pair align": lambda inputs: inputs.prepare_pair_align(30),
    "graph align, exact": lambda inputs: inputs.prepare_graph_align(40),
    "graph align, seeded": lambda inputs: inputs.prepare_graph_align(10, 1000, 20_000, "seeded"),
    "graph consensus": lambda inputs: inputs.prepare_graph_consensus(2),
    "hmm train, restarts": lambda inputs: [
        *("hmm", "train", "--restarts", 2),
        *inputs.prepare_hmm_train(40)[2:],
    ],
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with LocalCluster(tmp_path_factory.mktemp("dask")) as local_cluster:
        local_cluster.add_worker()
        yield local_cluster
        dask_backend.close_clients()


@pytest.fixture
def inputs(tmp_path):
    return InputGenerator(tmp_path)


def get_executed_task_counts(cluster):
    return cluster.client.run(lambda dask_worker: dask_worker.state.executed_count)


def assert_remote_run_equals_local_run(cluster, cli, arguments):
    _, local_stdout, local_stderr = cli(*arguments)
    expected_output = read_command_output(arguments, local_stdout)
    previous_counts = get_executed_task_counts(cluster)
    status, stdout, stderr = cli(*arguments, "--cluster", cluster.address)
    assert (status, stderr) == (0, local_stderr)
    assert read_command_output(arguments, stdout) == expected_output
    assert expected_output.count("\n") > 1
    assert get_executed_task_counts(cluster) != previous_counts


def assert_one_line_error(run, expected_message):
    status, _, stderr = run
    assert (status, stderr.count("\n")) == (2, 1)
    assert expected_message in stderr


@pytest.mark.parametrize("command_name", COMMANDS)
def test_command_output_equals_local_output(command_name, cluster, cli, inputs):
    assert_remote_run_equals_local_run(cluster, cli, COMMANDS[command_name](inputs))


def test_hmm_pipeline_output_equals_local_output(cluster, cli, inputs):
    assert_remote_run_equals_local_run(cluster, cli, inputs.prepare_hmm_train(40))
    assert_remote_run_equals_local_run(cluster, cli, inputs.prepare_hmm_align())
    assert_remote_run_equals_local_run(cluster, cli, inputs.prepare_hmm_search(50))


def test_tasks_of_killed_worker_are_rerun(cluster, inputs):
    fasta_path = inputs.prepare_rna_fold(240, 60)[-1]
    with cluster.add_temporary_worker() as worker:
        results = rna.fold(fasta_path, cluster=cluster.client)
        structures = [next(results)]
        worker.kill()
        structures += results
    assert structures == list(rna.fold(fasta_path))


def test_input_error_on_worker_is_reported_as_in_local_run(cluster, cli, inputs):
    fasta_path = inputs.write_fasta("hairpin.fa", ["GGGGAAAACCCC"])
    arguments = ("rna", "fold", fasta_path, "--constraint", "x....|......")
    assert cli(*arguments, "--cluster", cluster.address) == cli(*arguments)


def test_worker_with_different_version_is_rejected(cluster, cli, inputs, tmp_path):
    (tmp_path / "strandwise.py").write_text("__version__ = '0.0.1'")
    with cluster.add_temporary_worker(PYTHONPATH=str(tmp_path)):
        run = cli(*inputs.prepare_rna_fold(1), "--cluster", cluster.address)
    assert_one_line_error(run, "Strandwise 0.0.1")


def test_unreachable_scheduler_is_reported(cli, inputs, monkeypatch):
    monkeypatch.setattr(dask_backend, "CONNECT_TIMEOUT_SECONDS", 0.5)
    with socket.socket() as reserved_socket:  # bound but not listening, so connections are refused
        reserved_socket.bind((LOOPBACK_HOST, 0))
        address = f"tcp://{LOOPBACK_HOST}:{reserved_socket.getsockname()[1]}"
        run = cli(*inputs.prepare_rna_fold(1), "--cluster", address)
    assert_one_line_error(run, "no Dask scheduler")
