"""What a failed call means: whether it may have been billed, whether to try again, and what to tell a person."""

import re
import socket
from collections.abc import Iterator

from engine.model.catalog import Model
from engine.model.messages import ModelError

_NEVER_CONNECTED = {"ClientConnectorError", "ConnectionTimeoutError"}  # aiohttp's, raised before a request is sent
_TOO_LONG = re.compile(r"context[ _](length|window|size)|prompt is too long|too many tokens|maximum context", re.I)
_NO_CREDIT = re.compile(r"insufficient[_ ](quota|balance|credit|funds)|credit balance", re.I)
_NO_KEY = re.compile(r"missing credentials|api_key client option|missing \w+ api key", re.I)
LONGEST_QUOTE = 200


def explain(error: Exception, model: Model) -> ModelError:
    chain = list(_causes(error))
    name, section = model.settings.model, f"[models.{model.name}]"
    if any(_never_connected(cause) for cause in chain):
        return ModelError(
            f"Can't reach the provider of {name}; check the network, and api_base under {section}.", kind="offline"
        )

    status, said = _status(chain), str(error)
    if status in (401, 403) or _NO_KEY.search(said):
        return ModelError(f"The provider of {name} refused the API key; check api_key under {section}.")
    if status == 402 or (status in (400, 429) and _NO_CREDIT.search(said)):
        return ModelError(f"The account behind {name} is out of credit; top it up with the provider.")
    if status == 404:
        return ModelError(f"The provider doesn't know the model {name}; check model and api_base under {section}.")
    if status == 429:
        text = f"The provider of {name} is limiting requests; try again in a few minutes."
        return ModelError(text, kind="passing", retry_after=_retry_after(chain))
    if status in (503, 529):
        text = f"The provider of {name} is overloaded; try again in a few minutes."
        return ModelError(text, kind="passing", retry_after=_retry_after(chain))
    if status == 408 or isinstance(error, TimeoutError):
        text = f"{name} did not answer in time; try again, or raise timeout_seconds under {section}."
        return ModelError(text, kind="passing", maybe_billed=True)
    if 400 <= status < 500:
        if status == 413 or type(error).__name__ == "ContextWindowExceededError" or _TOO_LONG.search(said):
            return ModelError(f"The request is too long for {name}; send less, or use a larger model.", kind="too_long")
        return ModelError(f"The provider of {name} refused the request ({_quoted(said)}); check the settings for it.")
    # A dropped connection looks like a 500 too, and the provider may have done the work.
    return ModelError(
        f"The provider of {name} is failing; try again in a few minutes.", kind="passing", maybe_billed=True
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _never_connected(error: BaseException) -> bool:
    named = _NEVER_CONNECTED.intersection(kind.__name__ for kind in type(error).__mro__)
    return bool(named) or isinstance(error, socket.gaierror | ConnectionRefusedError)


def _status(chain: list[BaseException]) -> int:
    """The status nearest to the wire: litellm turns a 529 into a 500 on some routes."""
    if any(type(cause).__name__ == "MidStreamFallbackError" for cause in chain):
        return 500  # the provider had begun to answer
    statuses = [getattr(cause, "status_code", None) for cause in reversed(chain)]
    return next((status for status in statuses if isinstance(status, int)), 0)


def _retry_after(chain: list[BaseException]) -> float | None:
    for cause in chain:
        headers = getattr(getattr(cause, "response", None), "headers", None) or {}
        if re.fullmatch(r"\d+(\.\d+)?", value := str(headers.get("retry-after", ""))):
            return float(value)
    return None


def _quoted(said: str) -> str:
    """The provider's own words, without the library's wrapping."""
    if inner := re.search(r"""["']message["']:\s*(["'])(.+?)(?<!\\)\1""", said):
        said = inner[2]
    said = re.sub(r"^(litellm\.\w+: |\w+Exception - )+", "", said.strip()).partition("\n")[0].rstrip(".")
    # Cut at a space, so that no part of a key is left that masking would miss.
    return said if len(said) <= LONGEST_QUOTE else said[:LONGEST_QUOTE].rpartition(" ")[0] + "…"
