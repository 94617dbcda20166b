"""The addresses that the chat agent may fetch.

The agent holds private memory, and a page could talk it into writing some of that into an address. So it fetches only
addresses that came from outside: from a person, a search or a fetched page.
"""

import json
import re
from collections.abc import Container, Iterable
from pathlib import PurePosixPath

from engine.events import Observed
from engine.files.paths import SOURCES
from engine.links import links, readings, same_page
from engine.schema.messages import ToolCall
from engine.tools.base import ToolError

MOST_KNOWN = 5000
CHECKPOINTED = 200
# As in "look at example.org/prices". A file's name fits too, and is harmless: the person wrote it.
_WITHOUT_SCHEME = re.compile(r"(?<![\w@/.:-])(?:[\w-]{1,63}\.){1,8}[^\W\d_]{2,63}(?::\d{1,5})?(?:/[^\s<>\"]*)?")
_CHINESE = re.compile("[\u3400-\u9fff]+")  # No space parts an address from the words around it.


class KnownLinks:
    def __init__(self, addresses: Iterable[str] = (), written: Iterable[str] = ()) -> None:
        self._by_page: dict[tuple[str, str], str] = {}
        self._written: dict[tuple[str, str], str] = {}  # by a model, in messages that someone may quote back
        _remember(self._by_page, addresses)
        _remember(self._written, written)

    @property
    def newest(self) -> tuple[str, ...]:
        return tuple(self._by_page.values())[-CHECKPOINTED:]

    @property
    def newest_written(self) -> tuple[str, ...]:
        return tuple(self._written.values())[-CHECKPOINTED:]

    def note_written(self, text: str) -> None:
        _remember(self._written, _however_written(text))

    def add_from_person(self, text: str) -> None:
        _remember(self._by_page, _however_written(text))

    def add_from(self, text: str) -> None:
        _remember(self._by_page, readings(text))

    def add_from_quotation(self, text: str) -> None:
        """For text that may hold Purser's own messages, such as one that a person replies to."""
        _remember(self._by_page, (link for link in readings(text) if not _begins_like(link, self._written)))

    def add_from_result(self, call: ToolCall, result: Observed) -> None:
        if result.status != "ok":
            return
        _remember(self._by_page, result.fetched)
        if call.name == "web_search":  # a service may repeat the query in its results
            query = str(json.loads(call.arguments).get("query"))
            echoes = {same_page(link): link for link in _however_written(query)}
            _remember(self._by_page, (link for link in readings(result.text) if not _begins_like(link, echoes)))
        elif call.name == "web_fetch":
            self.add_from(result.text)
        elif call.name == "read_channel" or _reads_a_source(call):
            self.add_from_quotation(result.text)

    def knows(self, address: str) -> bool:
        return same_page(address) in self._by_page

    def allowed(self, address: str) -> str:
        """Returns the address as it was given, since even the model's own spelling of it could carry a message."""
        address = address.strip()
        if known := self._by_page.get(same_page(address if "://" in address else f"https://{address}")):
            return known
        raise ToolError(
            "Not fetched: you may fetch only an address that a person, a search or a fetched page gave you, "
            "exactly as given. Search for the page, or ask the person for its link."
        )


def _remember(by_page: dict[tuple[str, str], str], addresses: Iterable[str]) -> None:
    for address in addresses:
        by_page.pop(page := same_page(address), None)
        by_page[page] = address
        if len(by_page) > MOST_KNOWN:
            del by_page[next(iter(by_page))]


def _however_written(text: str) -> list[str]:
    bare = [found for spelling in (text, _CHINESE.sub(" ", text)) for found in _WITHOUT_SCHEME.findall(spelling)]
    return [*readings(" ".join(f"https://{found}" for found in bare)), *readings(text)]


def _begins_like(address: str, others: Container[tuple[str, str]]) -> bool:
    """Whether an address is one of the others, perhaps with the punctuation that followed it."""
    return any(same_page(one) in others for one in (address, *links(address)))


def _reads_a_source(call: ToolCall) -> bool:
    """Whether the call shows a file that a person sent. No tool can write into that folder."""
    if call.name != "read_file":
        return False
    parts = PurePosixPath(json.loads(call.arguments)["path"]).parts
    return parts[:1] == (SOURCES,) and ".." not in parts
