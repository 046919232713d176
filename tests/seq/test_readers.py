import gzip
import logging
import lzma

import numpy as np
import pytest
from Bio.Seq import Seq
from Bio.SeqRecord import SeqRecord
from hypothesis import given
from hypothesis import strategies as st

from strandwise.errors import InputError
from strandwise.seq import DNA, PROTEIN, RNA, Alphabet, Record, read_batches, read_records
from strandwise.seq.alphabet import reverse_complement
from strandwise.seq.alphabet_inference import infer_alphabet
from strandwise.seq.formats.stockholm import read_stockholm

EXPECTED_RECORDS = [Record("a", "ACGUAC", "caf\u00e9 au lait"), Record("b", "GG")]
FASTA = ">a caf\u00e9 au lait\nACGUAC\n>b\nGG\n".encode()


@pytest.fixture
def write_file(tmp_path):
    def write(content, name="my file.fa"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return write


def read_batched_records(sequences, **options):
    return [record for batch in read_batches(sequences, **options) for record in batch]


def make_batch(*sequences):
    return next(read_batches(sequences))


@pytest.mark.parametrize(
    "content",
    [
        FASTA,
        FASTA.rstrip(),
        FASTA.replace(b"\n", b"\r\n"),
        FASTA.replace(b"\n", b"\r"),
        FASTA.replace(b"\n", b" \n\n"),
        FASTA.replace(b">", b"\xef\xbb\xbf>"),
        FASTA.replace(b">", b"> "),
        b"\n; a comment\n" + FASTA.replace(b"ACGUAC", b"  1 ACG\n  4 U\tAC 6"),
        gzip.compress(FASTA),
        gzip.compress(FASTA[:9]) + gzip.compress(FASTA[9:]),
        lzma.compress(FASTA),
        "# STOCKHOLM 1.0\n#=GS a DE caf\u00e9 au lait\na AC-G\nb G...\n\na UAC\nb G--\n//".encode(),
    ],
)
@pytest.mark.parametrize("name", ["my file.fa", "misnamed.gz"])
def test_variations_give_the_clean_result(write_file, content, name):
    assert list(read_records(write_file(content, name))) == EXPECTED_RECORDS


RECORD_LISTS = st.lists(
    st.builds(Record, st.text("abc>@+", min_size=1), st.text("ACGT", max_size=200)), max_size=6
)


def wrap_lines(text, width):
    return "".join(text[start : start + width] + "\n" for start in range(0, len(text), width))


@given(RECORD_LISTS, st.integers(1, 90), st.integers(1, 300), st.booleans())
def test_any_chunk_size_reads_the_same_fasta(
    tmp_path_factory, expected, width, size, split_records
):
    path = tmp_path_factory.getbasetemp() / "chunks.fa"
    path.write_text(
        "".join(f">{record.name}\n{wrap_lines(record.sequence, width)}" for record in expected)
    )
    actual, is_continued = [], False
    for batch in read_batches(path, batch_bytes=size, split_records=split_records):
        earlier_residues = actual.pop().sequence if is_continued else ""
        assert (batch.first_index, batch.residue_offset) == (len(actual), len(earlier_residues))
        actual += [
            Record(batch.get_name(0), earlier_residues + batch[0].sequence),
            *list(batch)[1:],
        ]
        is_continued = batch.is_continued
    assert (actual, is_continued) == (expected, False)


@given(RECORD_LISTS, st.integers(1, 90), st.integers(1, 300))
def test_any_chunk_size_reads_the_same_fastq(tmp_path_factory, fasta_records, width, size):
    expected = [
        Record(r.name, r.sequence, "", ("@+>1" * 50)[: len(r.sequence)]) for r in fasta_records
    ]
    path = tmp_path_factory.getbasetemp() / "chunks.fq"
    path.write_text(
        "".join(
            f"@{r.name}\n{wrap_lines(r.sequence, width)}+{r.name}\n{wrap_lines(r.quality, width)}\n"
            for r in expected
        )
    )
    assert list(read_batched_records(path, batch_bytes=size)) == expected


@given(st.lists(st.sampled_from([b">", b"@", b"+", b"\n", b"\r", b"AC", b" ", b"\xef", b";"])))
def test_arbitrary_text_is_parsed_or_rejected(tmp_path_factory, tokens):
    path = tmp_path_factory.getbasetemp() / "noise"
    path.write_bytes(b"".join(tokens))
    try:
        actual = list(read_batched_records(path, batch_bytes=7))
    except InputError as error:
        assert "line" in str(error)
    else:
        assert actual == list(read_records(path))


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (gzip.compress(FASTA * 99)[:-12], "truncated"),
        (b"@a\nACGT\n+\nIIIII\n", "line 4: quality length"),
        (b"@a\r\nACGT\r\n+\r\nIIII\r\nACGT\r\n", "line 5: a FASTQ record"),
        (b"@a\nACGT\n+\nII", "lacks qualities"),
        (b"ACGU\nGGCC\n", "line 2: .* no header"),
        (FASTA.decode().encode("utf-16"), "UTF-8"),
        (b"# STOCKHOLM 1.0\na ACG\nb AC\n//\n", "b has 2 columns"),
        (b"# STOCKHOLM 1.0\na ACG\n", "truncated"),
        (b"LOCUS       AB000001    20 bp\nORIGIN\n", "GenBank"),
        (b"ID   TEST_HUMAN  Reviewed;\nSQ   SEQUENCE\n", "UniProt"),
        (gzip.compress(b"BAM\1\0\0\0\0"), "samtools fastq"),
        (b"@HD\tVN:1.6\nr\t4\t*\n", "SAM file"),
        (b"\xba\xed\xed\xe8\0\0", "binary HMMER"),
        (b"CLUSTAL W\n\na AC\nb A\n", "b has 1 columns"),
        (b"CLUSTAL W\n\na AC\na AG\n", "line 4: sequence a is repeated"),
    ],
)
def test_bad_files_name_the_cause(write_file, content, expected_message):
    with pytest.raises(InputError, match=f"my file.fa.*{expected_message}"):
        list(read_records(write_file(content)))


