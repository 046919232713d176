import json
import re
import shutil
import subprocess
from dataclasses import replace

import pytest
import RNA
from Bio import AlignIO
from hypothesis import given
from hypothesis import strategies as st

from strandwise import rna
from strandwise.errors import InputError
from strandwise.rna.formats import structure_files
from strandwise.rna.model import pair_table

FORMATS = ["dbn", "tsv", "ct", "bpseq", "stockholm", "json"]
PSEUDOKNOT = rna.Structure("caf\u00e9|1", "GGCGaagGGCCAAACCC", "((((..[[[)))).]]]", -3.25, 100, 40)
HAIRPIN = rna.Structure("b", "GGGAAACCC", "(((...)))")
HAIRPIN_ROWS = [(i, base, 10 - i if base != "A" else 0) for i, base in enumerate("GGGAAACCC", 1)]


def format_text(structures, output_format):
    return b"".join(structure_files.format_structures(structures, output_format)).decode()


def format_ct_rows(format_label=str):
    return "".join(f"{i} {x} {i - 1} {i + 1} {j} {format_label(i)}\n" for i, x, j in HAIRPIN_ROWS)


@pytest.mark.parametrize("output_format", FORMATS)
@pytest.mark.parametrize(
    "transform",
    [
        str,
        str.rstrip,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", " \n\n"),
        lambda text: text if text.startswith("[") else re.sub("(?<!^#) ", "\xa0", text),
    ],
)
def test_written_files_read_back(write_file, output_format, transform):
    for structures in ([PSEUDOKNOT, HAIRPIN], []):
        path = write_file(transform(format_text(structures, output_format)))
        assert list(rna.read(path)) == structures


@pytest.mark.parametrize("output_format", FORMATS)
def test_concatenated_files_and_adjacent_regions_read_back(write_file, output_format):
    structures = [HAIRPIN, replace(HAIRPIN, start=9), replace(HAIRPIN, name='"q')]
    assert list(rna.read(write_file(format_text(structures, output_format) * 2))) == structures * 2


@pytest.mark.parametrize("output_format", ["dbn", "ct", "bpseq", "stockholm", "json"])
@pytest.mark.parametrize("description", ["start=5", "a max_knot_span=7", "start=5 end=9", "dG=-1"])
@pytest.mark.parametrize("start", [0, 3])
def test_description_is_not_read_as_an_annotation(write_file, output_format, description, start):
    structure = replace(HAIRPIN, description=description, start=start, energy=-2.0)
    assert list(rna.read(write_file(format_text([structure], output_format)))) == [structure]


@pytest.mark.parametrize("output_format", ["dbn", "tsv", "ct", "bpseq", "json"])
def test_empty_records_read_back(write_file, output_format):
    empty = rna.Structure("empty", "", "", 0.0)
    structures = [empty, replace(HAIRPIN, energy=-1.0), empty, empty]
    assert list(rna.read(write_file(format_text(structures, output_format)))) == structures


@pytest.mark.parametrize(
    ("suffix", "energy"),
    [(" ( -1.20)", -1.2), ("\t(3)", 3), (" -0.5", -0.5), (" (+12.)  ", 12), (" 9", None)],
)
def test_energy_after_a_structure(write_file, suffix, energy):
    assert next(rna.read(write_file(f"GGGAAACCC\n(((...))){suffix}\n"))).energy == energy


@pytest.mark.parametrize(
    "text",
    [
        ">b\nGGGAAACCC\n(((...))) ( -1.20)\n{((,..))} [ -1.45]\n.((...)). { -0.10 d=0.85}\n"
        " frequency of mfe structure in ensemble 0.62; ensemble diversity 1.29\n",
        ">b [200]\nGGGAAACCC  -1.20   2.00\n(((...)))  -1.20\n.((...)).  -0.10\n",
        ">b\nGGGAXACCC\n(((..\n.))) (-1.2)\n.((..\n.)). (-0.1)\n",
    ],
)
def test_each_structure_of_a_sequence_is_a_record(write_file, text):
    records = [(x.name, x.structure, x.energy) for x in rna.read(write_file(text))]
    assert records == [("b", "(((...)))", -1.2), ("b", ".((...)).", -0.1)]


