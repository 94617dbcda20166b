"""Signals between processes, as NOTIFY's payloads. Each holds its writer's name and then signals, one to a line."""

import json
from collections.abc import Iterable

from engine.store.base import Signal, Topic
from engine.store.pipeline import Bound

CHANNEL = "purser"
LARGEST_NOTICE = 7000  # bytes; Postgres allows 8000

_NOTIFY = f"SELECT pg_notify('{CHANNEL}', $1)"


def statements(writer: str, signals: Iterable[Signal]) -> list[Bound]:
    """Commits that notify go one at a time, so the signal of every settlement is only sent while some call waits."""
    distinct = list(dict.fromkeys(signals))
    always = _payloads(writer, [signal for signal in distinct if signal[0] is not Topic.ACCOUNT])
    for_waiters = _payloads(writer, [signal for signal in distinct if signal[0] is Topic.ACCOUNT])
    return [
        *(Bound(_NOTIFY, (payload,)) for payload in always),
        *(Bound(f"{_NOTIFY} WHERE EXISTS (SELECT FROM waiters)", (payload,)) for payload in for_waiters),
    ]


def parsed(notice: str) -> tuple[str, list[Signal]]:
    """The writer's name, and the signals. A newer release may send topics that this one doesn't know."""
    writer, *lines = notice.split("\n")
    return writer, [(Topic[topic], key) for topic, key in map(json.loads, lines) if topic in Topic.__members__]


def _payloads(writer: str, signals: list[Signal]) -> list[str]:
    payloads: list[str] = []
    for topic, key in signals:
        if len(line := json.dumps([topic.name, key])) > LARGEST_NOTICE // 2:
            line = json.dumps(["ELSEWHERE", ""])
        if not payloads or len(payloads[-1]) + len(line) > LARGEST_NOTICE:
            payloads.append(writer)
        payloads[-1] += f"\n{line}"
    return payloads
