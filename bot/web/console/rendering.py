"""Templates, and the filters that they use. Every value is masked and escaped on its way into a page."""

import hashlib
import json
import re
from datetime import datetime
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bot.actions.spending import chat_name
from bot.cards.evidence import tally
from bot.cards.questions import much_is_assumed
from bot.cards.text import counted, duration, visible
from bot.web.console.marking import marked
from channels.markdown import to_web_html
from engine.budget.usage import about_assumed, own_key_in_words
from engine.money import cost_in_parts, cost_in_words, dollars, exact_usd
from engine.questions import name_of
from engine.services import Services
from engine.values import shortened

if TYPE_CHECKING:
    from jinja2 import Environment

STATIC = Path(__file__).parent / "static"


class Renderer:
    def __init__(self, services: Services) -> None:
        self._services = services

    def render(self, template: str, values: dict[str, Any]) -> str:
        return self._environment.get_template(template).render(values)

    @cached_property
    def _environment(self) -> "Environment":
        from jinja2 import Environment, PackageLoader, StrictUndefined
        from markupsafe import Markup

        mask, html = self._services.mask, lru_cache(maxsize=256)(_as_html)
        environment = Environment(
            loader=PackageLoader("bot.web.console"),
            autoescape=True,
            undefined=StrictUndefined,
            finalize=lambda value: mask(value) if type(value) is str else "" if value is None else value,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters |= {
            "dollars": dollars,
            "exact_usd": exact_usd,
            "chat_name": chat_name,
            "cost_in_parts": cost_in_parts,
            "cost_in_words": cost_in_words,
            "about_assumed": about_assumed,
            "own_key_in_words": own_key_in_words,
            "much_is_assumed": much_is_assumed,
            "duration": duration,
            "counted": counted,
            "limit_name": name_of,
            "shortened": lambda text, length: shortened(mask(text), length),
            "beginning": lambda text, length: _beginning(mask(text), length),
            "markdown": lambda text: Markup(html(mask(text))),
            "marked": lambda text, trace: Markup(marked(mask(text), trace.findings if trace else (), html)),
            "tally": tally,
            "arguments": lambda text: spelled_out(mask(text)),
            "moment": self._moment,
            "kind": lambda value: type(value).__name__,
            "grouped": "{:,}".format,
        }
        files = b"".join(path.read_bytes() for path in sorted(STATIC.iterdir()))
        environment.globals["build"] = hashlib.sha256(files).hexdigest()[:10]
        return environment

    def _moment(self, timestamp: float, *, seconds: bool = False) -> str:
        periods = self._services.periods
        when = datetime.fromtimestamp(timestamp, periods.zone)
        year = "" if when.year == periods.today(self._services.clock()).year else f" {when.year}"
        return f"{when.day} {when:%b}{year}, {when:%H:%M}" + (f":{when:%S}" if seconds else "")


def spelled_out(arguments: str) -> str:
    """Writes out a tool call's arguments with nothing hidden. A character that can't be seen is shown as its code."""
    try:
        named = json.loads(arguments).items()
        text = "\n".join(f"{k}: {v if isinstance(v, str) else json.dumps(v, ensure_ascii=False)}" for k, v in named)
        if len(named) > 1 and text.count("\n") >= len(named):  # a value's own lines could pass for other arguments
            text = json.dumps(dict(named), indent=2, ensure_ascii=False)
    except (ValueError, AttributeError, RecursionError):
        text = arguments
    return visible(text)


def _as_html(markdown: str) -> str:
    # The content security policy allows no style attribute, and a table's columns are aligned with one.
    return re.sub(r'<(t[hd]) style="text-align:(\w+)">', r'<\1 class="\2">', to_web_html(markdown))


def _beginning(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}\n… and {len(text) - length:,} more characters"
