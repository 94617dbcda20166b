"""A call that turns texts into vectors: its model, its request and its reply."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Protocol, runtime_checkable

from engine.model.catalog import Model
from engine.model.messages import ModelError
from engine.model.prices import Price, Rates, listed
from engine.model.routes import known_as
from engine.model.settings import ModelSettings
from engine.money import DOLLAR
from purser_common.language import phrase

NAME = "library.embeddings"
TOKENS_AROUND_A_TEXT = 8  # what a tokenizer may add, such as marks for the start and the end


@dataclass(frozen=True)
class Texts:
    model: Model
    texts: Sequence[str]
    headers: dict[str, str] = field(default_factory=dict)

    @property
    def most_tokens(self) -> int:
        """No tokenizer makes more than one token of a byte."""
        return sum(len(text.encode()) + TOKENS_AROUND_A_TEXT for text in self.texts)


@dataclass(frozen=True)
class Embeddings:
    vectors: list[list[float]]  # in the order of the texts
    tokens: int | None  # as the provider counted them


@runtime_checkable
class Embedder(Protocol):
    """A `Provider` that also makes embeddings."""

    async def embed(self, request: Texts) -> Embeddings: ...


def embeddings_of(response: Any, request: Texts) -> Embeddings:
    """Reads litellm's response. Raises ModelError unless it has one usable vector for each text."""
    try:
        vectors = [list(one["embedding"]) for one in sorted(response.data, key=lambda one: one["index"] or 0)]
        usable = all(vector and len(vector) == len(vectors[0]) and math.isfinite(sum(vector)) for vector in vectors)
    except (TypeError, KeyError, AttributeError):
        vectors, usable = [], False
    if not usable or len(vectors) != len(request.texts):
        raise ModelError(
            phrase("{model} did not give one embedding for each text.", model=request.model.settings.model),
            maybe_billed=True,
        )
    return Embeddings(vectors, getattr(response.usage, "prompt_tokens", None) or None)


def embedding_model(settings: ModelSettings) -> Model:
    """Prices a model that bills only its input. Raises ValueError, with a text for the config's author."""
    entry = listed(known_as(settings)) or {}
    if entry and entry.get("mode") != "embedding":
        raise ValueError("names a model that makes no embeddings")
    if settings.fallback:
        raise ValueError("can't have a fallback, since two models' embeddings can't be compared")
    if settings.input_usd_per_mtok is not None:
        rate = Decimal(str(settings.input_usd_per_mtok))
    elif not (rate := Decimal(str(entry.get("input_cost_per_token") or 0)) * DOLLAR):
        raise ValueError("needs input_usd_per_mtok, since its model's price is not known; 0 is a price")
    return Model(NAME, settings, entry, Price((Rates(rate, Decimal(0), rate, rate, Decimal(0)),)), None)
