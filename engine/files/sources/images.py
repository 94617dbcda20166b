"""Images as models get them: upright, without metadata, and no larger than providers would make them anyway."""

import base64
import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING

from engine.errors import ToolError
from engine.files.paths import read_bytes
from engine.files.sources.formats import HEIC
from engine.values import Refusal
from purser_common.language import phrase

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

MAX_SIDE = 1568
MAX_PIXELS = 1_150_000
_MAX_DECODED_PIXELS = 40_000_000
_MAX_FILE_BYTES = 50 * 2**20
_MAX_PNG_BYTES = 1_000_000
_TOO_LARGE = phrase("It is larger than the limit of {limit} megapixels.", limit=_MAX_DECODED_PIXELS // 10**6)
_FORMATS: tuple[str, ...] = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF")


def image_data_url(workspace: Path, path: str) -> str:
    """The same file always gives the same URL. Raises Refusal. It blocks, so call it in a thread."""
    try:
        media_type, data = downscale(read_bytes(workspace, path, _MAX_FILE_BYTES))
    except ToolError as error:
        raise Refusal(str(error)) from None
    except Refusal as refusal:
        raise Refusal(f"Can't show {path}. {refusal}") from None
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def image_size(file: IO[bytes]) -> tuple[int, int] | None:
    """The width and height in pixels, or None if the file is no PNG, JPEG, GIF or WebP image that can be opened."""
    from PIL import Image

    try:
        return Image.open(file, formats=("PNG", "JPEG", "GIF", "WEBP")).size
    except (OSError, ValueError, Image.DecompressionBombError):
        return None


def downscale(data: bytes) -> tuple[str, bytes]:
    """The media type and bytes of the smaller image."""
    with _opened(data, _FORMATS) as original:
        photo, flat = original.format in ("JPEG", "MPO"), _flattened(original)
    if not photo:
        flat.save(png := io.BytesIO(), "PNG")
        if png.tell() <= _MAX_PNG_BYTES:
            return "image/png", png.getvalue()
    return "image/jpeg", _jpeg(flat)


def frames(data: bytes, most: int) -> tuple[list[bytes], int]:
    """The first pages of an image as JPEG, and how many it has. Only a TIFF, such as a fax, has several."""
    formats = _FORMATS
    if HEIC.match(data):
        _load_heic_decoder()
        formats = ("HEIF",)
    with _opened(data, formats) as original:
        count, pages = getattr(original, "n_frames", 1) if original.format == "TIFF" else 1, []
        for index in range(min(count, most)):
            if index:
                original.seek(index)
            pages.append(as_jpeg(original))
        return pages, count


def as_jpeg(picture: "Picture") -> bytes:
    return _jpeg(_flattened(picture))


def _load_heic_decoder() -> None:
    try:
        from pi_heif import register_heif_opener
    except ImportError:
        raise Refusal(
            phrase("It is a HEIC photo. Save it as JPEG or PNG, or have an admin install Purser's heic extra.")
        ) from None
    register_heif_opener()


@contextmanager
def _opened(data: bytes, formats: tuple[str, ...]) -> Iterator["Picture"]:
    from PIL import Image

    try:
        with Image.open(io.BytesIO(data), formats=formats) as original:
            yield original
    except Image.DecompressionBombError:
        raise Refusal(_TOO_LARGE) from None
    except (OSError, ValueError, SyntaxError):
        raise Refusal(phrase("It is damaged, or is not a PNG, JPEG, GIF, WebP, BMP or TIFF image.")) from None


def _flattened(original: "Picture") -> "Picture":
    from PIL import Image, ImageOps

    original.draft("RGB", _fitted(*original.size))  # a JPEG can be decoded at a fraction of its size
    if original.width * original.height > _MAX_DECODED_PIXELS:
        raise Refusal(_TOO_LARGE)
    upright = ImageOps.exif_transpose(original)
    if upright.mode.startswith("I;16"):  # converting would clip these to white
        upright = upright.convert("I").point(lambda level: level / 257)
    small = upright.convert("RGBA").resize(_fitted(*upright.size), Image.Resampling.LANCZOS)
    flat = Image.new("RGB", small.size, "white")
    flat.paste(small, mask=small)
    return flat


def _jpeg(flat: "Picture") -> bytes:
    flat.save(jpeg := io.BytesIO(), "JPEG", quality=85)
    return jpeg.getvalue()


def _fitted(width: int, height: int) -> tuple[int, int]:
    scale = min(1, MAX_SIDE / max(width, height), math.sqrt(MAX_PIXELS / (width * height)))
    return max(1, int(width * scale)), max(1, int(height * scale))
