"""Caps how many of one sender's mails are answered. That ends a loop with a machine that doesn't say it is one."""

from enum import Enum, auto

from pydantic import BaseModel

from channels.base import Bookmarks
from channels.email_settings import EmailSettings

HOUR, DAY = 3600, 86_400
SPARE_FOR_STOP = 5  # so that whoever has reached the cap can still stop their work


class Verdict(Enum):
    ANSWER = auto()
    SAY_SO = auto()  # the first mail over the cap
    IGNORE = auto()


class _Record(BaseModel):
    answered: dict[str, float] = {}  # each mail's time of arrival, by its key
    told_with: str = ""  # the key of the mail whose reply said that the cap is reached
    told_at: float = 0


async def count(
    bookmarks: Bookmarks, settings: EmailSettings, sender: str, key: str, arrived_at: float, *, is_stop: bool
) -> Verdict:
    """Counts one mail by the time of its arrival, so that a backlog is judged as it would have been at the time.

    A mail that is read again after a crash gets the same verdict, and counts once.
    """
    name = f"answered:{sender}"
    record = _Record.model_validate_json(await bookmarks.cursor(name) or "{}")
    if key in record.answered:
        return Verdict.ANSWER
    if key == record.told_with:
        return Verdict.SAY_SO
    record.answered = {earlier: at for earlier, at in record.answered.items() if at > arrived_at - DAY}
    spare = SPARE_FOR_STOP if is_stop else 0
    day_is_full = len(record.answered) >= settings.replies_per_day + spare
    hour_is_full = sum(at > arrived_at - HOUR for at in record.answered.values()) >= settings.replies_per_hour + spare
    if not (day_is_full or hour_is_full):
        record.answered[key], verdict = arrived_at, Verdict.ANSWER
    elif arrived_at - record.told_at > (DAY if day_is_full else HOUR):
        record.told_with, record.told_at, verdict = key, arrived_at, Verdict.SAY_SO
    else:
        return Verdict.IGNORE
    await bookmarks.save_cursor(name, record.model_dump_json())
    return verdict
