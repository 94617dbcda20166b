"""The Memory Gateway's client. Nothing that the gateway does can fail a turn.

Its paths and their order are given, but its bodies are not published. What we assume of them is all in this module.
"""

import asyncio
import json
from collections.abc import Callable
from typing import Any

import structlog

from engine.memory.settings import GatewaySettings
from engine.values import Refusal

log = structlog.get_logger()

LARGEST_RESPONSE = 1 << 20
LONGEST_QUERY = 2000
LONGEST_RECALL = 6000  # characters, of all results together
CLOSING_SECONDS = 3


class MemoryGateway:
    def __init__(self, settings: GatewaySettings, mask: Callable[[str], str]) -> None:
        self._settings, self._mask = settings, mask
        self._storing: set[asyncio.Task[None]] = set()

    async def search(self, conversation_id: str, query: str) -> tuple[str, ...]:
        """What it recalls, best first. A failure recalls nothing."""
        try:
            texts = await self._search(conversation_id, query)
        except Refusal as failure:
            log.warning(str(failure))
            return ()
        recalled, room = [], LONGEST_RECALL
        for text in texts[: self._settings.top_k]:
            if room > 0:
                recalled.append(self._mask(text)[:room])
                room -= len(recalled[-1])
        return tuple(recalled)

    async def check(self) -> str:
        """Raises Refusal unless a search works."""
        await self._search("terminal:doctor", "Purser")
        return "The Memory Gateway answers a search."

    def store(self, conversation_id: str, asked: str, answered: str) -> None:
        """Returns at once. Nothing is tried twice, since the gateway could then hold it twice."""
        said = {"user": asked, "assistant": answered}
        messages = [{"role": role, "content": self._mask(text)} for role, text in said.items() if text]
        task = asyncio.create_task(self._add_and_flush(conversation_id, messages))
        self._storing.add(task)
        task.add_done_callback(self._storing.discard)

    async def close(self) -> None:
        if self._storing:
            _, late = await asyncio.wait(self._storing, timeout=CLOSING_SECONDS)
            for task in late:
                task.cancel()
            await asyncio.gather(*late, return_exceptions=True)

    async def _search(self, conversation_id: str, query: str) -> list[str]:
        fields = {"scope": self._settings.scope, "top_k": self._settings.top_k}
        body = await self._post("search", conversation_id, query=self._mask(query)[:LONGEST_QUERY], **fields)
        try:
            return _texts(body)
        except (ValueError, RecursionError):
            raise _failure("search", "its answer is not a list of results") from None

    async def _add_and_flush(self, conversation_id: str, messages: list[dict[str, str]]) -> None:
        try:
            await self._post("add", conversation_id, messages=messages)
            await self._post("flush", conversation_id)
        except Refusal as failure:
            log.warning(str(failure))

    async def _post(self, verb: str, conversation_id: str, **fields: Any) -> bytes:
        """Raises Refusal. That quotes neither the response nor the error, since either may repeat the key."""
        import aiohttp

        settings = self._settings
        request = {
            "user_id": settings.user_id,
            "user_key": settings.user_key.get_secret_value(),
            "app_id": settings.app_id,
            "project_id": settings.project_id,
            "conversation_id": conversation_id,
            **fields,
        }
        try:
            async with (
                asyncio.timeout(settings.timeout_seconds),
                aiohttp.ClientSession() as session,
                # A redirect would take the key to an address that nobody chose.
                session.post(f"{settings.base_url}/memories/{verb}", json=request, allow_redirects=False) as response,
            ):
                if not 200 <= response.status < 300:
                    raise _failure(verb, f"HTTP status {response.status}")
                body = bytearray()
                async for chunk in response.content.iter_any():
                    body += chunk
                    if len(body) > LARGEST_RESPONSE:
                        raise _failure(verb, "its answer is too large")
                return bytes(body)
        except TimeoutError:
            raise _failure(verb, f"no answer within {settings.timeout_seconds:g} s") from None
        except Refusal:
            raise
        except Exception as error:
            raise _failure(verb, type(error).__name__) from None


def _texts(body: bytes) -> list[str]:
    match json.loads(body):
        case {"results": list(results)}:
            found = [result.get("text") for result in results if isinstance(result, dict)]
            texts = [text.strip() for text in found if isinstance(text, str)]
            # JSON can spell half a surrogate pair, which could not be stored.
            return [text.encode(errors="replace").decode() for text in texts if text]
    raise ValueError


def _failure(verb: str, why: str) -> Refusal:
    return Refusal(f"The Memory Gateway's {verb} failed: {why}.")
