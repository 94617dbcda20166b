"""The only module that reaches litellm. Importing it takes seconds, so `load` is called only where models are used."""

import asyncio
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from engine.model import isolation, unlogged
from engine.model.attempt import Attempt
from engine.model.catalog import Model
from engine.model.connection import connection_arguments
from engine.model.conversion import arguments_of, clean_copy, first_choice, reply_of
from engine.model.embeddings import Embeddings, Texts, embeddings_of
from engine.model.failures import as_model_errors, not_streamed_failure, reported_failure
from engine.model.messages import ModelError, Recording, Request, Transcript
from engine.model.raw_response import intercept_responses
from engine.model.reasoning import separate
from engine.model.streaming import CallNumbers, PartialText, is_commentary, silence_timeout
from engine.model.transport import Connections, use_own_transport
from engine.schema.blueprint import Stage
from engine.schema.messages import Message, Reply
from purser_common.language import phrase

CHUNKS_A_TURN = 10

_one_load_at_a_time = threading.Lock()


@cache
def _bundled_tokenizer(name: str) -> Any:
    """Loads one of the vocabularies that ship with litellm, as some routes do at their first call.

    litellm's own loader leaves TIKTOKEN_CACHE_DIR pointing at them, even where the host had set that variable.
    """
    with isolation.restoring("TIKTOKEN_CACHE_DIR"):
        import tiktoken
        from litellm.litellm_core_utils.default_encoding import cache_dir

        os.environ["TIKTOKEN_CACHE_DIR"] = cache_dir  # or tiktoken would download the vocabulary
        return tiktoken.get_encoding(name)


def _import_litellm() -> Any:
    with isolation.importing():
        import litellm
        from litellm.anthropic_beta_headers_manager import _load_beta_headers_config
        from litellm.llms.custom_httpx.aiohttp_transport import LiteLLMAiohttpTransport
        from litellm.rust_bridge import tokenizer

        _load_beta_headers_config()  # at a later first use, it would be downloaded
    litellm.suppress_debug_info = True
    litellm.disable_hf_tokenizer_download = True
    litellm.disable_token_counter = True  # money never rests on its guesses, and its vocabulary takes 50 MB
    # Where a provider has no key, litellm sends this one, or else the environment's key for OpenAI.
    litellm.openai_key = "none"
    tokenizer._python_encoding = _bundled_tokenizer
    use_own_transport(litellm)
    intercept_responses(LiteLLMAiohttpTransport)
    return litellm


