"""A model provider on loopback, for the real litellm client: OpenAI chat and audio, Anthropic, and Gemini (text only).

    async with running_provider() as provider:
        config = {"models": {"default": provider.settings()}}
        provider.nodes = 3                                   # the size of the usual plan
        provider.next(verdict(False, "too short"), stage="verify", node="n2")
        provider.next(Failure(429, headers={"Retry-After": "1"}), "then this")
        gate = provider.hold(stage="execute")                # until gate.open()
        provider.script = lambda seen: "hi" if seen.stage == "chat" else None
        await provider.arrival(2, stage="execute")

A request is answered by the first match in the queue, else by `script`, else as is usual for its stage.
"""

import asyncio
import json
import math
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from itertools import count

from aiohttp import web
from aiohttp.test_utils import RawTestServer

API_KEY = "sk-fake-provider-0123456789"
BYTES_A_TOKEN = 4
IMAGE_TOKENS = 1_000


class Gate:
    """Holds answers back until it is opened."""

    def __init__(self):
        self._opened = asyncio.Event()
        self.reached = asyncio.Event()

    def open(self):
        self._opened.set()

    async def wait(self):
        self.reached.set()
        await self._opened.wait()


@dataclass(frozen=True)
class Answer:
    text: str = ""
    calls: tuple = ()  # (name, arguments) pairs; arguments that are a string go as they are
    thinking: str = ""
    finish: str = "stop"  # or "length" or "refused"
    input_tokens: int | None = None  # by default counted from the request, cache reads and writes included
    output_tokens: int | None = None  # by default counted from the answer, up to the request's limit
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    seconds: float | None = 3  # of a transcribed recording
    usage: bool = True  # whether the counts are reported; they are billed either way
    gate: Gate | None = None  # before the first byte
    midway: Gate | None = None  # in a stream, after the first word
    # "hang up" drops the connection, in a stream after the first word. "end" and "error" close a stream there.
    breaks: str | None = None


@dataclass(frozen=True)
class Failure:
    status: int
    message: str = "The provider says no"
    headers: dict = field(default_factory=dict)
    billed: bool = False


def call(tool, /, **arguments):
    return Answer(calls=((tool, arguments),))


def together(*answers):
    """Parallel tool calls: together(call(...), call(...))."""
    return Answer(calls=tuple(one for answer in answers for one in answer.calls))


def node(name, *depends_on, **details):
    usual = {"title": f"Part {name}", "task": f"Do part {name}", "produces": f"The text of part {name}"}
    return {"id": name, **usual, "depends_on": list(depends_on), **details}


def plan(*nodes):
    return call("submit_plan", nodes=list(nodes))


def verdict(passed=True, feedback=""):
    return call("submit_verdict", passed=passed, feedback=feedback)


@dataclass
class Seen:
    route: str  # openai, anthropic, gemini or audio
    headers: dict  # names in lower case
    body: dict
    cost: int = 0  # in micro-dollars
    input_tokens: int = 0
    output_tokens: int = 0
    refusal: str | None = None  # why a real provider would not have taken it
    dropped: asyncio.Event = field(default_factory=asyncio.Event)  # the client hung up first

    @property
    def stage(self):
        return self.headers.get("x-purser-stage")

    @property
    def node(self):
        return self.headers.get("x-purser-node")

    @property
    def run(self):
        return self.headers.get("x-purser-run")

    @property
    def key(self):
        own = self.headers.get("x-api-key") or self.headers.get("x-goog-api-key")
        return own or self.headers.get("authorization", "").removeprefix("Bearer ")

    @property
    def messages(self):
        return self.body.get("messages", [])

    @property
    def tools(self):
        return [tool.get("function", tool)["name"] for tool in self.body.get("tools", ())]

    @property
    def max_tokens(self):
        return self.body.get("max_tokens") or self.body.get("max_completion_tokens")

    @property
    def text(self):
        """All that the model was told."""
        return "\n".join(map(_words, [self.body.get("system"), *self.messages])).strip()

    @property
    def last(self):
        return _words(self.messages[-1])

    @property
    def after_tool(self):
        """Whether it ends with a tool's result."""
        return bool(_result_ids(self.messages[-1]))

    def matches(self, where):
        return all(getattr(self, name) == value for name, value in where.items())