@pytest.mark.parametrize(
    "text",
    [
        ">b\nGGGAA\nACCC\n<<<...\n>>>\n",
        ">ENERGY = -1.2  b\nGGGAAACCC\n(((...)))\n",
        "#Name: b\n#Length: 9\nGGGAAACCC\n(((...)))\n",
        "# STOCKHOLM 1.0\nb GG-GAAAC-CC\n#=GC SS_cons <<<<___>>>>\n//\n",
        "Filename: b\nOrganism: none\n" + "".join(f"{i} {x} {j}\n" for i, x, j in HAIRPIN_ROWS),
        "# b\n" + "".join(f"{i} {x} {j}\n# a comment\n" for i, x, j in HAIRPIN_ROWS),
        "9 dG = -1.20 [Initially -1.30] b\n" + format_ct_rows(),
        "9\tdG = -1.2\tdH = -20.5\tb\n" + format_ct_rows(lambda i: f"{i} {i - 1} 0"),
        "9 b\n" + format_ct_rows(lambda i: i - 4),
        "9 b\n" + format_ct_rows(lambda i: f"A.{i}a"),
        '"name"\t"sequence"\t"structure"\n"b"\t"GGGAAACCC"\t"(((...)))"\n',
        '"name"\t"sequence"\t"structure"\n"1"\t"b"\t"GGGAAACCC"\t"(((...)))"\n',
        'Folds\nname,note,sequence,structure,start\nb,"x,\ny",GGGAAACCC,(((...))),0.0\n,,,,\n',
        "structure;energy;ID;sequence\n(((...)));-1,2;b;GGGAAACCC\n",
        '{"name": "b", "sequence": "GGGAAACCC", "structure": "(((...)))"}\n',
    ],
)
def test_files_of_other_programs(write_file, text):
    (result,) = rna.read(write_file(text))
    assert (result.name, result.sequence, result.start) == ("b", HAIRPIN.sequence, 0)
    assert result.pairs == HAIRPIN.pairs


def test_table_cell_with_a_space_is_one_name(write_file):
    (result,) = rna.read(write_file("name,sequence,structure\nmy RNA,GG,..\n"))
    assert result.name == next(rna.fold(write_file(format_text([result], "tsv")))).name == "my RNA"


def test_files_of_the_first_release_load(write_file):
    """That release wrote crossing brackets in Stockholm, and did not quote TSV cells."""
    stockholm = "# STOCKHOLM 1.0\n#=GS a DE start=4\na GGAGGAACCAACC\n#=GR a SS ((.[[..))..]]\n//\n"
    (result,) = rna.read(write_file(stockholm))
    assert (result.structure, result.start) == ("((.[[..))..]]", 4)
    table = 'name\tsequence\tstructure\tenergy\n"a\tGG\t..\tNA\nb"\tGG\t..\t0.000\n'
    assert [result.name for result in rna.read(write_file(table))] == ['"a', 'b"']


@pytest.mark.parametrize(
    "dot_bracket", ["((..[[..))..]]..", "((.[[.{.)).]].}.", "([{<A..)]}>a...."]
)
def test_stockholm_has_letters_for_crossing_pairs(tmp_path, dot_bracket):
    structure = rna.Structure("a", "ACGU" * 4, dot_bracket)
    rna.write(structure, path := tmp_path / "a.sto")
    wuss = AlignIO.read(path, "stockholm").column_annotations["secondary_structure"]
    assert re.fullmatch(r"[.()A-Za-z]+", wuss)
    assert pair_table.list_pairs(pair_table.parse_dot_bracket(wuss)) == structure.pairs
    assert list(rna.read(path)) == [structure]


