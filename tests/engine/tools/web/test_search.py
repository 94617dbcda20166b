import asyncio
import json
import socket
from contextlib import asynccontextmanager
from urllib.parse import parse_qs

import pytest

from engine.tools.base import ToolContext, ToolError
from engine.tools.web.search import Question, SearchOptions, WebSearch
from engine.tools.web.settings import WebSettings

PAID = {"search_key": "hush", "search_usd": "$0.005"}
FOUND = "Tides & moon\nhttps://www.sea.test/tides\nTwice a day"
HITS = [
    {"title": "Tides & moon", "url": "https://www.sea.test/tides", "content": "Twice\na day"},
    {"title": "Elsewhere", "url": "https://land.test/", "content": "Dry"},
]
DUCKDUCKGO = """<html><body><div id="links">
<div class="result web-result result--ad"><a class="result__a" href="https://sea.test/buy">Buy</a></div>
<div class="result web-result"><h2><a class="result__a"
 href="//duckduckgo.com/l/?uddg=https%3A%2F%2Fwww.sea.test%2Ftides&amp;rut=1">Tides &amp; moon</a></h2>
 <a class="result__snippet"><b>Twice</b> a day</a></div>
<div class="result web-result"><a class="result__a" href="https://land.test/">Elsewhere</a></div>
</div></body></html>"""


class Ledger:
    def __init__(self):
        self.charged = []
        self.full = False

    @asynccontextmanager
    async def pay(self, name, micros):
        if self.full:
            raise OverflowError
        self.charged.append(micros)
        yield self

    def waive(self):
        self.charged[-1] = 0


@pytest.fixture
def ledger():
    return Ledger()


@pytest.fixture
def search(site, ledger, tmp_path):
    async def search(provider, *, query="tides", url=None, options=None, **settings):
        settings = WebSettings(search=provider, search_url=url or site.url("/", "127.0.0.1"), **settings)
        options = SearchOptions(
            **({"location": "en_gb", "allowed_domains": ["sea.test"]} if options is None else options)
        )
        return await WebSearch(options, settings).run(Question(query=query), ToolContext(tmp_path, ledger.pay))

    return search


async def test_duckduckgo(site, search, ledger):
    site.serve("/html/", DUCKDUCKGO)
    result = await search("duckduckgo", query="!w tides")
    assert (result.text, result.fetched, ledger.charged) == (FOUND, (), [])
    assert parse_qs(site.requests[0].body.decode()) == {"q": ["w tides site:sea.test"], "kl": ["uk-en"]}


@pytest.mark.parametrize(
    ("page", "error"), [('<form id="challenge-form"></form>', "for a bot"), ("<p>Redesigned</p>", "can't be read")]
)
async def test_duckduckgo_s_refusal_is_not_an_empty_result(site, search, page, error):
    site.serve("/html/", page, status=202)
    with pytest.raises(ToolError, match=error):
        await search("duckduckgo")


async def test_searxng(site, search):
    site.serve("/search", json.dumps({"results": HITS}))
    assert (await search("searxng")).text == FOUND
    assert site.requests[0].query == {"q": "tides site:sea.test", "format": "json", "language": "en-GB"}


async def test_brave(site, search, ledger):
    hit = {"title": "Tides &amp; moon", "url": HITS[0]["url"], "description": "<strong>Twice</strong> a day"}
    site.serve("/res/v1/web/search", json.dumps({"type": "search", "web": {"results": [hit]}}))
    assert (await search("brave", **PAID)).text == FOUND
    assert site.requests[0].query == {"q": "tides site:sea.test", "count": "6", "country": "GB"}
    assert site.requests[0].headers["X-Subscription-Token"] == "hush"
    site.serve("/res/v1/web/search", json.dumps({"type": "search"}))
    assert (await search("brave", **PAID)).text == "No results."
    assert ledger.charged == [5000, 5000]


async def test_tavily(site, search):
    site.serve("/search", json.dumps({"results": HITS}))
    assert (await search("tavily", **PAID)).text == FOUND
    assert site.requests[0].headers["Authorization"] == "Bearer hush"
    assert json.loads(site.requests[0].body) == {
        "query": "tides",
        "max_results": 6,
        "search_depth": "basic",
        "include_domains": ["sea.test"],
        "country": "united kingdom",
    }


async def test_context_size_bounds_the_result(site, search):
    hits = [{"title": "t", "url": f"https://sea.test/{number}", "content": "x" * 9000} for number in range(30)]
    site.serve("/search", json.dumps({"results": hits}))
    text = (await search("searxng", options={"context_size": "low"})).text
    assert (text.count("https://"), text.count("x")) == (3, 3 * 199)


@pytest.mark.parametrize(
    ("status", "charge"), [(401, 0), (429, 0), (432, 0), (503, 0), (408, 5000), (500, 5000), (307, 5000), (200, 5000)]
)
async def test_a_failure_is_free_only_when_it_certainly_was_not_billed(site, search, ledger, status, charge):
    site.serve("/search", "bad key hush", status=status, Location="/elsewhere")
    with pytest.raises(ToolError) as raised:
        await search("tavily", **PAID)
    assert (ledger.charged, len(site.requests)) == ([charge], 1)
    assert "hush" not in str(raised.value)


async def test_no_connection_is_free(search, ledger):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        with pytest.raises(ToolError, match="Can't connect"):
            await search("brave", url=f"http://127.0.0.1:{not_listening.getsockname()[1]}", **PAID)
    assert ledger.charged == [0]


async def test_a_dropped_connection_is_charged_and_not_repeated(site, search, ledger):
    async def drop(request):
        request.transport.abort()
        await asyncio.Event().wait()

    site.handlers["/res/v1/web/search"] = drop
    with pytest.raises(ToolError, match="complete answer"):
        await search("brave", **PAID)
    assert (ledger.charged, len(site.requests)) == ([5000], 1)


async def test_nothing_is_sent_without_a_reservation(site, search, ledger):
    ledger.full = True
    with pytest.raises(OverflowError):
        await search("brave", **PAID)
    assert not site.requests
