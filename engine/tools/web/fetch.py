"""Reads a web address as text, for a model or as a run's source."""

import mimetypes
import re
from collections import OrderedDict
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from pydantic import BaseModel, Field

from engine.capacity import UNLIMITED, Share
from engine.faults import patiently
from engine.files.sources.intake import MAX_SOURCE_BYTES, add_source, safe_name
from engine.files.sources.isolation import run_isolated
from engine.files.sources.pages import HTML_START
from engine.schema.source import Source
from engine.tools.base import Result, Tool, ToolContext, ToolError
from engine.tools.web.guard import Guard, Resolver, system_resolver, web_address
from engine.tools.web.paging import page_of
from engine.tools.web.settings import ContextSize, Domain, WebSettings
from engine.values import Refusal, Settings
from purser_common.language import phrase

if TYPE_CHECKING:
    from engine.tools.web.download import Download

_EXTRACT_SECONDS = 45
_MAX_TEXT_CHARS = 2_000_000
_REMEMBERED = 8


class FetchOptions(Settings):
    context_size: ContextSize = "medium"
    allowed_domains: tuple[Domain, ...] = ()
    links: bool = True  # keeps a page's links, which cost tokens
    seconds: float = Field(default=30, gt=0, le=300)  # for the download


class Address(BaseModel):
    url: str = Field(max_length=4000)
    page: int = Field(default=1, ge=1)


class WebFetch(Tool[Address]):
    name = "web_fetch"
    description = "Reads a web page, PDF or other document as text. A long one comes in numbered pages."
    arguments = Address
    read_only = True
    needs = "downloads"
    Options = FetchOptions

    def __init__(self, options: FetchOptions, settings: WebSettings, resolver: Resolver = system_resolver) -> None:
        self.options = options
        self.deadline = options.seconds + _EXTRACT_SECONDS + 30
        self._guard = Guard(settings.allow_private, options.allowed_domains, resolver)
        # Later pages come from the same copy as the first, so that they fit together.
        self._recent: OrderedDict[tuple[Path, str], tuple[str, str]] = OrderedDict()

    async def run(self, arguments: Address, context: ToolContext) -> Result:
        url = context.allowed_address(arguments.url)
        return await self.fetch(url, arguments.page, context.workspace, context.share)

    async def fetch(self, url: str, page: int, workspace: Path, share: Share) -> Result:
        key = (workspace, url)
        try:
            asked = str(web_address(url))
            final, text = (page > 1 and self._recent.get(key)) or await self._read(asked, share)
        except Refusal as refusal:
            raise ToolError(f"Can't fetch that. {refusal}") from None
        self._recent[key] = final, text
        self._recent.move_to_end(key)
        if len(self._recent) > _REMEMBERED:
            self._recent.popitem(last=False)
        shown = page_of(text, page, self.options.context_size)
        return Result(f"{final}\n\n{shown}", fetched=tuple(dict.fromkeys((url.strip(), asked, final))))

    async def _read(self, url: str, share: Share) -> tuple[str, str]:
        from engine.tools.web.download import download

        got = await download(url, self._guard, max_bytes=MAX_SOURCE_BYTES, seconds=self.options.seconds)
        async with share.turn("readers"):
            if _is_page(got):
                text = await _markdown(got, links=self.options.links)
            else:
                text = await _file_text(got)
        if len(text) > _MAX_TEXT_CHARS:
            text = f"{text[:_MAX_TEXT_CHARS]}\n[The rest is too long to read.]"
        return got.url, text


async def add_link(workspace: Path, url: str, settings: WebSettings, share: Share) -> Source:
    """Fetches a link into the workspace as a source. Its turn lasts for as long as the download is in memory."""
    async with share.turn("downloads"):
        name, data = await patiently(lambda: fetch_source(url, settings, share=share))
        return await add_source(workspace, name, data, share)


async def comparable_text(url: str, settings: WebSettings, share: Share) -> str:
    """A page's or a document's text, in a form that changes only when what a reader sees does. Raises Refusal."""
    from engine.tools.web.download import download

    async with share.turn("downloads"):
        guard = Guard(settings.allow_private, (), system_resolver)
        got = await download(url, guard, max_bytes=MAX_SOURCE_BYTES, seconds=60)
        async with share.turn("readers"):
            if not _is_page(got):
                return await _file_text(got)
            function = "engine.files.sources.pages:page_lines"
            return str(await run_isolated(function, got.data, got.charset, seconds=_EXTRACT_SECONDS))


async def fetch_source(
    url: str, settings: WebSettings, resolver: Resolver = system_resolver, share: Share = UNLIMITED
) -> tuple[str, bytes]:
    """A name and bytes for `add_source`. A page becomes Markdown, and any other file stays as it is."""
    from engine.tools.web.download import download

    try:
        guard = Guard(settings.allow_private, (), resolver)
        got = await download(url, guard, max_bytes=MAX_SOURCE_BYTES, seconds=60)
        name = got.name or web_address(got.url).host or ""
        if _is_page(got):
            async with share.turn("readers"):
                text = await _markdown(got, links=True)
            return safe_name(re.sub(r"\.(html?|php|aspx?)$", "", name) + ".md"), f"{got.url}\n\n{text}\n".encode()
    except Refusal as refusal:
        raise Refusal(phrase("Can't fetch the link. {why}", why=refusal)) from None
    # A type that says little doesn't overrule the name: servers send CSV files as plain text or as bytes.
    vague = got.media_type in ("text/plain", "application/octet-stream", "application/vnd.ms-excel")
    if not (vague and PurePosixPath(got.name).suffix) and mimetypes.guess_type(name)[0] != got.media_type:
        name += (mimetypes.guess_extension(got.media_type) or "").removesuffix(".bin")
    return safe_name(name), got.data


def _is_page(got: "Download") -> bool:
    if got.media_type in ("text/html", "application/xhtml+xml"):
        return not got.data.startswith((b"%PDF-", b"PK\x03\x04"))
    return got.media_type == "application/octet-stream" and bool(HTML_START.match(got.data))


async def _file_text(got: "Download") -> str:
    function = "engine.tools.web.readable:file_text"
    return str(await run_isolated(function, got.name, got.data, got.charset, seconds=_EXTRACT_SECONDS))


async def _markdown(got: "Download", *, links: bool) -> str:
    function = "engine.files.sources.pages:page_markdown"
    return str(await run_isolated(function, got.data, got.charset, got.url, links, seconds=_EXTRACT_SECONDS))
