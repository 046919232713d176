"""Recognises file formats that no reader accepts, so that errors give the right remedy."""

import re

from strandwise.errors import InputError

_BINARY_FORMATS = [
    (rb"BAM\x01|CRAM[\x01-\x04]", "a BAM or CRAM file; convert it with `samtools fastq`"),
    (
        rb"[\xb0-\xff](\xed\xed\xe8|[\xe6\xf0]\xe6\xb3|\xd3\xc9\xb3)",
        "a binary HMMER file; use the text .hmm file, or convert a .h3m with `hmmconvert -a`",
    ),
    (rb"\xff\xfe|\xfe\xff", "UTF-16 text; save it as UTF-8"),
    (rb"PK\x03\x04", "a zip archive or an Office document; extract it, or save it as plain text"),
    (rb"[^\0]{0,63}\0", "not plain text; save it as text, in UTF-8"),
]
_NON_SEQUENCE_FORMATS = [
    (rb"LOCUS {2,}\S", "a GenBank file; convert it to FASTA, as with `esl-reformat fasta`"),
    (rb"ID {3}\S", "a UniProt or EMBL file; convert it to FASTA, as with `esl-reformat fasta`"),
    (rb"@(HD|SQ|RG|PG)\t[A-Z]{2}:", "a SAM file; convert it with `samtools fastq`"),
    (rb"HMMER[23]", "a profile HMM, not sequences; check the order of the arguments"),
    (rb"H\tVN:Z:|S\t\S+\t", "a GFA graph, not sequences; check the order of the arguments"),
    (rb"##fileformat=VCF|##gff-version", "an annotation file, not sequences; give FASTA or FASTQ"),
]


def _reject_formats(formats: list[tuple[bytes, str]], prefix: bytes, source: str) -> None:
    for pattern, description in formats:
        if re.match(pattern, prefix):
            raise InputError(f"{source}: this is {description}")


def reject_binary_format(prefix: bytes, source: str) -> None:
    """Raise InputError if a file that starts with `prefix` is not text."""
    _reject_formats(_BINARY_FORMATS, prefix, source)


def reject_non_sequence_format(prefix: bytes, source: str) -> None:
    """Raise InputError if a text file that starts with `prefix` is in a known foreign format."""
    _reject_formats(_NON_SEQUENCE_FORMATS, prefix, source)
