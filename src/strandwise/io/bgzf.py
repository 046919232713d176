"""A writer of BGZF, the blocked gzip that tabix and samtools index (SAM specification, 4.1)."""

import io
import struct
import zlib
from typing import IO, Any

MAX_BLOCK_INPUT_BYTES = 0xFF00
# A gzip header whose extra field, BC, holds the block's size less one.
_HEADER_PREFIX = b"\x1f\x8b\x08\x04\0\0\0\0\0\xff\x06\0BC\x02\0"
_OVERHEAD_BYTES = len(_HEADER_PREFIX) + 2 + 8


class BgzfWriter(io.RawIOBase):
    """Compresses each write into one block. Closing adds the empty end-of-file block."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        block = data[:MAX_BLOCK_INPUT_BYTES]
        deflated = zlib.compress(block, wbits=-zlib.MAX_WBITS)
        size_field = struct.pack("<H", len(deflated) + _OVERHEAD_BYTES - 1)
        trailer = struct.pack("<II", zlib.crc32(block), len(block))
        self._stream.write(_HEADER_PREFIX + size_field + deflated + trailer)
        return len(block)

    def close(self) -> None:
        if not self.closed:
            super().close()
            self.write(b"")
