"""Builds what is derived from the settings, and checks that it can work before it is put in force."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from engine.blueprints import library
from engine.budget.limits import LimitSource, Periods
from engine.budget.named import Budgets
from engine.memory.gateway import MemoryGateway
from engine.model.catalog import Catalog
from engine.schema.blueprint import Blueprint, Stage
from engine.secrets import Masker
from engine.services import Services, Snapshot
from engine.settings import EngineSettings
from engine.toolbox import Toolbox
from engine.values import Refusal, did_you_mean
from engine.wiring import blueprint_review


@dataclass(frozen=True)
class SnapshotBuilder:
    hidden: Sequence[Path]  # what no sandbox may see
    mask: Masker
    # Connections stay open until the engine closes, since a job may still be using those of an earlier snapshot.
    closing: AsyncExitStack
    limit_sources: Sequence[LimitSource] = ()

    def build(self, settings: EngineSettings, previous: Snapshot | None = None) -> Snapshot:
        """Raises Refusal for a model that has no price. It opens no connection yet."""
        catalog = Catalog(settings.models)
        models = filter(None, [*settings.models.values(), settings.library.embeddings])
        key_files = [model.credentials for model in models if isinstance(model.credentials, Path)]
        toolbox = Toolbox(settings, [*self.hidden, *key_files], previous.toolbox if previous else None)
        if not previous or toolbox.mcp is not previous.toolbox.mcp:
            self.closing.push_async_callback(toolbox.mcp.close)
        gateway = MemoryGateway(settings.memory.gateway, self.mask) if settings.memory.uses_gateway else None
        if gateway:
            self.closing.push_async_callback(gateway.close)
        budgets = Budgets(settings.budgets)
        periods = Periods(settings.limits, settings.zone, budgets=budgets).with_sources(*self.limit_sources)
        return Snapshot(settings, catalog, toolbox, periods, gateway)


def require_workable(services: Services, snapshot: Snapshot) -> None:
    """Raises Refusal with a line for each setting of the chat, a blueprint or learning that could not work."""
    services, settings = replace(services, **vars(snapshot)), snapshot.settings
    problems = {f"chat.{key}": why for key, why in _chat_problems(services).items()}
    declared = library.declared(settings.blueprints)
    for name in settings.blueprints:
        found = blueprint_review.problems(services, Blueprint.model_validate(declared[library.valid_name(name)]))
        problems |= {f"blueprints.{name}.{key}": why for key, why in found.items()}
    if settings.learning.background or "model" in settings.learning.model_fields_set:
        found = blueprint_review.stage_problems(services, "plan", Stage(model=settings.learning.model))
        problems |= {f"learning.{key}": why for key, why in found.items()}
    if problems:
        raise Refusal("\n".join(f"{key}: {why}" for key, why in problems.items()), code="invalid_settings")


def _chat_problems(services: Services) -> dict[str, str]:
    chat = services.settings.chat
    found = blueprint_review.policy_problems(services, chat) | blueprint_review.stage_problems(services, "chat", chat)
    if unknown := [name for name in chat.models or () if name not in services.catalog.models]:
        found["models"] = f"There is no model named {unknown[0]!r}.{did_you_mean(unknown[0], services.catalog.models)}"
    if (voice := chat.voice_model) and getattr(services.catalog.models.get(voice), "per_minute", None) is None:
        found["voice_model"] = (
            f"[models.{voice}] must be a model that transcribes, with usd_per_minute if its price is not known."
        )
    return found
