"""Keeps litellm from changing the environment and the logging of the program that it is loaded into."""

import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# litellm reads these while it is imported, and has no other way to be told.
_WHILE_IMPORTING = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",  # or it downloads its price table
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",  # or it downloads a list of headers
    "LITELLM_MODE": "PRODUCTION",  # or it loads any .env file that it finds
    "JSON_LOGS": "False",  # or it replaces the root logger's handlers and the hook for uncaught exceptions
}

_changing_the_environment = threading.RLock()
_silenced: ContextVar[bool] = ContextVar("silenced", default=False)


def prepare_environment() -> None:
    """Sets litellm's variables for good, so that `importing` has none to change. Call it before any thread starts.

    Adding a variable can crash a thread that is reading the environment in C, as the lookup of a host name does.
    """
    os.environ.update(_still_to_set())


def _still_to_set() -> dict[str, str]:
    return {name: value for name, value in _WHILE_IMPORTING.items() if os.environ.get(name) != value}


@contextmanager
def importing() -> Iterator[None]:
    """Wraps the import of litellm. Afterwards the environment and every logger's handlers are as they were."""
    with restoring(*_still_to_set()), silenced():
        logging.getLogger("LiteLLM").addFilter(_unless_silenced)
        imported_by_host = "litellm" in sys.modules
        os.environ.update(_still_to_set())
        try:
            yield
        finally:
            if not imported_by_host:
                _remove_handlers_and_filters()


@contextmanager
def restoring(*variables: str) -> Iterator[None]:
    """Puts these environment variables back as they were when the block ends."""
    with _changing_the_environment:
        before = {name: os.environ.get(name) for name in variables}
        try:
            yield
        finally:
            for name, value in before.items():
                if value is None:
                    os.environ.pop(name, None)
                else:
                    os.environ[name] = value


@contextmanager
def silenced() -> Iterator[None]:
    """Drops what litellm logs for the calls in the block. It quotes prompts, and errors with any key in them."""
    token = _silenced.set(True)
    try:
        yield
    finally:
        _silenced.reset(token)


def _unless_silenced(_: logging.LogRecord) -> bool:
    return not _silenced.get()


def _remove_handlers_and_filters() -> None:
    """Removes litellm's own alone, since the host may have set up its logging in another thread meanwhile."""
    for logger in list(logging.root.manager.loggerDict.values()):
        if isinstance(logger, logging.Logger):
            for handler in [handler for handler in logger.handlers if _is_litellms(handler)]:
                logger.removeHandler(handler)
            if not logger.name.startswith("LiteLLM"):
                for added in [added for added in logger.filters if _is_litellms(added)]:
                    logger.removeFilter(added)


def _is_litellms(thing: object) -> bool:
    return type(thing).__module__.partition(".")[0] == "litellm"
