import io

import numpy as np
import pyhmmer
import pytest
from Bio import AlignIO
from reference.hmm_simulation import (
    compute_sum_of_pairs,
    evolve_sequence,
    generate_ancestor,
    generate_residues,
    join_residues,
    label_inserted,
)

from strandwise import hmm
from strandwise.errors import InputError


def format_alignment(alignment, format):
    return b"".join(alignment.iter_chunks(format)).decode()


def get_match_columns(row):
    return "".join(residue for residue in row.aligned if residue.isupper() or residue == "-")


@pytest.mark.parametrize("options", [{}, {"viterbi": True}, {"subfamilies": True}])
def test_alignment_and_posteriors_are_accurate(simulated, members, model, options):
    rows = list(hmm.align(model, members, **options))
    assert compute_sum_of_pairs(simulated, [row.aligned for row in rows]) > 0.93
    assert all(len(get_match_columns(row)) == len(model) for row in rows)
    for row in rows:
        assert [x in "-." for x in row.aligned] == [x == "." for x in row.posteriors]
    digits = "".join(row.posteriors for row in rows).replace(".", "")
    assert 0.7 < digits.count("*") / len(digits) < 1


def test_a_row_does_not_depend_on_the_others(members, model):
    batch_rows = list(hmm.align(model, members))
    for member, row in zip(members[:9], batch_rows, strict=False):
        assert get_match_columns(next(iter(hmm.align(model, [member])))) == get_match_columns(row)


def test_formats_agree_and_peers_parse_them(members, model):
    alignment = hmm.align(model, members)
    rows = [row.aligned for row in alignment]
    assert format_alignment(alignment, "a2m").split()[1::2] == rows
    assert format_alignment(alignment, "a3m").split()[1::2] == [
        row.replace(".", "") for row in rows
    ]
    fasta_rows = [row.upper().replace(".", "-") for row in rows]
    assert [
        str(x.seq) for x in AlignIO.read(io.StringIO(format_alignment(alignment, "fasta")), "fasta")
    ] == fasta_rows
    stockholm = format_alignment(alignment, "stockholm")
    assert [
        str(x.seq).upper() for x in AlignIO.read(io.StringIO(stockholm), "stockholm")
    ] == fasta_rows
    parsed = pyhmmer.easel.MSAFile(io.BytesIO(stockholm.encode()), "stockholm").read()
    assert list(parsed.alignment) == rows
    assert list(alignment.to_dataframe().name) == [name for name, _ in members]


def test_headers_are_kept(members, model, write_fasta, caplog):
    headers = ["sp|P1|A_B some  words", "twin one", "twin two", "twin.2", "#hash", "café/1-9"]
    path = write_fasta(zip(headers, [residues for _, residues in members], strict=False))
    alignment = hmm.align(model, path)
    for format in ("a2m", "fasta"):
        assert [
            line[1:] for line in format_alignment(alignment, format).splitlines()[::2]
        ] == headers
    parsed = AlignIO.read(io.StringIO(format_alignment(alignment, "stockholm")), "stockholm")
    assert [x.id for x in parsed] == [
        "sp|P1|A_B",
        "twin",
        "twin.2_",
        "twin.2",
        "_#hash",
        "café/1-9",
    ]
    assert parsed[0].description == "some  words" and "twin is written as twin.2_" in caplog.text


def test_degenerate_and_invalid_residues(model):
    consensus = model.consensus.upper()
    sequence = consensus[:10] + "XBZUOJ*" + consensus[17:]
    alignment = hmm.align(model, [sequence, sequence.lower() + "*", ""])
    assert [row.aligned for row in alignment] == [sequence, sequence, "-" * len(model)]
    assert format_alignment(alignment, "a2m").split()[1] == sequence.replace("O", "X").replace(
        "*", "X"
    )
    with pytest.raises(InputError, match="'#' at position 3"):
        hmm.align(model, "MK#L")


@pytest.mark.parametrize("viterbi", [False, True])
@pytest.mark.parametrize("linker_length", [0, 30, 110_000])
@pytest.mark.parametrize("best_first", [False, True])
def test_the_best_of_two_domains_is_aligned(members, model, linker_length, best_first, viterbi):
    linker = generate_residues(np.random.default_rng(0), linker_length).replace("W", "*")
    parts = [model.consensus.upper(), linker, members[0][1]]
    (row,) = hmm.align(model, "".join(parts if best_first else parts[::-1]), viterbi=viterbi)
    assert model.consensus.upper() in row.aligned


def test_long_insertions_are_aligned_to_each_other(model):
    rng, consensus = np.random.default_rng(1), [(x, None) for x in model.consensus.upper()]
    insertion = generate_ancestor(rng, 40)
    simulated = [
        consensus[:25] + evolve_sequence(rng, insertion, 0.2, 0.08) + consensus[25:]
        for _ in range(12)
    ]
    scores = [
        compute_sum_of_pairs(
            simulated,
            format_alignment(
                hmm.align(model, map(join_residues, simulated), insertions=insertions), "fasta"
            ).split()[1::2],
        )
        for insertions in (True, False)
    ]
    assert scores[0] > scores[1] + 0.2


def test_no_sequences(model):
    assert format_alignment(hmm.align(model, []), "fasta") == ""


@pytest.mark.parametrize("step", [1, -1])
def test_shared_flanks_are_aligned_to_each_other(simulated, model, step):
    rng = np.random.default_rng(2)
    domains = [generate_ancestor(rng, 60, first_column=first) for first in (100, 200)]
    flanks = [evolve_sequence(rng, domains[index % 2], 0.3, 0.05) for index in range(16)]
    flanks += [label_inserted(generate_residues(rng, 50)) for _ in range(3)]
    fused = [
        sequence + flank if step > 0 else flank + sequence
        for sequence, flank in zip(simulated, flanks, strict=False)
    ]
    texts = list(map(join_residues, fused + simulated[19:]))
    scores = []
    for insertions in (True, False):
        rows = format_alignment(hmm.align(model, texts, insertions=insertions), "fasta").split()[
            1::2
        ]
        assert [row.replace("-", "") for row in rows] == texts
        scores.append(compute_sum_of_pairs(fused, rows[:19]))
    assert scores[0] > 0.9 > scores[1] + 0.1
