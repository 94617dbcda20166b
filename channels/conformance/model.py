"""A scripted model behind OpenAI's chat completions, on loopback."""

import asyncio
import json
import re
import secrets
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web

Json = dict[str, Any]

_MARK = re.compile(r"mark[a-p]{8}")


def new_mark() -> str:
    """Returns a word by which the model knows a message. It is all letters, so no markup can change it."""
    return "mark" + "".join(secrets.choice("abcdefghijklmnop") for _ in range(8))


def reply_to(mark: str) -> str:
    return f"Heard {mark}"


def result_of(mark: str) -> str:
    return f"Result of {mark}"


def call(tool: str, **arguments: Any) -> Json:
    """Returns a message that calls one tool."""
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return {"content": None, "tool_calls": [{"id": f"call_{new_mark()}", "type": "function", "function": function}]}


@dataclass
class Model:
    """Answers each mark in a chat with `reply_to` and in a run with `result_of`, and passes every verdict."""

    url: str = ""
    script: dict[str, list[Json | str]] = field(default_factory=dict)  # by mark, answers to give first
    held: dict[str, asyncio.Event] = field(default_factory=dict)  # by mark; its answers wait for the event
    asked: Counter[str] = field(default_factory=Counter)  # by mark, the calls that had it in their newest input
    prompts: list[str] = field(default_factory=list)

    def settings(self) -> Json:
        prices = {"input_usd_per_mtok": 1.0, "output_usd_per_mtok": 1.0}
        return {
            "model": "openai/scripted",
            "api_base": self.url,
            "api_key": "unused",
            "context_tokens": 200_000,
        } | prices

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        application = web.Application(client_max_size=16 << 20)
        application.router.add_post("/v1/chat/completions", self._complete)
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1, handler_cancellation=True)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            self.url = f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
            yield
        finally:
            await runner.cleanup()

    async def _complete(self, request: web.Request) -> web.Response:
        body = await request.json()
        self.prompts.append(json.dumps(body["messages"], ensure_ascii=False))
        answer = await self._answer(request.headers.get("X-Purser-Stage", ""), body["messages"])
        message: Json = {"role": "assistant"} | ({"content": answer} if isinstance(answer, str) else answer)
        choice = {"index": 0, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
        usage = {"prompt_tokens": 10, "completion_tokens": 10, "total_tokens": 20}
        reply = {"id": "scripted", "created": 0, "model": "scripted", "usage": usage}
        if not body.get("stream"):
            return web.json_response(reply | {"object": "chat.completion", "choices": [choice | {"message": message}]})
        for index, one in enumerate(message.get("tool_calls", ())):
            one["index"] = index
        chunk = reply | {"object": "chat.completion.chunk", "choices": [choice | {"delta": message}]}
        return web.Response(text=f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n", content_type="text/event-stream")

    async def _answer(self, stage: str, messages: list[Json]) -> Json | str:
        if stage in ("verify", "check"):
            return call("submit_verdict", passed=True, feedback="")
        if stage not in ("chat", "execute"):
            return "Nothing to add."
        marks = _MARK.findall(json.dumps(_since_the_last_reply(messages)))
        self.asked.update(marks if stage == "chat" else set(marks))  # a run's prompt repeats its objective
        for mark in marks:
            if mark in self.held:
                await self.held[mark].wait()
            if self.script.get(mark):
                return self.script[mark].pop(0)
        answers = map(reply_to, marks) if stage == "chat" else map(result_of, dict.fromkeys(marks))
        return "\n\n".join(answers) or "I see."


def _since_the_last_reply(messages: list[Json]) -> list[Json]:
    """Returns what people have said that the model has not answered in words yet."""
    replies = [at for at, one in enumerate(messages) if one["role"] == "assistant" and not one.get("tool_calls")]
    return [one for one in messages[replies[-1] if replies else 0 :] if one["role"] == "user"]