class LiteLlm:
    """The Provider for real models."""

    def __init__(self) -> None:
        self._library: Any = None
        self._loading = asyncio.Lock()
        self._released = asyncio.Event()
        self._released.set()
        self._connections = Connections()
        # The models whose last reply closed a reasoning tag that it never opened, as their next one will too.
        self._begin_in_reasoning: set[str] = set()

    def load(self) -> Any:
        """Imports litellm and sets it up. Any thread may call this, and waits if another is already doing it."""
        with _one_load_at_a_time:
            if self._library is None:
                self._library = _import_litellm()
        return self._library

    def hold_calls(self) -> None:
        """Makes every call wait until `load_and_release` has succeeded."""
        self._released.clear()

    async def load_and_release(self) -> None:
        await self._loaded()
        self._released.set()

    async def ready(self) -> None:
        await self._released.wait()
        await self._loaded()

    async def close(self) -> None:
        await self._connections.close()

    async def complete(self, request: Request) -> Reply:
        litellm = await self._loaded()
        with self._making(attempt := Attempt(request.model, request.api_key)):
            arguments = connection_arguments(litellm, attempt, request.headers) | arguments_of(request)
            if not request.tools:
                arguments.pop("parallel_tool_calls", None)  # providers refuse it where there is nothing to call
            async with asyncio.timeout(request.model.settings.timeout_seconds):
                if request.on_text:
                    draft = PartialText(
                        request.on_text, begins_in_reasoning=request.model.name in self._begin_in_reasoning
                    )
                    message, finish, usage = await self._streamed(draft, arguments, attempt)
                else:
                    response = await unlogged.call(litellm, "acompletion", **arguments)
                    (message, finish), usage = first_choice(response), getattr(response, "usage", None)
            if failure := reported_failure(attempt):
                raise failure
            reply = reply_of(message, finish, usage, attempt.reader.raw, request.model)
            return self._without_unmarked_reasoning(reply, message.get("content") or "", request.model)

    def _without_unmarked_reasoning(self, reply: Reply, written: str, model: Model) -> Reply:
        """Notes whether the model begins in reasoning, and empties a reply of such a model that was cut off there."""
        if reply.text != written:
            if separate(written).began_in_reasoning:
                self._begin_in_reasoning.add(model.name)
        elif written and model.name in self._begin_in_reasoning:
            if reply.finish == "length":
                return reply.model_copy(update={"text": ""})
            self._begin_in_reasoning.remove(model.name)
        return reply

    async def transcribe(self, recording: Recording) -> Transcript:
        litellm = await self._loaded()
        with self._making(attempt := Attempt(recording.model)):
            arguments = connection_arguments(litellm, attempt, recording.headers)
            async with asyncio.timeout(recording.model.settings.timeout_seconds):
                response = await unlogged.call(
                    litellm, "atranscription", file=(recording.name, recording.data), **arguments
                )
        seconds = getattr(getattr(response, "usage", None), "seconds", None) or getattr(response, "duration", None)
        return Transcript(clean_copy(response.text or ""), float(seconds) if seconds else None)

    async def embed(self, request: Texts) -> Embeddings:
        litellm, model = await self._loaded(), request.model
        try:
            with self._making(attempt := Attempt(model)):
                arguments = connection_arguments(litellm, attempt, request.headers)
                if arguments.pop("num_ctx", None):  # litellm has Ollama's embeddings under its other route
                    arguments["model"] = arguments["model"].replace("ollama_chat/", "ollama/", 1)
                async with asyncio.timeout(model.settings.timeout_seconds):
                    response = await unlogged.call(litellm, "aembedding", input=list(request.texts), **arguments)
        except ModelError as error:
            error.args = (str(error).replace(f"[models.{model.name}]", f"[{model.name}]"),)
            raise
        return embeddings_of(response, request)

    @isolation.silenced()
    def objections(self, model: Model, stage: Stage) -> dict[str, str]:
        asked = {
            name: value for name in ("temperature", "reasoning_effort") if (value := getattr(stage, name)) is not None
        }
        if not asked or not model.entry:
            return {}  # nothing is known against a model that the table lacks
        litellm = self._library or self.load()
        name, provider, *_ = litellm.get_llm_provider(model.known_as)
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

    @contextmanager
    def _making(self, attempt: Attempt) -> Iterator[None]:
        with isolation.silenced(), self._connections.in_use(), as_model_errors(attempt):
            yield

    async def _loaded(self) -> Any:
        """Imports litellm in a thread, since in the event loop it would hold up every chat for seconds."""
        async with self._loading:
            return self._library or await asyncio.to_thread(self.load)

    async def _streamed(
        self, draft: PartialText, arguments: dict[str, Any], attempt: Attempt
    ) -> tuple[Message, str | None, Any]:
        litellm, reader = self._library, attempt.reader
        chunks, calls, finish, reasoning = [], CallNumbers(), None, []
        async with silence_timeout(attempt):
            stream = await unlogged.call(
                litellm, "acompletion", **arguments, stream=True, stream_options={"include_usage": True}
            )
            attempt.prepared = True
            try:
                async for chunk in stream:
                    chunks.append(chunk)
                    if len(chunks) % CHUNKS_A_TURN == 0:
                        await asyncio.sleep(0)  # reading chunks that have already arrived never lets another chat run
                    for choice in chunk.choices[:1]:
                        delta, finish = choice.delta, choice.finish_reason or finish
                        for call in delta.tool_calls or ():
                            calls.renumber(call)
                        if thought := getattr(delta, "reasoning_content", None):
                            reasoning.append(thought)
                        if (pieces := reader.raw.take_text()) is None:
                            pieces = [] if is_commentary(chunk) else [delta.content]
                        for piece in filter(None, pieces):
                            draft.add(piece)
                        if reader.raw.is_binary and (delta.content or delta.tool_calls or thought):
                            reader.began()
                    if stream.sent_stream_usage:
                        break  # that was the last chunk; asking for another only starts litellm's own logging
            except Exception:
                if failure := not_streamed_failure(attempt):
                    raise failure from None
                raise
            finally:
                await stream.aclose()
        if not (stream.received_finish_reason or stream.intermittent_finish_reason):
            text: str = phrase("The reply of {model} broke off.", model=attempt.model.settings.model)
            failure = not_streamed_failure(attempt) or reported_failure(attempt)
            raise failure or ModelError(text, kind="passing", maybe_billed=True)
        # The last chunk's usage is litellm's own guess where the provider sent none, so it is not used.
        usage, text = stream.final_usage(), draft.show()
        if not calls.extra_content:
            return {"content": text, "reasoning_content": "".join(reasoning)}, finish, usage
        message, finish = first_choice(litellm.stream_chunk_builder(chunks))
        for call, extra in zip(message["tool_calls"] or (), calls.extra_content, strict=False):
            call["extra_content"] = extra
        return {**message, "content": text}, finish, usage
