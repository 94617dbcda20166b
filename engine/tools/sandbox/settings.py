"""The [sandbox] section of the config."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, field_validator

from engine.values import LOOSE, Settings

DEFAULT_IMAGE = "purser-sandbox"


class SandboxSettings(Settings):
    backend: Annotated[Literal["auto", "bubblewrap", "docker", "podman", "none"], LOOSE] = "auto"
    image: str = Field(DEFAULT_IMAGE, pattern=r"^\w\S*$")
    mounts: tuple[Path, ...] = ()  # further folders that bubblewrap shows, read-only
    memory_mb: int = Field(2048, ge=64)
    processes: int = Field(256, ge=8)  # threads count too
    file_mb: int = Field(512, ge=1)
    output_kb: int = Field(1024, ge=1)

    @field_validator("mounts")
    @classmethod
    def _absolute(cls, mounts: tuple[Path, ...]) -> tuple[Path, ...]:
        if not all(mount.is_absolute() and mount.name for mount in mounts):
            raise ValueError("each must be the full path of a folder, and not the root")
        return mounts
