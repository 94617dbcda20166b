"""Separates what the sender wrote from their signature, and from the earlier mail that their client added."""

import re
from dataclasses import dataclass
from itertools import groupby

LONGEST_MARKER = 300  # characters in a line that a client writes
LONGEST_SIGNATURE = 15  # lines

_FORWARD = re.compile(
    r"[-\s]*(?:(?:begin )?forwarded message|weitergeleitete nachricht|anfang der weitergeleiteten nachricht"
    r"|(?:inicio del )?mensaje reenviado|пересылаемое сообщение|转发的?邮件)\s?(?::|-{2,})",
    re.IGNORECASE,
)
_ORIGINAL = re.compile(
    r"-{2,}\s?(?:original message|ursprüngliche nachricht|mensaje original|исходное сообщение|原始邮件)\s?-{2,}",
    re.IGNORECASE,
)
# Outlook marks no line as quoted. It repeats the earlier mail's header, and all below that is history.
_FROM = re.compile(r"\*?(?:From|Von|De|От|发件人) ?[:\uff1a]")
_DATE = re.compile(
    r"\*?(?:Sent|Date|Gesendet|Datum|Enviado(?: el)?|Envoyé|Fecha|Отправлено|Дата|发送时间|日期) ?[:\uff1a]"
)
_ATTRIBUTION = re.compile(r"@|\d:\d\d|wrote|schrieb|escribió|écrit|пишет|написал|写道")
_WRAPPED_ATTRIBUTION = re.compile(r"(?:On|Am|El|Le) .*\d|.*\d:\d\d.*<$")
_FROM_A_PHONE = re.compile(r"(?:Sent from my|Get Outlook for|Enviado desde mi) .{1,50}|Von meinem .{1,30} gesendet")


@dataclass(frozen=True)
class Parts:
    own: str
    earlier: str = ""
    is_forwarded: bool = False


def separate(text: str, *, is_reply: bool, is_forward: bool) -> Parts:
    """In a mail that is neither a reply nor a forward, a quotation is the sender's own, and stays."""
    lines, below = text.split("\n"), []
    for at, line in enumerate(lines):
        marker = line.strip() if len(line) <= LONGEST_MARKER else ""
        says_forward = bool(_FORWARD.match(marker))
        if says_forward or ((is_reply or is_forward) and _begins_a_copy(marker, lines[at + 1 : at + 5])):
            lines, below, is_forward = lines[:at], lines[at:], is_forward or says_forward
            while lines and not lines[-1].strip("_- "):  # the rule above the copy
                lines.pop()
            break
    own, quoted = _without_quotations(lines) if is_reply or is_forward else (lines, [])
    return Parts(_without_signature(own), "\n".join([*quoted, *below]).strip(), is_forward)


def _begins_a_copy(line: str, following: list[str]) -> bool:
    return bool(_ORIGINAL.match(line) or (_FROM.match(line) and any(_DATE.match(one.strip()) for one in following)))


def _without_quotations(lines: list[str]) -> tuple[list[str], list[str]]:
    """Returns the sender's lines and the quoted ones. A quotation between two answers stays, as their context."""
    blocks = [(is_quoted, list(block)) for is_quoted, block in groupby(lines, lambda line: line.startswith(">"))]
    written = [at for at, (is_quoted, block) in enumerate(blocks) if not is_quoted and "".join(block).strip()]
    own: list[str] = []
    quoted: list[str] = []
    for at, (is_quoted, block) in enumerate(blocks):
        if not is_quoted:
            own += block
        elif (attribution := _pop_attribution(own)) or not (written and written[0] < at < written[-1]):
            quoted += [*attribution, *(line[1:].removeprefix(" ") for line in block)]
        else:
            own += block
    return own, quoted


def _pop_attribution(lines: list[str]) -> list[str]:
    """Removes and returns a closing "On Monday, Ada wrote:", which a client may have wrapped."""
    end = len(lines)
    while end and len(lines) - end < 3 and not lines[end - 1].strip():
        end -= 1
    last = lines[end - 1].strip() if end else ""
    if not (len(last) <= LONGEST_MARKER and last.endswith((":", "\uff1a")) and _ATTRIBUTION.search(last)):
        return []
    before = lines[end - 2].strip() if end > 1 else ""
    is_whole = _WRAPPED_ATTRIBUTION.match(last) or len(before) > LONGEST_MARKER
    start = end - 2 if not is_whole and _WRAPPED_ATTRIBUTION.match(before) else end - 1
    attribution = lines[start:end]
    del lines[start:]
    return attribution


def _without_signature(lines: list[str]) -> str:
    lines = "\n".join(lines).rstrip().split("\n")
    for at in range(max(len(lines) - LONGEST_SIGNATURE, 0), len(lines)):
        if lines[at].rstrip() == "--" or (at == len(lines) - 1 and _FROM_A_PHONE.fullmatch(lines[at].strip())):
            return "\n".join(lines[:at]).strip()
    return "\n".join(lines).strip()
