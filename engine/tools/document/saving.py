"""Makes one document and saves it in the workspace, in an isolated process."""

import io
import re
from itertools import count
from pathlib import Path, PurePosixPath

from engine.files.paths import read_bytes, write_bytes
from engine.files.sources.images import downscale, image_size
from engine.files.writing.blocks import Block, Chart, Picture
from engine.files.writing.markdown import read_markdown
from engine.files.writing.outline import titles_in
from engine.files.writing.style import Paper
from engine.tools.base import ToolError
from engine.values import Refusal

MAX_PICTURES = 40
MAX_CHARTS = 40
_MAX_PICTURE_BYTES = 50 * 2**20


def save(workspace: Path, target: str, markdown: str, paper: Paper) -> list[str]:
    """Returns the titles of the document, its sections and its charts."""
    loaded = count(1)

    def load_picture(address: str, caption: str) -> Picture:
        if next(loaded) > MAX_PICTURES:
            raise Refusal(f"A document may have {MAX_PICTURES} images.")
        return _picture(workspace, address, caption)

    try:
        blocks = read_markdown(markdown, load_picture)
        if sum(isinstance(block, Chart) for block in blocks) > MAX_CHARTS:
            raise Refusal(f"A document may have {MAX_CHARTS} charts.")
        write_bytes(workspace, target, _written(PurePosixPath(target).suffix.lower(), blocks, paper))
    except ToolError as error:
        raise Refusal(str(error)) from None
    return titles_in(blocks)


def _picture(workspace: Path, address: str, caption: str) -> Picture:
    if re.match(r"//|[a-z][a-z0-9+.-]+:", address, re.IGNORECASE):
        raise Refusal(f"An image must be a file in the workspace, and {address[:80]} is not.")
    original = read_bytes(workspace, address, _MAX_PICTURE_BYTES)
    try:
        _, data = downscale(original)
    except Refusal as refusal:
        raise Refusal(f"Can't use {address}. {refusal}") from None
    size = image_size(io.BytesIO(data))
    assert size
    return Picture(data, *size, caption)


def _written(suffix: str, blocks: list[Block], paper: Paper) -> bytes:
    """Loads only the libraries that this format needs."""
    if suffix == ".pdf":
        from engine.files.writing.pdf import write_pdf

        return write_pdf(blocks, paper)
    if suffix == ".docx":
        from engine.files.writing.word import write_docx

        return write_docx(blocks, paper)
    from engine.files.writing.slides import write_pptx

    return write_pptx(blocks)
