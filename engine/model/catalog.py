"""The configured models, each with a known price."""

import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from importlib.util import find_spec
from urllib.parse import urlsplit

from engine.model.prices import Entry, Price, Rates, listed, listed_price, nearest_listed
from engine.model.routes import Route, known_as, route_of
from engine.model.settings import GOOGLE
from engine.model.settings import ModelSettings as ModelSettings
from engine.money import DOLLAR
from engine.values import Refusal, did_you_mean
from purser_common.extras import install_command
from purser_common.language import phrase

CACHE_WRITE_PREMIUM = Decimal("1.25")  # Anthropic's, for a model whose own is not known
ASSUMED_CONTEXT_TOKENS = 128_000
# Ollama sets memory aside for the whole window that it is asked for, so it is not asked for all that a model can do.
OLLAMA_CONTEXT_TOKENS = 32_768
# The most that one downscaled image counts for. gpt-4o-mini counts 2,833 tokens and 5,667 for each of 8 tiles.
IMAGE_TOKENS = {"gpt-4o-mini": 48_200, "claude": 5_000, "gemini": 5_000, "gpt-": 5_000, "": 16_400}


@dataclass(frozen=True)
class Model:
    name: str  # as the config and blueprints call it
    settings: ModelSettings
    entry: Entry  # empty for a model that litellm's table lacks
    price: Price | None  # None for a model that only transcribes
    per_minute: int | None

    @cached_property
    def route(self) -> Route:
        return route_of(self.settings)

    @cached_property
    def known_as(self) -> str:
        """The litellm name that says which model this really is, which a deployment's own name doesn't."""
        return known_as(self.settings)

    @property
    def context_tokens(self) -> int:
        most: int = self.entry.get("max_input_tokens") or ASSUMED_CONTEXT_TOKENS
        if self.route.provider == "ollama_chat" and not self.settings.model.endswith("cloud"):
            most = min(most, OLLAMA_CONTEXT_TOKENS)
        return self.settings.context_tokens or most

    @property
    def max_output_tokens(self) -> int:
        return self.settings.max_output_tokens or self.entry.get("max_output_tokens") or self.context_tokens

    @property
    def image_tokens(self) -> int:
        return self.settings.image_tokens or next(n for part, n in IMAGE_TOKENS.items() if part in self.known_as)

    @property
    def calls_tools(self) -> bool:
        if self.settings.supports_tools is not None:
            return self.settings.supports_tools
        return self.entry.get("supports_function_calling") is not False

    @property
    def takes_tool_call_limit(self) -> bool:
        """Whether a stage's `max_tool_calls` applies. Where it doesn't, the editor hides that setting."""
        return self.calls_tools and not _is_anthropic(self.known_as)

    @property
    def sees(self) -> bool:
        if self.settings.supports_vision is not None:
            return self.settings.supports_vision
        return bool(self.entry.get("supports_vision"))

    @property
    def marks_cache(self) -> bool:
        """Whether the model caches only what a request marks. Other models cache by themselves."""
        return _is_anthropic(self.known_as)


class Catalog:
    def __init__(self, settings: Mapping[str, ModelSettings]) -> None:
        self.models = {name: _resolve(name, model) for name, model in settings.items()}
        problems = [
            f"models.{model.name}.fallback: {problem}"
            for model in self.models.values()
            for position in range(len(model.settings.fallback))
            if (problem := self._fallback_problem(model, position))
        ]
        if problems:
            raise Refusal("\n".join(problems))

    def __getitem__(self, name: str) -> Model:
        if name not in self.models:
            known = ", ".join(self.models) or "none"
            raise Refusal(
                phrase(
                    "There is no model named {name}: add [models.{other_name}] to the config (it has: {known}).",
                    name=repr(name),
                    other_name=name,
                    known=known,
                )
            )
        return self.models[name]

    def _fallback_problem(self, model: Model, position: int) -> str | None:
        name = model.settings.fallback[position]
        if name == model.name:
            return "a model can't be its own fallback. Name another one under [models]."
        if name not in self.models:
            others = [other for other in self.models if other != model.name]
            advice = f" It takes names under [models]: {', '.join(others)}." if others else " Add it under [models]."
            return f"there is no model named {name!r}.{did_you_mean(name, others) or advice}"
        if name in model.settings.fallback[:position]:
            return f"{name} is named twice."
        if (model.price is None) != (self.models[name].price is None):
            transcribes, writes = (model.name, name) if model.price is None else (name, model.name)
            return f"{transcribes} transcribes and {writes} writes, so neither can stand in for the other."
        return None


