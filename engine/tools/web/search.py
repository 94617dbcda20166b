"""Searches the web through the service that the config names, paying through the ledger."""

import math
from collections.abc import Callable
from decimal import Decimal

from pydantic import BaseModel, Field

from engine.faults import local_fault
from engine.money import DOLLAR
from engine.schema.provenance import Provenance
from engine.tools.base import Result, Tool, ToolContext, ToolError
from engine.tools.web.guard import in_domains, web_address
from engine.tools.web.providers import PROVIDERS, Hit, Search
from engine.tools.web.settings import ContextSize, Domain, Location, WebSettings
from engine.values import Refusal, Settings
from purser_common.outbound.errors import ProxyOrTlsError

_SIZES = {"low": (3, 200), "medium": (6, 350), "high": (10, 800)}  # results, and characters of each snippet
_MAX_ANSWER_BYTES = 2 * 2**20


class SearchOptions(Settings):
    context_size: ContextSize = "medium"
    location: Location | None = None
    allowed_domains: tuple[Domain, ...] = Field(default=(), max_length=300)
    seconds: float = Field(default=20, gt=0, le=120)


class Question(BaseModel):
    query: str = Field(max_length=400)


class WebSearch(Tool[Question]):
    name = "web_search"
    description = "Searches the web. Gives titles, addresses and snippets; fetch a page before citing it."
    arguments = Question
    read_only = True
    needs = "web_searches"
    Options = SearchOptions

    def __init__(self, options: SearchOptions, settings: WebSettings) -> None:
        self.options = options
        self.settings = settings
        self.deadline = options.seconds + 60  # it may wait for the ledger
        self._provider = PROVIDERS[settings.search]

    async def run(self, arguments: Question, context: ToolContext) -> Result:
        if not arguments.query.strip():
            raise ToolError("The query is empty.")
        count, snippet_chars = _SIZES[self.options.context_size]
        language, _, country = (self.options.location or "").partition("-")
        key = self.settings.search_key.get_secret_value() if self.settings.search_key else ""
        search = Search(" ".join(arguments.query.split()), count, self.options.allowed_domains, language, country, key)
        if price := math.ceil(Decimal(str(self.settings.search_usd or 0)) * DOLLAR):
            async with context.pay(f"{self.settings.search} search", price) as fee:
                body = await self._ask(search, not_billed=fee.waive)
        else:
            body = await self._ask(search, not_billed=lambda: None)
        try:
            hits = {hit.url: hit for hit in self._provider.hits(body) if self._allows(hit.url)}
            entries = [_entry(hit, snippet_chars) for hit in list(hits.values())[:count]]
        except (ValueError, LookupError, TypeError, AttributeError):
            raise ToolError(f"{self._provider.title} sent an answer that can't be read.") from None
        return Result("\n\n".join(entries) or "No results.", provenance=Provenance(kind="preview"))

    async def _ask(self, search: Search, not_billed: Callable[[], None]) -> bytes:
        """One request, with no retry. It follows no redirect, which could carry the key elsewhere."""
        import aiohttp

        from engine.tools.web.download import USER_AGENT, read_body
        from purser_common.outbound.sessions import open_session

        async def once(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
            try:
                return await send(request)
            except aiohttp.ClientConnectorError:
                raise
            except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError):
                raise aiohttp.ClientError from None  # otherwise aiohttp repeats a GET, which is then billed twice

        provider = self._provider
        base = (self.settings.search_url or provider.base_url).rstrip("/").removesuffix(provider.path.rstrip("/"))
        timeout = aiohttp.ClientTimeout(total=self.options.seconds, connect=self.options.seconds / 2)
        try:
            async with (
                open_session(headers={"User-Agent": USER_AGENT}, timeout=timeout, middlewares=[once]) as session,
                session.request(
                    provider.method, base + provider.path, allow_redirects=False, **provider.request(search)
                ) as response,
            ):
                status = response.status
                if status < 300:
                    return await read_body(response, _MAX_ANSWER_BYTES)
        except ProxyOrTlsError as error:
            not_billed()
            raise ToolError(f"Can't connect to {provider.title}: {error}.") from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            not_billed()
            if local_fault(error):
                raise  # this machine has no socket to spare, for which the service is not to blame
            raise ToolError(f"Can't connect to {provider.title}.") from None
        except (aiohttp.ClientError, TimeoutError, Refusal):
            raise ToolError(f"{provider.title} did not give a complete answer.") from None
        if (400 <= status < 500 and status != 408) or status == 503:
            not_billed()
        raise ToolError(f"{provider.title} answered with HTTP status {status}. {self._advice(status)}".strip())

    def _advice(self, status: int) -> str:
        if status == 403 and self.settings.search == "searxng":
            return "An admin must add json to search.formats in its settings."
        if status in (401, 403) and self.settings.search_key:
            return "An admin must check search_key under [internet]."
        return "Its rate limit or quota is used up." if status in (402, 429, 432, 433) else ""

    def _allows(self, url: str) -> bool:
        try:
            host = web_address(url).raw_host or ""
        except Refusal:
            return False
        return len(url) <= 1000 and in_domains(host, self.options.allowed_domains)


def _entry(hit: Hit, snippet_chars: int) -> str:
    title = _line(hit.title, 150) + (f" ({hit.date[:10]})" if hit.date else "")
    return "\n".join(filter(None, (title, _line(hit.url, 1000), _line(hit.snippet, snippet_chars))))


def _line(text: str, limit: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= limit else f"{text[: limit - 1]}…"
