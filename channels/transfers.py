"""Reads files for a channel, from disk or from a download, up to a limit on their size."""

from collections.abc import AsyncIterable

from channels.errors import TooLarge, Undeliverable
from channels.messages import File

MB = 1024 * 1024


def check_size(size: int | None, limit: int) -> None:
    if size is not None and size > limit:
        raise TooLarge(f"the file is over {limit / MB:.3g} MB" if limit >= MB else f"the file is over {limit} bytes")


def read_file(file: File, limit: int) -> bytes:
    try:
        check_size(file.path.stat().st_size, limit)
        return file.path.read_bytes()
    except OSError as error:
        raise Undeliverable(f"can't read {file.name}: {error.strerror}") from None


async def read_chunks(chunks: AsyncIterable[bytes], limit: int) -> bytes:
    """Joins a download's chunks, and stops as soon as they pass the limit."""
    content = bytearray()
    async for chunk in chunks:
        content += chunk
        check_size(len(content), limit)
    return bytes(content)
