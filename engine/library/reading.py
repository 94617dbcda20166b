"""Names the files and links that go into the library, and has them read."""

import hashlib
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Self

from engine.capacity import Share
from engine.faults import patiently
from engine.files.sources.intake import MAX_SOURCE_BYTES, READ_SECONDS, safe_name
from engine.files.sources.isolation import run_isolated
from engine.store.text import mended
from engine.tools.web.fetch import fetch_source
from engine.tools.web.guard import web_address
from engine.tools.web.settings import WebSettings
from engine.values import Refusal, id_for
from purser_common.language import phrase

MOST_CHARACTERS = 3_000_000  # in one document
MOST_PASSAGES = 10_000
LONGEST_NAME = 200


@dataclass(frozen=True)
class Upload:
    name: str  # of the document. A second one of the same name is its new version
    file_name: str
    data: bytes = field(repr=False)
    link: str = ""

    @classmethod
    def of_file(cls, name: str, data: bytes) -> Self:
        if len(data) > MAX_SOURCE_BYTES:
            raise Refusal(
                phrase("It is larger than the limit of {limit} MB.", limit=MAX_SOURCE_BYTES >> 20), code="too_large"
            )
        return cls(document_name(name), safe_name(name), data)

    @classmethod
    async def of_link(cls, link: str, settings: WebSettings, share: Share) -> Self:
        """Fetches a link through the address guard. Raises Refusal."""
        async with share.turn("downloads"):
            file_name, data = await patiently(lambda: fetch_source(link, settings, share=share))
        return cls(link_name(link), file_name, data, str(web_address(link).with_fragment(None)))

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.data).hexdigest()


@dataclass(frozen=True)
class Reading:
    passages: Sequence[tuple[str, str, str]]  # the place, the text and the terms of each
    notes: Sequence[str]

    @cached_property
    def characters(self) -> int:
        return sum(len(text) for _, text, _ in self.passages)


def document_name(given: str) -> str:
    """A file's name or path as one line of visible characters. Square brackets are kept for the marks around names."""
    name = unicodedata.normalize("NFC", " ".join(mended(given).split())).translate(str.maketrans("[]\\", "()/"))
    name = "".join(char for char in name if unicodedata.category(char)[0] != "C")
    name = "/".join(part for part in map(str.strip, name.split("/")) if part.strip(".")) or "document"
    return name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 11]}…{id_for(name)}"


def link_name(link: str) -> str:
    """The address without its scheme and its anchor."""
    try:
        address = web_address(link).with_fragment(None).human_repr()
    except Refusal:  # it won't be fetched, and its name is shown with the reason
        address = link.rpartition("@")[2]
    return document_name(re.sub(r"^\w+://", "", address))


async def read_some(uploads: Sequence[Upload], share: Share) -> list[Reading | Refusal]:
    """Reads at least the first upload. Several share a process, since starting one takes longer than most files do."""
    files = [(upload.name, upload.file_name, upload.data) for upload in uploads]
    extract = partial(run_isolated, "engine.library.extraction:extract_some", files, seconds=READ_SECONDS)
    try:
        async with share.turn("readers"):
            found = await patiently(extract)
    except Refusal as refusal:  # one of them ended the process, and halving finds out which
        return await read_some(uploads[: len(uploads) // 2], share) if uploads[1:] else [refusal]
    return [Refusal(one) if isinstance(one, str) else Reading(**one) for one in found]
