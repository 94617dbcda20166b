"""The `[cluster]` section."""

import re
from pathlib import Path
from typing import Self

from pydantic import Field, SecretStr, field_validator, model_validator

from engine.values import Settings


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
