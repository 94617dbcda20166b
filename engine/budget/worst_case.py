"""An upper bound on a request's input tokens."""

import hashlib
import json
import unicodedata
from dataclasses import dataclass
from typing import Any

from engine.events import Measured
from engine.model.messages import Message, Request, Usage

# What providers wrap around the text. Anthropic's hidden prompt for tool use is the largest, at under 800 tokens.
REQUEST_FRAMING = 64
MESSAGE_FRAMING = 16
TOOLS_FRAMING = 800


@dataclass(frozen=True)
class Bound:
    input_tokens: int
    digest: str
    messages: int

    def measured(self, usage: Usage | None) -> Measured | None:
        return Measured(digest=self.digest, messages=self.messages, tokens=usage.input_tokens) if usage else None


def bound(request: Request, earlier: Measured | None = None) -> Bound:
    """No tokenizer makes more tokens than bytes. Where `earlier` is a prefix of the request, its count is exact."""
    head = _encoded([request.model.settings.model, request.tools, request.tool_choice, request.schema])
    digest = hashlib.blake2b(head, digest_size=16)
    tokens = _size(head) + REQUEST_FRAMING + (TOOLS_FRAMING if request.tools or request.schema else 0)
    for count, message in enumerate(request.messages, 1):
        encoded = _encoded(message)
        digest.update(encoded)
        tokens += MESSAGE_FRAMING + _size(encoded) + _image_correction(message, request.model.image_tokens)
        if earlier and count == earlier.messages and digest.hexdigest() == earlier.digest:
            tokens = earlier.tokens + REQUEST_FRAMING
    return Bound(tokens, digest.hexdigest(), len(request.messages))


def _image_correction(message: Message, image_tokens: int) -> int:
    """An image counts as the provider's ceiling for one, not as the length of its data."""
    parts = message["content"] if isinstance(message["content"], list) else ()
    return sum(image_tokens - len(part["image_url"]["url"]) for part in parts if part["type"] == "image_url")


def _size(encoded: bytes) -> int:
    """Some tokenizers normalise text first, which can make one character into eighteen."""
    if encoded.isascii():
        return len(encoded)
    return max(len(encoded), len(unicodedata.normalize("NFKC", encoded.decode()).encode()))


def _encoded(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode(errors="replace")