def _resolve(name: str, settings: ModelSettings) -> Model:
    if settings.provider in GOOGLE and not (find_spec("google") and find_spec("google.auth")):
        command = install_command('"google-auth[requests]"')
        raise Refusal(f"models.{name}.model: {settings.model} needs Purser's vertex extra. Run: {command}")
    entry = listed(known_as(settings)) or {}
    per_minute = None
    if settings.usd_per_minute is not None or entry.get("mode") == "audio_transcription":
        usd = settings.usd_per_minute
        if usd is None and not (usd := 60 * entry.get("input_cost_per_second", 0)):
            raise Refusal(f"The price of {settings.model} is not known. Set usd_per_minute under [models.{name}].")
        per_minute = math.ceil(round(usd * DOLLAR, 3))
        return Model(name, settings, entry, None, per_minute)
    if (why := _unbounded(settings.model) or _unbounded(known_as(settings))) and not settings.allow_unbounded_cost:
        raise Refusal(
            f"Purser can't promise a cap with {settings.model}: {why}. "
            f"To use it anyway, set allow_unbounded_cost = true under [models.{name}]."
        )
    return Model(name, settings, entry, _price(name, settings, entry), per_minute)


def _price(name: str, settings: ModelSettings, entry: Entry) -> Price:
    known = listed_price(entry, _regional_premium(settings, entry))
    given = (settings.input_usd_per_mtok, settings.output_usd_per_mtok)
    if known is None and None in given:
        raise Refusal(
            f"The price of {settings.base_model or settings.model} is not known, so no cap could hold. "
            f"Set input_usd_per_mtok and output_usd_per_mtok under [models.{name}]; 0 is a price."
            + _base_model_advice(settings)
        )
    one = Decimal(1)
    tiers = known.tiers if known else (Rates(one, one, one, one, one),)
    if _is_anthropic(known_as(settings)):
        tiers = tuple(
            replace(rates, cache_write=rates.input * CACHE_WRITE_PREMIUM) if rates.cache_write == rates.input else rates
            for rates in tiers
        )
    if None not in given:
        tiers = tiers[:1]  # a price that someone gives is the whole price
    return Price(tuple(_overridden(rates, settings) for rates in tiers), known.per_request if known else 0)


def _base_model_advice(settings: ModelSettings) -> str:
    if route_of(settings).provider == "ollama_chat":
        return ""
    example = f", such as {close}" if (close := nearest_listed(known_as(settings))) else ""
    return f" Or set base_model to a model in litellm's table that has the same price{example}."


def _regional_premium(settings: ModelSettings, entry: Entry) -> float:
    """Returns the factor on the table's prices for a call that is kept inside one region."""
    premium: float = 1
    if settings.provider in GOOGLE and (settings.region or os.environ.get("VERTEXAI_LOCATION")) != "global":
        premium = entry.get("regional_endpoint_uplift_multiplier", 1)
    elif regional := re.fullmatch(r"(\w+)\.api\.openai\.com", urlsplit(settings.api_base or "").hostname or ""):
        premium = entry.get(f"regional_processing_uplift_multiplier_{regional[1]}", 1)
    return premium


def _overridden(rates: Rates, settings: ModelSettings) -> Rates:
    def rate(given: float | None, otherwise: Decimal) -> Decimal:
        return otherwise if given is None else Decimal(str(given))

    fresh = rate(settings.input_usd_per_mtok, rates.input)
    return Rates(
        input=fresh,
        output=rate(settings.output_usd_per_mtok, rates.output),
        cache_read=rate(settings.cache_read_usd_per_mtok, rates.cache_read * fresh / rates.input),
        cache_write=rate(settings.cache_write_usd_per_mtok, rates.cache_write * fresh / rates.input),
        reasoning=rate(settings.output_usd_per_mtok, rates.reasoning),
        above=rates.above,
    )


def _is_anthropic(model: str) -> bool:
    return "claude" in model.lower() or model.startswith("anthropic/")


def _unbounded(model: str) -> str | None:
    """Returns why the model's cost has no upper bound, or None if it has one."""
    model = model.lower()
    if model.startswith("xai/") or "grok" in model:
        return "its reasoning is billed but not limited by max_tokens"
    if any(
        sign in model for sign in ("sonar", "-search-preview", "-search-api", "deep-research", ":online", "compound")
    ):
        return "it searches the web by itself, for fees that have no limit"
    return None
