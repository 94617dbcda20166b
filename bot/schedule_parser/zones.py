"""A person's time zone: a name from the IANA database, or a fixed offset such as UTC+05:30."""

import re
from datetime import timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

from engine import zones
from engine.values import Refusal, shortened
from purser_common.language import phrase

MACHINE_ZONE = "local"  # what tzlocal calls a zone that the machine has the rules of, but no name for

_OFFSET = re.compile(r"(?:utc|gmt)?(?P<sign>[-+−–])(?P<hours>\d\d??)(?::?(?P<minutes>00|30|45))?", re.IGNORECASE)


def read(given: str) -> str:
    """Turns what a person typed into the zone's name to store. Raises Refusal."""
    if (offset := _offset("".join(given.split()))) is not None:
        if not timedelta(hours=-12) <= offset <= timedelta(hours=14):
            raise Refusal(phrase("Offsets go from UTC-12 to UTC+14."), code="bad_time_zone")
        return str(timezone(offset))
    try:
        return zones.zone_name(given[:100])
    except ValueError as error:
        # Translators: {problem} is such as "is not a time zone".
        raise Refusal(
            phrase("{name} {problem}.", name=shortened(given, 60), problem=error), code="bad_time_zone"
        ) from None


def named(name: str) -> tzinfo:
    if name == MACHINE_ZONE:
        import tzlocal

        return tzlocal.get_localzone()
    return ZoneInfo(name) if (offset := _offset(name)) is None else timezone(offset)


def ignores_summer_time(name: str) -> bool:
    """Whether the zone is a fixed offset, which people often mistake for their region's zone."""
    return _offset(name) is not None or zones.ignores_summer_time(name)


def _offset(text: str) -> timedelta | None:
    if not (found := _OFFSET.fullmatch(text)):
        return None
    size = timedelta(hours=int(found["hours"]), minutes=int(found["minutes"] or 0))
    return size if found["sign"] == "+" else -size