@pytest.mark.skipif(not shutil.which("cmbuild"), reason="Infernal is not installed")
def test_infernal_builds_a_model_from_a_pseudoknot(tmp_path):
    rna.write(replace(PSEUDOKNOT, name="a"), path := tmp_path / "a.sto")
    process = subprocess.run(["cmbuild", tmp_path / "a.cm", path], capture_output=True)
    assert process.returncode == 0, process.stderr


def test_peers_read_dot_bracket_ct_and_json(tmp_path):
    pair_list = list(RNA.ptable(PSEUDOKNOT.structure, RNA.BRACKETS_ANY))
    assert pair_list[1:] == list(PSEUDOKNOT.partners + 1)
    rna.write(HAIRPIN, tmp_path / "hairpin.ct")
    with (tmp_path / "hairpin.ct").open() as file:
        assert RNA.file_connect_read_record(file, "")[2:4] == [HAIRPIN.sequence, HAIRPIN.structure]
    (fields,) = json.loads(format_text([replace(PSEUDOKNOT, name='a"\\b')], "json"))
    assert (fields["name"], fields["pairs"][0]) == ('a"\\b', [40, 52])


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (">a\nGGGAAACCC\n(((...)).\n", r"line 3: '\(' at position 1 has no closing"),
        (">a\nGGGAAACCC\n(((..)))\n", "line 3: .* position 9 is in only one"),
        (">a\nGGGAAACCC\n(((..)))\n>b\nGG\n..\n", "line 3: .* position 9 is in only one"),
        (">a\nGGGAAACCC\n", "no structure"),
        (">a\n(((...)))\n", "line 2: the structure has no sequence"),
        (">a\nGGG&CCC\n(((&)))\n", "line 2: '&'"),
        ("1 G 3\n2 A 0\n3 C 2\n", "position 1 has partner 3, which does not"),
        ("1 G 0\n3 C 0\n", "line 2: position 2 is missing"),
        ("1 G 0\n2 1MA 0\n3 C 0\n", "line 2: the base '1MA'"),
        ("1 G 0\n2 A\n3 C 0\n", "line 2: expected an index"),
        ("1 G 0\n2 A 0\n3 C ?\n", "line 3: expected an index"),
        ("3 a\n1 G 0 2 0 1\n2 A 1 3 0 2\n", "states 3 bases but 2 rows"),
        ("1 a\n1 G 0 2 0 1\n5 b\n", "line 3: the header states 5 bases but 0 rows"),
        ("3 a\n1 G 0 2 0 1\n2 A 1 3 ? 2\n3 A 2 0 0 3\n", "line 3: expected row 2 of 3"),
        ('[{"sequence": "A"', "invalid JSON"),
        ("name\tsequence\tstructure\na\tGG\n", "line 2: the record has no structure"),
        ("sequence,structure,energy\nGG,..,-1,5\n", "line 2: the row has 4 cells"),
        ("sequence,structure,structure\nGG,..,..\n", "two columns are named 'structure'"),
        ("sequence\tstructure\tstart\nGG\t..\t1.5\n", "line 2: the start '1.5' is not a non-neg"),
        ('{"sequence": "A", "structure": ".", "start": Infinity}', "the start inf is not"),
    ],
)
def test_malformed_file_names_the_location(write_file, text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        list(rna.read(write_file(text)))


@given(
    st.sampled_from(FORMATS),
    st.integers(0, 400),
    st.integers(0, 9),
    st.text('\n\t >([.1a"#/', max_size=3),
)
def test_corrupted_file_is_read_or_rejected(
    tmp_path_factory, name, offset, deleted_count, inserted
):
    text, path = (
        format_text([PSEUDOKNOT, HAIRPIN], name),
        tmp_path_factory.getbasetemp() / "corrupt",
    )
    path.write_text(text[:offset] + inserted + text[offset + deleted_count :])
    try:
        assert all(len(x.partners) == len(x.sequence) for x in rna.read(path))
    except InputError as error:
        assert "corrupt" in str(error)
