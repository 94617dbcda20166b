"""The [library] section of the config."""

from functools import cached_property

from pydantic import Field, field_validator

from engine.model.catalog import Model
from engine.model.embeddings import embedding_model
from engine.model.settings import ModelSettings
from engine.values import Settings


class LibrarySettings(Settings):
    # Each limit is for one library: a person's, a chat's or everyone's.
    max_documents: int = Field(20_000, ge=1)
    max_characters: int = Field(200_000_000, ge=1)
    embeddings: ModelSettings | None = None  # without one, the search goes by words alone

    @field_validator("embeddings")
    @classmethod
    def _has_a_price(cls, settings: ModelSettings | None) -> ModelSettings | None:
        if settings:
            embedding_model(settings)
        return settings

    @cached_property
    def model(self) -> Model | None:
        return embedding_model(self.embeddings) if self.embeddings else None
