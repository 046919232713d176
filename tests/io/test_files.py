import gzip
import lzma
import os
import random
import threading

import pytest
from Bio import bgzf
from matplotlib.figure import Figure

from strandwise.errors import InputError
from strandwise.io.atomic_write import open_binary_output, open_text_output
from strandwise.io.files import open_text
from strandwise.io.plotting import save_figure


def test_failed_run_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "out.tsv"
    path.write_text("old")
    with pytest.raises(RuntimeError), open_text_output(path) as output:
        output.write("new")
        raise RuntimeError
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_atomic_write_keeps_links_and_permissions(tmp_path):
    target, link = tmp_path / "real", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    with open_text_output(link) as output:
        output.write("new")
    assert (link.is_symlink(), target.read_text(), target.stat().st_mode & 0o777) == (
        True,
        "new",
        0o600,
    )


@pytest.mark.parametrize(
    ("name", "codec"), [("a.gz", gzip), ("a.GZ", gzip), ("a.bgz", gzip), ("a.XZ", lzma)]
)
def test_extension_chooses_compression(tmp_path, name, codec):
    with open_text_output(tmp_path / name) as output:
        output.write("caf\udce9")
    assert codec.decompress((tmp_path / name).read_bytes()) == b"caf\xe9"


def test_bgz_output_is_valid_bgzf(tmp_path):
    content = random.Random(0).randbytes(200_000)
    with open_binary_output(tmp_path / "a.bgz") as output:
        output.write(content)
    with bgzf.BgzfReader(tmp_path / "a.bgz", "rb") as reader:
        assert reader.read(len(content) + 1) == content
    assert (tmp_path / "a.bgz").read_bytes().endswith(bgzf._bgzf_eof)


def test_byte_order_marks_are_removed_at_any_offset(tmp_path):
    (path := tmp_path / "joined.txt").write_text("\ufeffline\uff01\n" * 100_000)
    with open_text(path) as lines:
        assert set(lines) == {"line\uff01\n"}


@pytest.mark.filterwarnings("error")
def test_missing_glyphs_raise_no_warning(tmp_path):
    figure = Figure()
    figure.suptitle("\u914d\u5217")
    save_figure(figure, tmp_path / "plot.svg")
    assert "\u914d\u5217" in (tmp_path / "plot.svg").read_text()


def test_pipes_are_written_through_and_read(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)

    def write_to_pipe():
        with open_text_output(pipe) as output:
            output.write("through")

    threading.Thread(target=write_to_pipe, daemon=True).start()
    with open_text(pipe) as lines:
        assert lines.read() == "through"
    assert pipe.is_fifo()


def test_missing_directory_is_named(tmp_path):
    with pytest.raises(InputError, match="cannot be written"), open_text_output(tmp_path / "a/b"):
        pass
