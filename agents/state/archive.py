"""The bytes of a saved state: a mark, then a Zstandard frame of a header, records and memory."""

import io
import itertools
from collections.abc import Iterable, Iterator
from compression import zstd
from typing import Any, BinaryIO

from ...broker import decode, encode
from ...broker.protocol.envelopes import CHUNK, chunks

MARK = b"agentctl state 2\n"  # A state of format 1 has none.
_OPTIONS: dict[int, int] = {
    zstd.CompressionParameter.compression_level: 1,
    zstd.CompressionParameter.checksum_flag: 1,
}


def compressed(header: dict[str, Any], records: bytes, memory: Iterable[Any]) -> Iterator[bytes]:
    """In chunks. Memory is read as they are taken, so no hook may run until the last has been."""
    head = encode(header | {"record_bytes": len(records)})
    compressor, ready = zstd.ZstdCompressor(options=_OPTIONS), bytearray(MARK)
    for piece in itertools.chain([len(head).to_bytes(8), head, records], memory):
        for part in chunks(memoryview(piece)) if len(piece) > CHUNK else [piece]:
            ready += compressor.compress(part)
            if len(ready) >= CHUNK // 2:
                yield bytes(ready)
                ready.clear()
    yield bytes(ready) + compressor.flush()


def opened(saved: bytes) -> tuple[dict[str, Any], bytes, BinaryIO]:
    """The header, the records, and the file from which to read the memory."""
    source = io.BytesIO(saved)
    source.seek(len(MARK))
    file: Any = zstd.ZstdFile(source)
    header = decode(file.read(int.from_bytes(file.read(8))))
    return header, file.read(header["record_bytes"]), file
