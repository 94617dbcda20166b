"""Decides from its header whether a mail was written to Purser by the person that it names."""

import re
from email.headerregistry import Address as Mailbox

from channels.email import authentication
from channels.email.headers import Headers
from channels.email_settings import EmailSettings

_MACHINE_FIELDS = ("list-id", "list-unsubscribe", "x-autoreply", "x-autorespond", "x-failed-recipients")
_MACHINE_NAME = re.compile(r"mailer-daemon|postmaster|(?:no|do[-_.]?not)[-_.]?reply(?:[-+].*)?")


class Ignored(Exception):
    """A mail gets no answer. The text says why, for the log and for `purser doctor`."""


class FromAMachine(Ignored):
    """The mail is automatic, such as an out-of-office reply."""


def author_of(headers: Headers, settings: EmailSettings) -> Mailbox:
    """Returns who wrote the mail. Raises Ignored if it must not be answered, whoever is on the allow list."""
    if (author := headers.author()) is None:
        raise Ignored("its From is not one plain address")
    if author.addr_spec in settings.own_addresses:
        raise Ignored("it is from Purser's own address")
    if sign := _sign_of_a_machine(headers, author):
        raise FromAMachine(f"a machine sent it ({sign})")
    # A signed mail keeps its pass when someone who received it sends it on to Purser.
    recipients = headers.recipients()
    if settings.own_addresses.isdisjoint({*recipients, *map(_without_tag, recipients)}):
        raise Ignored("its To and Cc name neither email.sender nor one of email.aliases")
    if doubt := authentication.doubt(headers, author.domain, settings.authserv_id):
        raise Ignored(doubt)
    return author


def _sign_of_a_machine(headers: Headers, author: Mailbox) -> str | None:
    """Names what marks the mail as automatic (RFC 3834). Answering such a mail could start a loop."""
    if any(_keyword(value) != "no" for value in headers.all("auto-submitted")):
        return "Auto-Submitted"
    if headers.all("return-path") and "@" not in headers.first("return-path"):
        return "an empty Return-Path"
    if any(_keyword(value) in ("bulk", "list", "junk", "auto_reply") for value in headers.all("precedence")):
        return "Precedence"
    if _keyword(headers.first("content-type")) == "multipart/report":
        return "a delivery report"
    if _MACHINE_NAME.fullmatch(author.username):
        return "its address"
    return next((name.title() for name in _MACHINE_FIELDS if headers.all(name)), None)


def _keyword(value: str) -> str:
    return re.split(r"[;( ]", value.lower(), maxsplit=1)[0]


def _without_tag(address: str) -> str:
    name, _, domain = address.rpartition("@")
    return f"{name.partition('+')[0]}@{domain}"