def test_clustal_blocks_are_joined(write_file):
    text = b"CLUSTAL O(1.2.4)\r\n\r\na AC-G 3\r\nb ACTG 4\r\n  ** *\r\n\r\na T 4\r\nb - 4\r\n"
    assert list(read_records(write_file(text))) == [Record("a", "ACGT"), Record("b", "ACTG")]
    assert [x.sequence for x in read_records(write_file(text), keep_gaps=True)] == [
        "AC-GT",
        "ACTG-",
    ]


def test_missing_file_and_directory_are_errors(tmp_path):
    for path in (tmp_path / "absent.fa", tmp_path):
        with pytest.raises(InputError, match="check the path"):
            list(read_records(path))


def test_empty_input_is_a_warning(write_file, caplog):
    with caplog.at_level(logging.WARNING):
        assert list(read_records(write_file(b""))) == []
        assert [r.sequence for r in read_records(write_file(b">a\n>b\nA\n"))] == ["", "A"]
    assert "holds no sequences" in caplog.text
    assert "record a is empty" in caplog.text


def test_reader_options(write_file):
    path = write_file(b">a\n>more\nA1\n")
    assert list(read_batched_records(path, merge_headers=True, keep_digits=True)) == [
        Record("a", "A1")
    ]
    assert list(read_records(write_file(b"ACGU\n"))) == [Record("seq1", "ACGU")]


def test_objects_in_memory():
    items = ["A C\n1G", ("x", "GG"), SeqRecord(Seq("UU"), "y", description="y why"), Seq("CC")]
    expected = [("seq1", "ACG"), ("x", "GG"), ("y why", "UU"), ("seq4", "CC")]
    assert [(r.header, r.sequence) for r in read_batched_records(items, batch_bytes=5)] == expected
    with pytest.raises(InputError, match="Path"):
        list(read_records("reads.fa.gz"))


