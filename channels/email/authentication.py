"""Decides whether the receiving server vouches for the domain in a mail's `From` (RFC 8601).

Anyone can write an `Authentication-Results` field into a mail. The server puts its own above those, so only the top
ones are read.
"""

from collections.abc import Sequence
from itertools import dropwhile, takewhile
from typing import Any

import authres

from channels.email.headers import Headers

FIELD = "authentication-results"
LONGEST_FIELD = 8000
MOST_COMMENTS = 50


def doubt(headers: Headers, domain: str, trusted: Sequence[str]) -> str | None:
    """Says why the mail is not known to come from `domain`, or returns None if it is."""
    block = _top_block(headers)
    if not block:
        return "it has no Authentication-Results"
    if (server := server_of(headers)) is None:
        return "its top Authentication-Results can't be read, or names no server"
    if not is_trusted(server, trusted):
        return f"its top Authentication-Results is by {server[:100]}, which is not in email.authserv_id"
    own = list(takewhile(lambda field: field and field.authserv_id == server, map(_parsed, block)))
    dmarc, dkim = _results(own, "dmarc"), _results(own, "dkim")
    if any(result.result == "fail" for result in dmarc):
        return "it failed DMARC"
    if dmarc and all(result.result == "pass" and _domain(result, "from") == domain for result in dmarc):
        return None
    # A signature by a parent or a subdomain may be someone else's. Only DMARC can tell, so it has to be the same one.
    if any(result.result == "pass" and (_domain(result, "d") or _domain(result, "i")) == domain for result in dkim):
        return None
    return "it has no DMARC or DKIM pass for the domain in From"


def server_of(headers: Headers) -> str | None:
    """Returns the authserv-id of the top `Authentication-Results`."""
    field = _parsed(headers.first(FIELD))
    return str(field.authserv_id) if field else None


def is_trusted(server: str, trusted: Sequence[str]) -> bool:
    return any(server.endswith(name[1:]) if name.startswith("*.") else server == name for name in trusted)


def _top_block(headers: Headers) -> list[str]:
    from_the_first = dropwhile(lambda field: field[0] != FIELD, headers.fields)
    return [value for _, value in takewhile(lambda field: field[0] == FIELD, from_the_first)]


def _parsed(value: str) -> Any:
    # A comment may repeat the sender's words. If the library stumbles inside one, over a sign that it doesn't know or
    # over deep nesting, it reads the rest of that comment as results.
    if len(value) > LONGEST_FIELD or value.count("(") > MOST_COMMENTS or not (value.isascii() and value.isprintable()):
        return None
    try:
        return authres.parse_value(value)
    except authres.AuthResError:
        return None


def _results(fields: Sequence[Any], method: str) -> list[Any]:
    """Returns a method's results from the first field that has any, so that no later field can overrule it."""
    found = ([result for result in field.results if result.method == method] for field in fields)
    return next(filter(None, found), [])


def _domain(result: Any, name: str) -> str:
    values = (one.value for one in result.properties if (one.type, one.name) == ("header", name))
    return str(next(values, "")).rpartition("@")[2].lower()