class FakeProvider:
    def __init__(self):
        self.port = 0
        self.nodes = 1
        self.script = lambda seen: None
        self.input_usd_per_mtok, self.output_usd_per_mtok, self.usd_per_minute = 1.0, 4.0, 0.006
        self.requests = []
        self._queue, self._holds = [], []
        self._arrived = asyncio.Condition()
        self._ids = count(1)

    def settings(self, model="openai/fake", **more):
        """A ready `[models.NAME]` table. A name that starts with "anthropic/" or "gemini/" takes that route."""
        base = f"http://127.0.0.1:{self.port}" + ("" if model.startswith("anthropic/") else "/v1")
        prices = {"input_usd_per_mtok": self.input_usd_per_mtok, "output_usd_per_mtok": self.output_usd_per_mtok}
        return {"model": model, "api_base": base, "api_key": API_KEY, **prices, "context_tokens": 200_000, **more}

    def voice_settings(self, **more):
        return self.settings("openai/whisper-1", **{"usd_per_minute": self.usd_per_minute, **more})

    def next(self, *answers, **where):
        """Queues one answer each for the next requests that match, such as stage="verify", node="n1"."""
        self._queue += [(where, answer) for answer in answers]

    def hold(self, **where):
        """Holds back every matching request, already billed, until the returned gate is opened."""
        self._holds.append((where, gate := Gate()))
        return gate

    def seen(self, **where):
        return [request for request in self.requests if request.matches(where)]

    async def arrival(self, number=1, **where):
        """Waits until that many matching requests have come, and returns the last of them."""
        async with asyncio.timeout(60), self._arrived:
            await self._arrived.wait_for(lambda: len(self.seen(**where)) >= number)
        return self.seen(**where)[number - 1]

    @property
    def bill(self):
        """In micro-dollars. Cached tokens cost the same as others."""
        return sum(request.cost for request in self.requests)

    async def handle(self, request):
        route = next((name for end, name in _ROUTES.items() if request.path.endswith(end)), None)
        if route is None:
            return web.json_response({"error": {"message": f"No route {request.path}"}}, status=404)
        body = await request.json() if route != "audio" else await _form(request)
        if route == "gemini":
            body |= _from_gemini(request.path, body)
        seen = Seen(route, {name.lower(): value for name, value in request.headers.items()}, body)
        seen.refusal = None if route == "audio" else _fault(seen)
        answer = Failure(400, seen.refusal) if seen.refusal else self._choose(seen)
        if isinstance(answer, Answer) or answer.billed:
            self._charge(seen, answer if isinstance(answer, Answer) else Answer("lost"))
        async with self._arrived:
            self.requests.append(seen)
            self._arrived.notify_all()
        try:
            for where, gate in self._holds:
                if seen.matches(where):
                    await gate.wait()
            return await self._respond(request, seen, answer)
        except asyncio.CancelledError:
            seen.dropped.set()
            raise

    def _choose(self, seen):
        position = next((n for n, (where, _) in enumerate(self._queue) if seen.matches(where)), None)
        answer = self.script(seen) if position is None else self._queue.pop(position)[1]
        answer = self._usual(seen) if answer is None else answer
        return Answer(answer) if isinstance(answer, str) else answer

    def _usual(self, seen):
        if seen.route == "audio":
            return "Words from the recording"
        match seen.stage:
            case "plan":
                answer = plan(*(node(f"n{n + 1}") for n in range(self.nodes)))
            case "verify" | "check":
                answer = verdict()
            case "execute":
                return f"Output of {seen.node}"
            case "compose":
                return "The composed answer"
            case "condense":
                return "A summary of what came before"
            case _:
                return f"Echo: {seen.last}"
        name, arguments = answer.calls[0]
        may_call = name in seen.tools and seen.body.get("tool_choice") not in ("none", {"type": "none"})
        return answer if may_call else json.dumps(arguments)

    def _charge(self, seen, answer):
        if seen.route == "audio":
            seen.cost = math.ceil((answer.seconds or 1) * self.usd_per_minute * 1_000_000 / 60)
            return
        read = seen.text + json.dumps(seen.body.get("tools", ""))
        images = sum(part.get("type") in ("image", "image_url") for m in seen.messages for part in _parts(m))
        written = answer.thinking + answer.text + "".join(_json(arguments) for _, arguments in answer.calls)
        limit = seen.max_tokens or 100_000
        seen.input_tokens = answer.input_tokens or _tokens(read) + images * IMAGE_TOKENS
        seen.output_tokens = answer.output_tokens or (
            limit if answer.finish == "length" else min(limit, _tokens(written))
        )
        seen.cost = math.ceil(
            seen.input_tokens * self.input_usd_per_mtok + seen.output_tokens * self.output_usd_per_mtok
        )

    async def _respond(self, request, seen, answer):
        if isinstance(answer, Failure):
            body = {"type": "error", "error": {"type": "api_error", "message": answer.message}}
            return web.json_response(body, status=answer.status, headers=answer.headers)
        if answer.gate:
            await answer.gate.wait()
        answer = replace(answer, calls=[(f"call_{next(self._ids)}", *one) for one in answer.calls])
        if not seen.body.get("stream"):
            if answer.breaks:
                request.transport.abort()
            return web.json_response(_WHOLE[seen.route](seen, answer))
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for event in _STREAMED[seen.route](seen, answer):
            if event is not _MIDWAY:
                await response.write(_sse(event))
                continue
            if answer.midway:
                await answer.midway.wait()
            if answer.breaks == "hang up":
                request.transport.close()
            elif answer.breaks == "error":
                await response.write(_sse({"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}))
            if answer.breaks:
                break
        return response


@asynccontextmanager
async def running_provider():
    provider = FakeProvider()
    # The test server cancels a handler whose client has hung up, which is how `dropped` gets set.
    async with RawTestServer(provider.handle, host="127.0.0.1") as server:
        provider.port = server.port
        try:
            yield provider
        finally:
            for connection in server.runner.server.connections:
                if connection.transport:
                    connection.transport.abort()


async def _form(request):
    form = await request.post()
    return {name: value.file.read() if isinstance(value, web.FileField) else value for name, value in form.items()}


def _tokens(text):
    return len(text.encode(errors="replace")) // BYTES_A_TOKEN + 1


def _json(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _words(value):
    if isinstance(value, list):
        return "\n".join(filter(None, map(_words, value)))
    if isinstance(value, dict):
        return _words(value.get("text") or value.get("content"))
    return value or ""


def _parts(message):
    return message["content"] if isinstance(message.get("content"), list) else []


def _call_ids(message):
    blocks = [part for part in _parts(message) if part["type"] == "tool_use"]
    return [one["id"] for one in message.get("tool_calls") or blocks]


def _result_ids(message):
    if message["role"] == "tool":
        return [message.get("tool_call_id")]
    return [part["tool_use_id"] for part in _parts(message) if part["type"] == "tool_result"]


def _fault(seen):
    """What real providers answer with a 400."""
    if not any(message["role"] == "user" for message in seen.messages):
        return "messages must include one from the user"
    if "tool_choice" in seen.body and not seen.tools:
        return "tool_choice is only allowed with tools"
    if len(set(seen.tools)) < len(seen.tools):
        return "tool names must be unique"
    if seen.route == "anthropic" and json.dumps(seen.body).count('"cache_control"') > 4:
        return "at most 4 blocks may have cache_control"
    waiting = []
    for message in seen.messages:
        for result in (results := _result_ids(message)):
            if result not in waiting:
                return f"the result for {result} follows no such call"
            waiting.remove(result)
        if waiting and not (results and message["role"] == "tool"):
            break
        if len(set(calls := _call_ids(message))) < len(calls):
            return "tool call ids must be unique"
        if not (message.get("content") or calls or results):
            return f"a message from the {message['role']} is empty"
        waiting += calls
    return f"the call {waiting[0]} has no result" if waiting else None


def _sse(event):
    name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
    return f"{name}data: {_json(event)}\n\n".encode()


def _pieces(text):
    first, *rest = text.split(" ")
    return [first, _MIDWAY, *(f" {word}" for word in rest)]


def _openai(seen, answer):
    message = {"role": "assistant", "content": answer.text or None}
    if answer.thinking:
        message["reasoning_content"] = answer.thinking
    if answer.calls:
        message["tool_calls"] = [
            {"id": call_id, "type": "function", "function": {"name": name, "arguments": _json(arguments)}}
            for call_id, name, arguments in answer.calls
        ]
    finish = {"stop": "tool_calls" if answer.calls else "stop", "length": "length", "refused": "content_filter"}
    choice = {"index": 0, "message": message, "finish_reason": finish[answer.finish]}
    body = {"id": "chat-1", "object": "chat.completion", "created": 1, "model": seen.body["model"], "choices": [choice]}
    if answer.usage:
        body["usage"] = {
            "prompt_tokens": seen.input_tokens,
            "completion_tokens": seen.output_tokens,
            "total_tokens": seen.input_tokens + seen.output_tokens,
            "prompt_tokens_details": {"cached_tokens": answer.cache_read_tokens},
        }
    return body


def _openai_stream(seen, answer):
    whole = _openai(seen, answer)
    (choice,), usage = whole.pop("choices"), whole.pop("usage", None)
    whole["object"] = "chat.completion.chunk"

    def chunk(finish=None, **delta):
        return {**whole, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    yield chunk(role="assistant", content="")
    if answer.thinking:
        yield chunk(reasoning_content=answer.thinking)
    for piece in _pieces(answer.text):
        yield piece if piece is _MIDWAY else chunk(content=piece)
    for index, one in enumerate(choice["message"].get("tool_calls", ())):
        arguments = one["function"]["arguments"]
        yield chunk(tool_calls=[{**one, "index": index, "function": {**one["function"], "arguments": arguments[:3]}}])
        yield chunk(tool_calls=[{"index": index, "function": {"arguments": arguments[3:]}}])
    yield chunk(choice["finish_reason"])
    if usage and seen.body.get("stream_options", {}).get("include_usage"):
        yield {**whole, "choices": [], "usage": usage}
    yield "[DONE]"


def _anthropic(seen, answer):
    content = [{"type": "thinking", "thinking": answer.thinking, "signature": "signed"}] if answer.thinking else []
    content += [{"type": "text", "text": answer.text}] if answer.text else []
    content += [{"type": "tool_use", "id": call_id, "name": name, "input": a} for call_id, name, a in answer.calls]
    finish = {"stop": "tool_use" if answer.calls else "end_turn", "length": "max_tokens", "refused": "refusal"}
    body = {"id": "msg_1", "type": "message", "role": "assistant", "model": seen.body["model"], "content": content}
    body |= {"stop_reason": finish[answer.finish], "stop_sequence": None, "usage": {}}
    if answer.usage:
        body["usage"] = {
            "input_tokens": seen.input_tokens - answer.cache_read_tokens - answer.cache_write_tokens,
            "cache_read_input_tokens": answer.cache_read_tokens,
            "cache_creation_input_tokens": answer.cache_write_tokens,
            "output_tokens": seen.output_tokens,
        }
    return body


def _anthropic_stream(seen, answer):
    whole = _anthropic(seen, answer)
    # The opening event counts the input and a token or so; only the closing one has the whole output.
    opening = {**whole["usage"], "output_tokens": 1} if answer.usage else {}
    yield {"type": "message_start", "message": {**whole, "content": [], "stop_reason": None, "usage": opening}}
    for index, block in enumerate(whole["content"]):
        match block["type"]:
            case "thinking":
                empty = {"thinking": "", "signature": ""}
                deltas = [{"type": f"{name}_delta", name: block[name]} for name in empty]
            case "text":
                empty = {"text": ""}
                deltas = [p if p is _MIDWAY else {"type": "text_delta", "text": p} for p in _pieces(block["text"])]
            case _:
                empty, arguments = {"input": {}}, _json(block["input"])
                deltas = [{"type": "input_json_delta", "partial_json": p} for p in (arguments[:3], arguments[3:])]
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for delta in deltas:
            yield delta if delta is _MIDWAY else {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    if not answer.text:
        yield _MIDWAY
    closing = {"usage": {"output_tokens": seen.output_tokens}} if answer.usage else {}
    yield {"type": "message_delta", "delta": {"stop_reason": whole["stop_reason"], "stop_sequence": None}, **closing}
    yield {"type": "message_stop"}


def _from_gemini(path, body):
    messages = [{"role": turn["role"], "content": _words(turn["parts"])} for turn in body["contents"]]
    limit = body["generationConfig"]["max_output_tokens"]
    return {"messages": messages, "max_tokens": limit, "stream": "stream" in path}


def _gemini(seen, answer):
    finish = {"stop": "STOP", "length": "MAX_TOKENS", "refused": "SAFETY"}[answer.finish]
    body = {"candidates": [{"content": {"role": "model", "parts": [{"text": answer.text}]}, "finishReason": finish}]}
    counts = {"promptTokenCount": seen.input_tokens, "candidatesTokenCount": seen.output_tokens}
    return {**body, "usageMetadata": {**counts, "totalTokenCount": sum(counts.values())} if answer.usage else {}}


def _gemini_stream(seen, answer):
    first = _pieces(answer.text)[0]
    yield {"candidates": [{"content": {"role": "model", "parts": [{"text": first}]}}]}
    yield _MIDWAY
    yield _gemini(seen, replace(answer, text=answer.text.removeprefix(first)))


def _transcription(seen, answer):
    usage = {"usage": {"type": "duration", "seconds": answer.seconds}} if answer.usage else {}
    return {"text": answer.text, **usage}


_MIDWAY = object()
_ROUTES = {
    "/chat/completions": "openai",
    "/v1/messages": "anthropic",
    "/audio/transcriptions": "audio",
    "enerateContent": "gemini",
}
_WHOLE = {"openai": _openai, "anthropic": _anthropic, "gemini": _gemini, "audio": _transcription}
_STREAMED = {"openai": _openai_stream, "anthropic": _anthropic_stream, "gemini": _gemini_stream}