def test_alphabets_encode():
    assert RNA.encode(make_batch("acgtUNy")).data.tolist() == [0, 1, 2, 3, 3, 4, 4]
    encoded = PROTEIN.encode(make_batch("AC*", "", "D*E*"))
    assert (PROTEIN.decode(encoded.data), encoded.offsets.tolist()) == ("ACD*E", [0, 2, 2, 5])
    literal = Alphabet.from_name("aA#", case_sensitive=True)
    np.testing.assert_array_equal(literal.encode(make_batch("#Aa")).data, [2, 1, 0])
    assert reverse_complement("AAcgUr") == "yAcgUU"


def test_invalid_residue_error_gives_its_position():
    with pytest.raises(InputError, match=r"seq2: 'E' at position 3 .* protein"):
        DNA.encode(make_batch("ACGT", "MKELLIPQ"))
    with pytest.raises(InputError, match="'\u00e9' at position 2"):
        DNA.encode(make_batch("A\u00e9"))


GENOME = "GATTACAGGCTTACCGATAGGCATCGATCGGATTACA" * 3


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        (["ACGTNR"], DNA),
        (["acgu"], RNA),
        (["MKVLAT"], PROTEIN),
        (["GATCE"], PROTEIN),
        (["X" * 200 + GENOME, "x" * 50 + GENOME], DNA),
        (["N" * 300_000 + GENOME * 9], DNA),
        (["AC" * 500, "A" * 99], DNA),
        (["GGWACWGGWTGAACWGTWTAYCCYCC"], DNA),
        (["RGYWMKSS", GENOME], DNA),
        (["GATTACA", "MKVLATPEEQ"], PROTEIN),
        (["GGAGSGGAGS" * 4, "GGAGYGGAGS" * 4], PROTEIN),
        (["GGAGSGGAGS" * 4, "MKVLATPEEQ"], PROTEIN),
        (["MGSSHHHHHHSSG"], PROTEIN),
    ],
)
def test_alphabet_is_inferred_from_all_inputs(inputs, expected):
    assert infer_alphabet(*map(make_batch, inputs)) == expected


@pytest.mark.parametrize("inputs", [["GASTKMA"], [GENOME, "MKVLATPEEQ"]])
def test_ambiguous_or_mixed_inputs_ask_for_the_alphabet(inputs):
    with pytest.raises(InputError, match="--alphabet"):
        infer_alphabet(*map(make_batch, inputs))


def test_x_in_nucleotides_is_n():
    assert DNA.decode(DNA.encode(make_batch("AXxN")).data) == "ANNN"


@pytest.mark.parametrize("chunk_line_count", [1, 4, 99])
def test_stockholm_blocks_are_joined_within_each_alignment(chunk_line_count):
    lines = [
        *("# STOCKHOLM 1.0", "#=GF CC two", "#=GF CC lines", "#=GS b DE of b", ""),
        *("a AC", "b A -", "#=GR b SS (.", "#=GR b PP 9.", "#=GC SS_cons <<", ""),
        *("b GU", "a GU", "#=GR b SS .)", "#=GC SS_cons >>", "//"),
        *("# STOCKHOLM 1.0", "b AAA", "//", "# STOCKHOLM 1.0", "//"),
    ]
    starts = range(0, len(lines), chunk_line_count)
    chunks = ["\n".join(lines[start : start + chunk_line_count]) + "\n" for start in starts]
    parts = (zip(*(x.tolist() for x in rows), strict=True) for rows in read_stockholm(chunks, ""))
    assert [row for part in parts for row in part] == [
        ("a", "ACGU", "", "<<>>", "two lines "),
        ("b", "A-GU", "of b ", "(..)", "two lines "),
        ("b", "AAA", "", "", ""),
    ]
