"""Header blocks. Every call has nearly the same ones, so each is encoded or decoded only once."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from hpack import Decoder, Encoder, HeaderTuple
from hpack.hpack import encode_integer

_NO_TABLE = b"\x20"
"""Sets the size of the peer's table to 0, which is within any limit that it may have announced."""
_NEVER_INDEXED = b"\x10"
_INDEXED = 0x80
_LENGTH_BITS = 7


class HeaderEncoder(Encoder):
    """Writes every field in full (RFC 7541, 6.2.3), so a block does not depend on earlier ones.

    That also keeps the token from the library's own encoder, which logs all that it is given.
    """

    def encode(self, headers: Any, huffman: bool = True) -> bytes:
        return _block(tuple(headers))


@lru_cache(maxsize=256)
def _block(headers: tuple[tuple[bytes, bytes], ...]) -> bytes:
    fields = (_NEVER_INDEXED + _string(name) + _string(value) for name, value in headers)
    return _NO_TABLE + b"".join(fields)


def _string(text: bytes) -> bytes:
    return bytes(encode_integer(len(text), _LENGTH_BITS)) + text


class HeaderDecoder(Decoder):
    """A block that only points into the table means the same until another changes the table."""

    def __init__(self, max_header_list_size: int) -> None:
        super().__init__(max_header_list_size)
        self._decode_indexed_block = lru_cache(maxsize=16)(super().decode)

    def decode(self, data: bytes, raw: bool = False) -> Iterable[HeaderTuple]:
        if min(data, default=0) >= _INDEXED:
            return self._decode_indexed_block(data, raw)
        self._decode_indexed_block.cache_clear()
        return super().decode(data, raw)
