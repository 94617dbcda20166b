"""Reads a mail's header, which comes from anyone and may be malformed in any way."""

from contextlib import suppress
from datetime import UTC
from email import policy
from email.errors import InvalidHeaderDefect
from email.headerregistry import Address as Mailbox
from email.parser import HeaderParser
from email.utils import getaddresses, parsedate_to_datetime

from channels.email_settings import header_text, mailbox, person_id

LONGEST_PARSED = 2000  # characters; the library's time grows faster than a field's length


class Headers:
    def __init__(self, raw: bytes) -> None:
        parsed = HeaderParser().parsestr(raw.decode(errors="replace"))
        # In the mail's order, with names in lower case and values on one line.
        self.fields = [(name.lower(), " ".join(value.split())) for name, value in parsed.raw_items()]

    def all(self, name: str) -> list[str]:
        return [value for field, value in self.fields if field == name]

    def first(self, name: str) -> str:
        return next(iter(self.all(name)), "")

    def subject(self) -> str:
        return header_text(str(policy.default.header_factory("subject", self.first("subject")[:LONGEST_PARSED])))

    def author(self) -> Mailbox | None:
        """Returns the address in `From`, unless there are several or it could be read in more than one way."""
        written = self.all("from")
        if len(written) != 1 or len(written[0]) > LONGEST_PARSED:
            return None
        try:
            field = policy.default.header_factory("from", written[0])
            [found] = field.addresses
            author = mailbox(found.addr_spec.lower(), found.display_name)
        except Exception:  # the parser raises errors of many kinds on a malformed address
            return None
        return None if any(isinstance(defect, InvalidHeaderDefect) for defect in field.defects) else author

    def recipients(self) -> set[str]:
        """Returns the addresses in `To` and `Cc`."""
        found = set()
        for value in (*self.all("to"), *self.all("cc")):
            with suppress(RecursionError):
                for _, address in getaddresses([value]):
                    with suppress(ValueError):
                        found.add(person_id(address))
        return found

    def written_at(self) -> float | None:
        try:
            date = parsedate_to_datetime(self.first("date"))
            return date.replace(tzinfo=date.tzinfo or UTC).timestamp()
        except (ValueError, OverflowError):
            return None

    def language(self) -> str:
        return self.first("content-language").partition(",")[0].partition("(")[0].strip()[:35]
