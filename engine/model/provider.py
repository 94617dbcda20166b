"""The only module that reaches litellm. Importing it takes seconds, so `load` is called only where models are used."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from engine.blueprints.settings import Stage
from engine.model.catalog import Model
from engine.model.failures import explain
from engine.model.messages import Message, ModelError, Recording, Reply, Request, ToolCall, Transcript, Usage
from engine.values import new_id

# litellm reads these on import. Without them it downloads prices and headers, and loads any .env file that it finds.
_STAY_LOCAL = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_MODE": "PRODUCTION",
}
_CACHE_MARK = {"cache_control": {"type": "ephemeral"}}
_ECHOED_FIELDS = ("thinking_blocks", "reasoning_content", "reasoning_items")


class LiteLlm:
    def __init__(self) -> None:
        self._library: Any = None

    def load(self) -> Any:
        if self._library is None:
            os.environ.update(_STAY_LOCAL)
            import litellm

            litellm.suppress_debug_info = True
            litellm.disable_hf_tokenizer_download = True
            self._library = litellm
        return self._library

    async def close(self) -> None:
        if self._library:
            await self._library.close_litellm_async_clients()

    async def complete(self, request: Request) -> Reply:
        litellm = self.load()
        with _explained(request.model):
            async with asyncio.timeout(request.model.settings.timeout_seconds):
                if request.on_text:
                    return await self._streamed(request)
                response = await litellm.acompletion(**_arguments(request))
                return _reply(response, getattr(response, "usage", None))

    async def transcribe(self, recording: Recording) -> Transcript:
        litellm = self.load()
        with _explained(recording.model):
            async with asyncio.timeout(recording.model.settings.timeout_seconds):
                arguments = _connection(recording.model, None, recording.headers)
                response = await litellm.atranscription(file=(recording.name, recording.data), **arguments)
        seconds = getattr(getattr(response, "usage", None), "seconds", None) or getattr(response, "duration", None)
        return Transcript(response.text or "", seconds)

    def objections(self, model: Model, stage: Stage) -> dict[str, str]:
        asked = {
            name: value for name in ("temperature", "reasoning_effort") if (value := getattr(stage, name)) is not None
        }
        if not asked or not model.entry:
            return {}  # nothing is known against a model that the table lacks
        litellm = self.load()
        name, provider, *_ = litellm.get_llm_provider(model.settings.model, api_base=model.settings.api_base)
        found = {}
        for key in reversed(asked):
            # A temperature can be fine alone and refused beside reasoning, or the other way round.
            tried = {k: v for k, v in asked.items() if k == key or (k == "reasoning_effort" and k not in found)}
            try:
                sent = litellm.get_optional_params(
                    name, custom_llm_provider=provider, max_tokens=stage.max_tokens, **tried
                )
            except Exception:
                found[key] = f"{model.settings.model} doesn't support {key} = {asked[key]!r}"
                continue
            thinking = (sent.get("thinking") or {}).get("budget_tokens", 0)
            if key == "reasoning_effort" and thinking >= stage.max_tokens:
                found[key] = f"this effort may think for {thinking:,} tokens, so max_tokens must be higher than that"
            elif key == "temperature" and thinking and asked[key] != 1:
                found[key] = f"{model.settings.model} takes no temperature while it reasons"
        return found

    async def _streamed(self, request: Request) -> Reply:
        assert request.on_text
        litellm = self.load()
        stream = await litellm.acompletion(**_arguments(request), stream=True, stream_options={"include_usage": True})
        chunks, text = [], ""
        try:
            async for chunk in stream:
                chunks.append(chunk)
                if chunk.choices and chunk.choices[0].delta.content:
                    text += chunk.choices[0].delta.content
                    request.on_text(text)
        finally:
            await stream.aclose()
        if not (stream.received_finish_reason or stream.intermittent_finish_reason):
            raise ModelError("The model's reply broke off.", kind="passing", maybe_billed=True)
        # The last chunk's usage is litellm's own guess where the provider sent none, so it is not used.
        return _reply(litellm.stream_chunk_builder(chunks), stream.final_usage())


@contextmanager
def _explained(model: Model) -> Iterator[None]:
    try:
        yield
    except ModelError:
        raise
    except Exception as error:
        raise explain(error, model) from None


def _connection(model: Model, api_key: str | None, headers: dict[str, str]) -> dict[str, Any]:
    settings = model.settings
    api_key = api_key or (settings.api_key.get_secret_value() if settings.api_key else None)
    if not api_key and settings.api_base and settings.model.startswith("openai/"):
        api_key = "none"  # the client insists on a key, and the one for OpenAI itself must not go to another host
    given = {"api_key": api_key, "api_base": settings.api_base, "api_version": settings.api_version}
    return {
        "model": settings.model,
        "timeout": settings.timeout_seconds,
        "max_retries": 0,  # a retry is another paid call, and needs a reservation of its own
        "num_retries": 0,
        "extra_headers": dict(headers),
        **{name: value for name, value in given.items() if value},
    }


def _arguments(request: Request) -> dict[str, Any]:
    marked = request.prompt_cache and request.model.marks_cache
    arguments = _connection(request.model, request.api_key, request.headers)
    # litellm edits the messages that it is given, and the thread keeps these for its next step.
    arguments["messages"] = [_copied(message) for message in request.messages]
    arguments["max_tokens"] = request.max_tokens
    if marked:
        for message in (arguments["messages"][0], arguments["messages"][-1]):
            last_part = message["content"][-1] if isinstance(message["content"], list) else message
            last_part.update(_CACHE_MARK)
    if request.tools:
        arguments["tools"] = _copied(request.tools)
        if request.tool_choice != "auto":
            arguments["tool_choice"] = request.tool_choice
    if request.schema:
        arguments["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": "result", "schema": _copied(request.schema)},
        }
    if request.temperature is not None:
        arguments["temperature"] = request.temperature
    if request.reasoning_effort:
        arguments["reasoning_effort"] = request.reasoning_effort
        if not request.model.entry:
            arguments["allowed_openai_params"] = ["reasoning_effort"]
    return arguments


def _copied(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copied(item) for key, item in value.items()}
    return [_copied(item) for item in value] if isinstance(value, list) else value


def _reply(response: Any, usage: Any) -> Reply:
    choice = response.choices[0]
    message: Message = choice.message.model_dump(warnings=False)
    calls: dict[str, ToolCall] = {}
    for call in message.get("tool_calls") or ():
        # Some local servers give every call the same id, or none.
        call_id = call["id"] if call.get("id") and call["id"] not in calls else f"call_{new_id()}"
        extra = {"provider_specific_fields": fields} if (fields := call.get("provider_specific_fields")) else {}
        function = call["function"]
        arguments = _storable(function.get("arguments") or "{}")
        calls[call_id] = ToolCall(id=call_id, name=function.get("name") or "", arguments=arguments, opaque=extra)
    text = _storable(message.get("content") or "")
    return Reply(
        text=text,
        calls=tuple(calls.values()),
        finish="length"
        if choice.finish_reason == "length"
        else "refused"
        if choice.finish_reason == "content_filter"
        else "stop",
        usage=_usage(usage, wrote=bool(text or calls)),
        # Reasoning goes back only with tool calls, where some providers insist on it.
        opaque={name: message[name] for name in _ECHOED_FIELDS if calls and message.get(name)},
    )


def _storable(text: str) -> str:
    """JSON can carry half of a surrogate pair, which UTF-8 can't."""
    return text.encode(errors="replace").decode()


def _usage(usage: Any, *, wrote: bool) -> Usage | None:
    # litellm turns missing counts into zeros.
    if usage is None or (usage.prompt_tokens or 0) <= 0 or (usage.completion_tokens or 0) < wrote:
        return None
    return Usage(
        input_tokens=usage.prompt_tokens,
        output_tokens=usage.completion_tokens or 0,
        cache_read_tokens=getattr(usage.prompt_tokens_details, "cached_tokens", 0) or 0,
        cache_write_tokens=getattr(usage.prompt_tokens_details, "cache_creation_tokens", 0) or 0,
        reasoning_tokens=getattr(usage.completion_tokens_details, "reasoning_tokens", 0) or 0,
    )
