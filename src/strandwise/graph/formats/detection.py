"""The public function `load_graph`, which detects a graph file's format from its content."""

import io
import os
import re
from pathlib import Path
from typing import TypeAlias

from strandwise.errors import InputError
from strandwise.graph.formats.fasta import read_fasta_graph
from strandwise.graph.formats.gfa_reader import read_gfa
from strandwise.graph.formats.vg import hash_graph, packed_graph, protobuf
from strandwise.graph.model.sequence_graph import Graph
from strandwise.io.files import get_display_name, open_binary, require_text

GraphSource: TypeAlias = Graph | str | os.PathLike[str]

_HEAD_BYTES, _READ_BYTES = 1 << 16, 1 << 24
_VG_MAGIC = packed_graph.MAGIC, hash_graph.MAGIC
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x19]")  # Protobuf has one in each node and edge
_TEXT_OR_ZIP = re.compile(rb"[^\0]*\Z|\xff\xfe|\xfe\xff|PK")  # `require_text` has advice for these
_GFA_RECORD = re.compile(rb"[HSLJPW][\t ][!-~]")
# An item count, then a type tag, or a message length and the key of a node, an edge or a path.
_PROTOBUF_STREAM = re.compile(
    rb"[\x80-\xff]{0,9}[\x01-\x7f]([\x02-\x19][A-Z][A-Za-z]|[\x80-\xff]{0,9}[\x01-\x7f][\n\x12\x1a])"
)
_VG_CONVERT = "convert it to GFA with vg convert -f"
_EXPECTED = "not a graph; expected a GFA, .vg or FASTA file"
# For each unsupported format, a pattern for the start of the file and the error message.
_UNSUPPORTED_FORMATS = {
    rb"GBZ ": f"this is a GBZ index; {_VG_CONVERT}",
    rb"GFAZ": "this is a GFAz archive; convert it to GFA with gfaz decompress",
    rb"\x37\x6b\x37\x6b": "this is a GBWT index without sequences; give its graph as GFA",
    rb"\xf6\xf5\x96\xa1": f"this is an XG index; {_VG_CONVERT}",
    rb"\x28\x11\x5c\x8f": f"this is a memory-mapped PackedGraph; {_VG_CONVERT}",
    rb"\x76\x80\xbd\xba": "this is in odgi's format; convert it to GFA with odgi view -g",
    rb'\{\s*"(node|edge|path)"': "this is vg's JSON format; convert it to GFA with vg view -J",
    rb">[^\n]*_length_[^\n]*;\r?\n": "this is a FASTG graph; give the assembler's GFA output",
    rb"##fileformat=VCF|BCF\x02": "this is a VCF or BCF file; build a graph with vg construct",
    rb"BAM\x01|CRAM|@(HD|SQ|RG|PG)\t": f"this is a SAM, BAM or CRAM file, {_EXPECTED}",
    rb"[^\t\n]+(\t\d+){3}\t[+-]\t[^\t\n]+(\t\d+){6}": f"this is a GAF or PAF file, {_EXPECTED}",
    rb"LOCUS  |ID   ": f"this is a GenBank, EMBL or UniProt file, {_EXPECTED}",
    rb"# STOCKHOLM|CLUSTAL": f"this is a multiple alignment, {_EXPECTED}",
    rb"HMMER\d": f"this is a profile HMM, {_EXPECTED}",
    rb"\s*@": f"these are FASTQ reads, {_EXPECTED}",
    rb"(?s:.{257})ustar[\x00 ]": "this is a tar archive; extract the graph first",
    rb"version https://git-lfs": "this is a Git LFS pointer; download the graph with git lfs pull",
    rb"\s*<(!DOCTYPE|!doctype|html)": "this is a web page; download the raw graph file",
}


def _reject_unsupported_format(head: bytes, source: str) -> None:
    for pattern, message in _UNSUPPORTED_FORMATS.items():
        if re.match(pattern, head):
            raise InputError(f"{source}: {message}")


def _read_vg(content: bytearray, source: str, with_paths: bool) -> Graph:
    if content.startswith(packed_graph.MAGIC):
        return packed_graph.read_packed_graph(content, source, with_paths)
    if content.startswith(hash_graph.MAGIC):
        return hash_graph.read_hash_graph(content, source, with_paths)
    tag, messages = protobuf.split_stream(content, source)
    if tag == "VG":
        return protobuf.decode_graph_messages(messages, with_paths)
    # The messages are chunks of one of the other two encodings.
    payload = bytearray(messages.get_bytes().data.data)
    messages.reader.require_valid(payload.startswith(_VG_MAGIC))
    return _read_vg(payload, source, with_paths)


def load_graph(graph: GraphSource, *, paths: bool = True) -> Graph:
    """Read a graph from GFA 1.x, rGFA, `.vg` or FASTA, compressed or not.

    Each FASTA record becomes one node, and a path of the same name.

    Args:
        graph: A file path, or "-" for standard input. A `Graph` is returned unchanged.
        paths: If False, skip the file's paths and walks, which are most of a pangenome's size.

    Returns:
        The graph.

    Raises:
        InputError: The file is unreadable, malformed, or in an unsupported format.
    """
    if isinstance(graph, Graph):
        return graph
    source = get_display_name(Path(graph))
    with open_binary(Path(graph)) as stream:
        head = stream.read(_HEAD_BYTES)
        if _GFA_RECORD.match(head):  # even if a name contains a control character
            return read_gfa(head, stream, source, paths)
        if head.startswith(_VG_MAGIC) or (
            _PROTOBUF_STREAM.match(head) and _CONTROL_BYTE.search(head)
        ):
            content = bytearray(head)
            while chunk := stream.read(_READ_BYTES):
                content += chunk
            return _read_vg(content, source, paths)
        _reject_unsupported_format(head, source)
        if not _TEXT_OR_ZIP.match(head):
            raise InputError(f"{source}: unrecognized binary format; expected GFA, .vg or FASTA")
        head = require_text(io.BufferedReader(io.BytesIO(head)), source).read()
        _reject_unsupported_format(head, source)  # a byte-order mark may have hidden the signature
        if head.lstrip().startswith(b">"):
            return read_fasta_graph(head + stream.read(), source, paths)
        return read_gfa(head, stream, source, paths)
