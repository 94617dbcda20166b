"""Time zones, as people name them."""

import re
import unicodedata
from datetime import UTC, datetime
from functools import cache, reduce
from zoneinfo import ZoneInfo, available_timezones

from engine.values import nearest
from purser_common.language import phrase

# The zones to suggest for an abbreviation or an offset. Neither says whether the clocks change in summer.
_POPULOUS = (
    *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles", "America/Anchorage"),
    *("America/Halifax", "America/Sao_Paulo", "Europe/London", "Europe/Berlin", "Europe/Athens", "Europe/Moscow"),
    *("Africa/Lagos", "Africa/Johannesburg", "Africa/Nairobi", "Asia/Dubai", "Asia/Karachi", "Asia/Kolkata"),
    *("Asia/Jerusalem", "Europe/Dublin", "Asia/Jakarta", "Asia/Shanghai", "Asia/Hong_Kong", "Asia/Tokyo", "Asia/Seoul"),
    *("Australia/Perth", "Australia/Adelaide", "Australia/Sydney", "Pacific/Auckland"),
)


@cache
def _zones() -> dict[str, str]:
    """Zone names, keyed in lower case by the full name and by the city alone."""
    names = {name.lower(): name for name in sorted(available_timezones(), key=len, reverse=True)}
    return {key.rpartition("/")[2]: name for key, name in names.items() if not key.startswith("etc/")} | names


def zone_name(given: str) -> str:
    """The IANA name of a time zone, however it was capitalised or spaced. A city's name alone will do."""
    if given in ("UTC", *_POPULOUS):
        return given  # listing the zones opens some 600 files
    if found := _zones().get(_as_key(given)):
        return found
    if meant := _zones_meant(given.strip()):
        names = reduce(lambda one, other: phrase("{one} or {other}", one=one, other=other), meant[:3])
        # Translators: this and the next follow the name that was typed.
        raise ValueError(phrase("is not a known time zone; try a name such as {names}", names=names))
    raise ValueError(
        phrase("is not a known time zone; name the nearest large city that keeps your time, such as Europe/Berlin")
    )


def ignores_summer_time(name: str) -> bool:
    """Whether the zone is a bare offset, which people often take for their region's."""
    return name in ("GMT", "EST", "MST") or name.startswith("Etc/GMT")


def _as_key(given: str) -> str:
    plain = "".join(c for c in unicodedata.normalize("NFKD", given) if not unicodedata.combining(c))  # São Paulo
    return re.sub(r" ?[/\\] ?", "/", " ".join(plain.split())).replace(" ", "_").lower()


def _zones_meant(given: str) -> list[str]:
    from tzlocal.windows_tz import win_tz

    # Similar spelling misleads here: CEST is nearest to EST, and Etc/GMT+2 is two hours behind GMT, not ahead.
    if offset := re.fullmatch(r"(?i)(?:utc|gmt)? ?([-+]) ?(\d\d?)(?::?(\d\d))?", given):
        return _zones_showing("%z", f"{offset[1]}{offset[2]:0>2}{offset[3] or '00'}")
    if re.fullmatch(r"[A-Za-z]{2,3}[Tt]|[A-Z]{2,5}", given):
        return _zones_showing("%Z", given.upper())
    if windows := win_tz.get(given.title()):
        return [windows]
    close = nearest(_as_key(given), _zones(), likeness=0.8)
    return [_zones()[close]] if close else []


def _zones_showing(directive: str, text: str) -> list[str]:
    year = datetime.now(UTC).year
    moments = ((name, datetime(year, month, 15, tzinfo=ZoneInfo(name))) for name in _POPULOUS for month in (1, 7))
    return list(dict.fromkeys(name for name, moment in moments if moment.strftime(directive) == text))
