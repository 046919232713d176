import pytest
from reference.hmm_simulation import join_residues, simulate_family

from strandwise import hmm


@pytest.fixture(scope="session")
def simulated():
    return simulate_family(0)


@pytest.fixture(scope="session")
def members(simulated):
    return [(f"m{index}", join_residues(sequence)) for index, sequence in enumerate(simulated)]


@pytest.fixture(scope="session")
def model(members):
    return hmm.train(members, name="family", align=False, threads=1).model


@pytest.fixture
def model_file(model, tmp_path):
    hmm.write_models(model, tmp_path / "family.hmm")
    return tmp_path / "family.hmm"


@pytest.fixture
def write_fasta(tmp_path):
    def write_records(records, name="seqs.fa"):
        (tmp_path / name).write_text("".join(f">{header}\n{text}\n" for header, text in records))
        return tmp_path / name

    return write_records
