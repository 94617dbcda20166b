"""Reads a streamed reply: shows its text as it grows, and gives up when it falls silent."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from engine.model.attempt import Attempt
from engine.model.conversion import clean_copy
from engine.model.messages import ModelError
from engine.model.quoting import without_half_a_marker
from engine.model.reasoning import separate
from purser_common.language import phrase

# `on_text` gets the whole text each time. Calling it only when the text has grown by this share keeps the work in
# proportion to the text, and a short reply still shows every word.
GROWTH_TO_SHOW = 1 / 64


class PartialText:
    """A reply's text so far. With `begins_in_reasoning`, nothing is passed on before a tag has ended the reasoning."""

    def __init__(self, on_text: Callable[[str], None], *, begins_in_reasoning: bool = False) -> None:
        self._on_text, self._begins_in_reasoning, self._said = on_text, begins_in_reasoning, ""
        self._shown, self._fresh, self._fresh_length = "", list[str](), 0

    def add(self, piece: str) -> None:
        self._fresh.append(piece)
        self._fresh_length += len(piece)
        if self._fresh_length >= len(self._shown) * GROWTH_TO_SHOW:
            self.show()

    def show(self) -> str:
        """Passes any new text on, and returns the whole text."""
        if self._fresh:
            self._shown += "".join(self._fresh)
            self._fresh, self._fresh_length = [], 0
            found = separate(self._shown, unfinished=True)
            is_reasoning = self._begins_in_reasoning and found.answer == self._shown
            if (said := "" if is_reasoning else without_half_a_marker(found.answer)) != self._said:
                self._said = said
                self._on_text(clean_copy(said))
        return self._shown


class CallNumbers:
    """Numbers a stream's tool calls. Some servers give them all one index, or none, and litellm would join them."""

    def __init__(self) -> None:
        self._latest: dict[Any, tuple[int, str | None, bool]] = {}  # by index: number, id, and if its JSON may be whole
        self.extra_content: list[Any] = []  # for each call: Google's signature, which litellm leaves out when it joins

    def renumber(self, delta: Any) -> None:
        name, arguments = delta.function.name, (delta.function.arguments or "").strip()
        number, call_id, closed = self._latest.get(delta.index, (-1, None, False))
        is_another = name and ((delta.id or call_id) != call_id or (closed and arguments.startswith("{")))
        if number < 0 or is_another:
            number, call_id, closed = len(self.extra_content), delta.id, False
            self.extra_content.append(None)
        self.extra_content[number] = getattr(delta, "extra_content", None) or self.extra_content[number]
        self._latest[delta.index] = (number, call_id, arguments.endswith("}") if arguments else closed)
        delta.index = number


def is_commentary(chunk: Any) -> bool:
    """Whether the chunk's text says what the model is about to do, which is no part of the answer."""
    return bool((chunk.provider_specific_fields or {}).get("phase") == "commentary")


@asynccontextmanager
async def silence_timeout(attempt: Attempt) -> AsyncIterator[None]:
    """Raises ModelError if the stream sends no bytes, not even a keep-alive, for `silence_seconds`.

    Before the model has begun to write, only `timeout_seconds` applies.
    """
    seconds, reader = attempt.model.settings.silence_seconds, attempt.reader
    loop, silence = asyncio.get_running_loop(), asyncio.timeout(None)

    def wait_afresh() -> None:
        if reader.on_stream and not silence.expired():
            silence.reschedule(None if reader.raw.quiet_is_normal else loop.time() + seconds)

    try:
        async with silence:
            reader.on_stream = wait_afresh
            yield
    except TimeoutError:
        if not silence.expired():
            raise
        if not reader.raw.finish:  # after that, the reply is whole, and only its counts can be missing
            text = phrase(
                "The reply of {model} fell silent for {seconds} seconds.",
                model=attempt.model.settings.model,
                seconds=seconds,
            )
            raise ModelError(text, kind="passing", maybe_billed=True) from None
    finally:
        reader.on_stream = None
