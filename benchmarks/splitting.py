"""Whether the time to split and render an answer grows no faster than its length.

Each channel splits an answer of each shape, and renders every piece as it would for sending. That is done for 30,000
characters and for 300,000, with the parser's cache emptied. The figure is the CPU time of the long answer ÷ that of the
short one, for the shape where that is highest: 10 is linear, and 100 quadratic.

Text without any space has a target of its own. It is cut into 64 slices, and those again if they are longer than a
message. The long answer needs that second round and the short one doesn't. A third would begin at 4,096 messages.
"""

import gc
import random
import time
from collections.abc import Callable, Sequence
from email.headerregistry import Address as Mailbox
from functools import partial
from itertools import count

from benchmarks.figures import Figure, require
from channels.discord import rendering as discord
from channels.email import composing as email
from channels.markdown import parsing
from channels.matrix import rendering as matrix
from channels.messages import Outgoing
from channels.slack import rendering as slack
from channels.telegram import rendering as telegram

TIMES, TARGET, TARGET_WITHOUT_SPACES = 10, 20, 30
WITHOUT_SPACES = ("one word", "emoji")
_WORDS = (
    "the",
    "offer",
    "is",
    "cheaper",
    "for",
    "one",
    "year",
    "and",
    "dearer",
    "after",
    "that",
    "because",
    "support",
    "costs",
    "more",
    "at",
    "weekends",
)
_MAILBOX = Mailbox(addr_spec="ada@example.com")


def _words(chance: random.Random, number: int) -> str:
    return " ".join(chance.choices(_WORDS, k=number))


# For each shape: how the answer begins, and what is then added again and again.
SHAPES: dict[str, tuple[str, Callable[[random.Random, int], str]]] = {
    "prose": ("", lambda c, n: f"## Part {n}\n\n{_words(c, 40)} **{_words(c, 2)}**, `{n}`.\n\n{_words(c, 60)}.\n\n"),
    "one paragraph": ("", lambda c, n: f"{_words(c, 20)} *{n}*: {_words(c, 9)}. "),
    "short lines": ("", lambda c, n: f"{_words(c, 4)}\n"),
    "one word": ("", lambda c, n: f"{c.getrandbits(128):x}"),
    "one code block": ("```python\n", lambda c, n: f"    total_{n} = price[{n}] * 2  # {_words(c, 3)}\n"),
    "code blocks": ("", lambda c, n: f"```sh\necho {n}\n{_words(c, 9)}\n```\n\n"),
    "one table": ("| No. | Offer | Price |\n|--:|---|---|\n", lambda c, n: f"| {n} | {_words(c, 6)} | ${n % 97} |\n"),
    "one list": ("", lambda c, n: f"{n + 1}. {_words(c, 8)}\n"),
    "nested lists": ("", lambda c, n: f"{'  ' * (n % 6)}- {_words(c, 8)}\n"),
    "one quote": ("", lambda c, n: f"> {_words(c, 12)}\n"),
    "links": ("", lambda c, n: f"[{_words(c, 2)}](https://example.com/{n}) and https://example.org/a_{n}, "),
    "emoji": ("", lambda c, n: c.choice(("👩\u200d👩\u200d👧", "🇩🇪", "👍🏽", "🙂"))),
    "Chinese": ("", lambda c, n: "".join(c.choices("第一份报价在年内更便宜之后会贵", k=30)) + "**「重要」**。"),
}


def _for_telegram(piece: Outgoing) -> object:
    return telegram.as_rich(piece.markdown) or telegram.as_html(piece.markdown)


def _for_email(piece: Outgoing) -> bytes:
    return email.compose(_MAILBOX, _MAILBOX, piece, "<1@example.com>", None)


CHANNELS: dict[str, tuple[Callable[[Outgoing], Sequence[Outgoing]], Callable[[Outgoing], object]]] = {
    "Telegram": (telegram.split_message, _for_telegram),
    "Slack": (slack.split, partial(slack.message, format_=slack.Format.MARKDOWN)),
    "Discord": (discord.split, discord.new_message),
    "Matrix": (matrix.split, matrix.content),
    "Email": (email.split, _for_email),
}


def answer(shape: str, characters: int) -> str:
    opening, more = SHAPES[shape]
    chance, parts, length = random.Random(0), [opening], 0
    for number in count():
        parts.append(more(chance, number))
        if (length := length + len(parts[-1])) >= characters:
            break
    return "".join(parts)


def seconds(channel: str, text: str) -> float:
    split, render = CHANNELS[channel]
    parsing._parse_cached.cache_clear()
    gc.collect()
    gc.freeze()  # or a collection would look through all that was imported, in some measurements and not in others
    began = time.process_time()
    require([render(piece) for piece in split(Outgoing(markdown=text))], "an answer gave no piece")
    return time.process_time() - began


async def measure(short: int = 30_000) -> list[Figure]:
    figures = []
    for channel in CHANNELS:
        seconds(channel, answer("one table", 100))  # loads what the channel needs
        times = {shape: [seconds(channel, answer(shape, size)) for size in (short, short * TIMES)] for shape in SHAPES}
        ratios = {shape: long / brief for shape, (brief, long) in times.items()}
        without_spaces = max(ratios.pop(shape) for shape in WITHOUT_SPACES)
        figures += [
            Figure(f"{channel}, long prose", times["prose"][1], "s"),
            Figure(f"{channel}, long ÷ short", max(ratios.values()), at_most=TARGET),
            Figure(f"{channel}, long ÷ short, without spaces", without_spaces, at_most=TARGET_WITHOUT_SPACES),
        ]
    return figures
