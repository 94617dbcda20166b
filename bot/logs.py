"""One log on stderr, for Purser and its libraries alike. Each line is masked after it has been put together."""

import logging
import sys
from collections.abc import Callable

import structlog

# At lower levels these print whole requests, which hold prompts, tokens and addresses with keys in them.
_TALKATIVE = (
    *("aiohttp", "aiosqlite", "alembic", "apscheduler", "asyncio", "filelock", "httpcore", "httpcore2", "httpx"),
    *("httpx2", "markdown_it", "mcp", "openai", "PIL", "slack_bolt", "slack_sdk", "sqlalchemy", "tzlocal"),
)


class _Masking(logging.Formatter):
    def __init__(self, mask: Callable[[str], str]) -> None:
        super().__init__("%(asctime)s %(levelname)-7s %(message)s", "%Y-%m-%d %H:%M:%S")
        self._mask = mask

    def format(self, record: logging.LogRecord) -> str:
        return self._mask(super().format(record))


def configure(level: str, mask: Callable[[str], str]) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Masking(mask))
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in _TALKATIVE:
        logging.getLogger(name).setLevel(max(logging.WARNING, logging.getLogger().level))
    # litellm writes through a handler of its own, past the mask. Its failures reach this log as Purser's.
    for name in ("LiteLLM", "LiteLLM Router", "LiteLLM Proxy"):
        logging.getLogger(name).disabled = True
    structlog.configure(
        processors=[
            structlog.stdlib.filter_by_level,
            structlog.dev.ConsoleRenderer(
                colors=False, pad_event_to=0, exception_formatter=structlog.dev.plain_traceback
            ),
        ],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.stdlib.BoundLogger,
    )
