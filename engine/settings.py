"""The engine's settings: every section of the config that is not about chats or the web server."""

import re
from datetime import UTC, tzinfo
from pathlib import Path
from typing import Annotated, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field, SecretStr, ValidationInfo, field_validator, model_validator

from engine.budget.limits import LimitSettings
from engine.budget.settings import BudgetsByName
from engine.capacity import CapacitySettings
from engine.library.settings import LibrarySettings
from engine.memory.settings import MemorySettings
from engine.model.catalog import ModelSettings
from engine.money import PositiveUsd, Usd
from engine.schema.blueprint import Blueprint, ChatSettings
from engine.tools.mcp.settings import McpServerSettings
from engine.tools.sandbox.settings import SandboxSettings
from engine.tools.web.settings import WebSettings
from engine.values import Settings
from engine.zones import zone_name

__all__ = ["ClusterSettings", "EngineSettings", "LearningSettings"]


class LearningSettings(Settings):
    background: bool = False  # whether `purser serve` learns by itself
    every_minutes: float = Field(60, gt=0)
    model: str = "default"  # writes drafts and reviews their safety; a replay uses the models of its run
    max_tokens: int = Field(4000, ge=1)
    cap_usd: PositiveUsd = 1.0  # for one draft, with its reports
    monthly_usd: Usd = 5.0
    cases: int = Field(3, ge=0, le=20)  # the most stored tasks that one evaluation replays


class ClusterSettings(Settings):
    temporal: str
    namespace: str = Field("default", min_length=1)
    queue: str = Field("purser", min_length=1)  # installations that share a namespace each need their own
    api_key: SecretStr | None = None
    tls: bool | None = None  # by default, on with an API key or any of the files
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    jobs_per_worker: int = Field(200, ge=1)

    @field_validator("temporal")
    @classmethod
    def _is_host_and_port(cls, address: str) -> str:
        if not re.fullmatch(r"[^\s/@]+:\d{1,5}", address.strip()):
            raise ValueError("should be a host and a port, such as 127.0.0.1:7233")
        return address.strip()

    @model_validator(mode="after")
    def _agrees_on_tls(self) -> Self:
        if (self.cert_file is None) != (self.key_file is None):
            raise ValueError("needs both cert_file and key_file, or neither")
        if self.tls is False and (self.ca_file or self.cert_file):
            raise ValueError("has certificate files, but tls = false")
        return self

    @property
    def uses_tls(self) -> bool:
        return bool(self.api_key or self.ca_file or self.cert_file) if self.tls is None else self.tls


class EngineSettings(Settings):
    timezone: Annotated[str, AfterValidator(zone_name)] | None = None  # the machine's by default
    models: dict[str, ModelSettings] = {}
    chat: ChatSettings = ChatSettings()
    limits: LimitSettings = LimitSettings()
    budgets: BudgetsByName = {}
    blueprints: dict[str, Blueprint] = {}
    learning: LearningSettings = LearningSettings()
    memory: MemorySettings = MemorySettings()
    library: LibrarySettings = LibrarySettings()
    sandbox: SandboxSettings = SandboxSettings()
    internet: WebSettings = WebSettings()
    mcp: dict[str, McpServerSettings] = {}
    secrets: dict[str, SecretStr] = {}
    database_url: SecretStr | None = None  # SQLite in the data folder by default
    cluster: ClusterSettings | None = None
    capacity: CapacitySettings = CapacitySettings()

    @field_validator("database_url")
    @classmethod
    def _is_postgres(cls, url: SecretStr | None) -> SecretStr | None:
        if url is not None and not url.get_secret_value().startswith(("postgresql://", "postgres://")):
            raise ValueError("should begin with postgresql://")
        return url

    @field_validator("learning")
    @classmethod
    def _has_its_model(cls, learning: LearningSettings, info: ValidationInfo) -> LearningSettings:
        models, name = info.data.get("models"), learning.model
        if models and name not in models and (learning.background or "model" in learning.model_fields_set):
            raise ValueError(f"its model should be a name under [models]: {', '.join(models)}")
        return learning

    @field_validator("cluster")
    @classmethod
    def _has_a_database(cls, cluster: ClusterSettings | None, info: ValidationInfo) -> ClusterSettings | None:
        if cluster and "database_url" in info.data and info.data["database_url"] is None:
            raise ValueError("needs database_url, since its processes share one Postgres database")
        return cluster

    @property
    def zone(self) -> tzinfo:
        if self.timezone:
            return ZoneInfo(self.timezone)
        import tzlocal

        try:
            return tzlocal.get_localzone()
        except (LookupError, ValueError, OSError):
            return UTC
