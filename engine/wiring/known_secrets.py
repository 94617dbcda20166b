"""Collects the secrets that must be masked, from the settings and the environment."""

import os
import re
from collections.abc import Iterator

from pydantic import BaseModel, SecretStr

from engine.model.settings import ModelSettings
from engine.tools.mcp.settings import McpServerSettings
from purser_common.outbound.proxies import proxy_passwords

_NAMES_A_SECRET = re.compile("key|token|secret|pass|auth|credential|cookie|dsn|ur[il]", re.IGNORECASE)
_PROVIDER_KEY = re.compile(r"_(API_KEY|SECRET_ACCESS_KEY|AUTH_TOKEN|SESSION_TOKEN|AD_TOKEN|TOKEN_BEDROCK)$")
# What local servers' guides say to put where a key goes. Masking these would blank ordinary words.
_PLACEHOLDER = re.compile(r"ollama|lm-?studio|llama\.?cpp|not[-_ ]needed|unused|anything|placeholder", re.IGNORECASE)


def known_secrets(settings: BaseModel) -> list[str]:
    """Returns the settings' secrets, the keys that litellm may take from the environment, and proxies' passwords."""
    from_environment = [value for name, value in os.environ.items() if _PROVIDER_KEY.search(name)]
    found = (*_secrets_in(settings), *from_environment, *proxy_passwords())
    return [secret for secret in found if not _PLACEHOLDER.fullmatch(secret)]


def _secrets_in(value: object) -> Iterator[str]:
    if isinstance(value, SecretStr):
        yield value.get_secret_value()
    elif isinstance(value, ModelSettings):
        yield from value.secrets()
    elif isinstance(value, McpServerSettings):
        # A server's results have all its values masked. Elsewhere, a word like "production" must stay readable.
        named = [secret for name, secret in (value.env | value.headers).items() if _NAMES_A_SECRET.search(name)]
        yield from _secrets_in([value.url, value.client, *named])
    elif isinstance(value, BaseModel | dict):
        for item in dict(value).values():
            yield from _secrets_in(item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _secrets_in(item)
