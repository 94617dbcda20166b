"""The `[email]` section of the config, and what counts as an address."""

import re
import unicodedata
from contextlib import suppress
from email.headerregistry import Address as Mailbox
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, SecretStr, field_validator, model_validator

from channels.settings import ChannelSettings, Ids

CHANNEL_NAME = "email"

# One plain address. Quotes, comments and the routing signs % and ! could each name a second recipient.
_ADDRESS = re.compile(
    r"(?!.*=\?)([\w#$&'*+/=?^{|}~-]+(?:\.[\w#$&'*+/=?^{|}~-]+)*)@((?u:[\w-]+(?:\.[\w-]+)*))", re.ASCII
)
_QUOTED = re.compile(r'"[^"]*"')
_LIST_ITEM = re.compile(r'(?:"[^"]*"|[^,;"])+')  # a comma inside a quoted name separates nothing
_HOST = r"^[\w.:-]+$"
_AUTHSERV_ID = re.compile(r"(?:\*\.[\w-]+\.)?[\w-]+(?:\.[\w-]+)*", re.ASCII)
_FOR_RECEIVING = ("imap_port", "imap_username", "authserv_id", "aliases")


class EmailSettings(ChannelSettings):
    """Without `imap_host`, the channel only sends."""

    host: str = Field(pattern=_HOST)
    port: int | None = Field(default=None, ge=1, le=65535)  # by default, the usual one for `security`
    username: str = ""
    password: SecretStr = SecretStr("")
    sender: str  # purser@example.com, or Purser <purser@example.com>
    security: Literal["starttls", "tls", "none"] = "starttls"
    ca_file: Path | None = None  # to trust a private certificate authority in place of the system's

    imap_host: str | None = Field(default=None, pattern=_HOST)
    imap_port: int | None = Field(default=None, ge=1, le=65535)  # by default, the usual one for `imap_security`
    imap_security: Literal["starttls", "tls", "none"] = "tls"
    imap_username: str = ""  # by default, the login is that for sending
    imap_password: SecretStr = SecretStr("")
    folder: str = Field(default="INBOX", pattern=r"^[^\x00-\x1f]+$")
    authserv_id: Ids = ()  # the receiving server's name in Authentication-Results
    aliases: Ids = ()  # the mailbox's addresses besides `sender`
    poll_seconds: float = Field(default=10, gt=0, le=600)
    replies_per_hour: int = Field(default=30, ge=1)  # for each sender
    replies_per_day: int = Field(default=150, ge=1, le=10_000)

    @property
    def receives(self) -> bool:
        return self.imap_host is not None

    @property
    def imap_login(self) -> tuple[str, SecretStr]:
        return (self.imap_username, self.imap_password) if self.imap_username else (self.username, self.password)

    @property
    def own_addresses(self) -> frozenset[str]:
        return frozenset({person_id(self.sender), *self.aliases})

    def lists(self, person: str) -> bool:
        """Says whether this section lets a person in, by their address or by its domain."""
        return person in (*self.admins, *self.allow, *self.allow_chats) or self.admits_domain_of(person)

    def admits_domain_of(self, person: str) -> bool:
        return f"@{person.rpartition('@')[2]}" in self.allow_chats

    @field_validator("admins", "allow", "aliases")
    @classmethod
    def _addresses(cls, items: tuple[str, ...]) -> tuple[str, ...]:
        try:
            return tuple(person_id(_bare(item)) for item in items)
        except ValueError:
            raise ValueError("expected addresses, such as ada@example.com; a domain goes in allow_chats") from None

    @field_validator("allow_chats")
    @classmethod
    def _domains_or_addresses(cls, items: tuple[str, ...]) -> tuple[str, ...]:
        try:
            return tuple(_domain_or_address(_bare(item)) for item in items)
        except ValueError:
            raise ValueError("expected domains or addresses, such as @example.com") from None

    @field_validator("authserv_id")
    @classmethod
    def _server_names(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        names = tuple(name.rstrip(";").lower() for name in names)
        if not all(map(_AUTHSERV_ID.fullmatch, names)):
            raise ValueError("expected a server's name, such as mx.example.com or *.example.com")
        return names

    @field_validator("security", "imap_security", mode="before")
    @classmethod
    def _in_any_case(cls, security: object) -> object:
        return security.strip().lower() if isinstance(security, str) else security

    @field_validator("sender")
    @classmethod
    def _is_one_mailbox(cls, sender: str) -> str:
        sender_mailbox(sender)
        return sender

    @model_validator(mode="after")
    def _has_both_credentials_or_neither(self) -> Self:
        if bool(self.username) != bool(self.password.get_secret_value()):
            raise ValueError("set both username and password, or neither")
        if bool(self.imap_username) != bool(self.imap_password.get_secret_value()):
            raise ValueError("set both imap_username and imap_password, or neither")
        return self

    @model_validator(mode="after")
    def _has_all_for_receiving_or_nothing(self) -> Self:
        if not self.receives:
            if given := [key for key in _FOR_RECEIVING if getattr(self, key)]:
                raise ValueError(f"{given[0]} is for receiving mail, which also needs imap_host")
        elif not self.imap_login[0]:
            raise ValueError("imap_host needs a login: set username and password, or imap_username and imap_password")
        elif not self.authserv_id:
            raise ValueError(
                "imap_host needs authserv_id, since anyone can forge From. It is the name that begins the top "
                "Authentication-Results line of a mail in this mailbox, such as mx.google.com"
            )
        return self

    def parse_recipients(self, to: str) -> list[str]:
        """Takes addresses that are separated by commas or semicolons, each with or without a name."""
        written = [part.strip() for part in _LIST_ITEM.findall(to) if part.strip()]
        # In "a@x Bob <b@x>" a comma is missing, and the first address would pass for part of Bob's name.
        if written and to.count('"') % 2 == 0 and all(_QUOTED.sub("", part).count("@") == 1 for part in written):
            with suppress(ValueError):
                # A reply code works in the chat that it was sent to, and a sender's chat is named in lower case.
                return [person_id(part) if self.receives else sender_mailbox(part).addr_spec for part in written]
        raise ValueError("should be an email address, or several with commas between them")


def mailbox(address: str, name: str = "") -> Mailbox:
    """Checks one plain address. Raises ValueError for anything else."""
    if len(address) <= 254 and (match := _ADDRESS.fullmatch(address)):
        try:
            return Mailbox(header_text(name), match[1], match[2].encode("idna").decode())
        except UnicodeError:
            pass
    raise ValueError("must be one address, such as name@example.com")


def sender_mailbox(sender: str) -> Mailbox:
    """Reads `name@example.com` or `Name <name@example.com>`."""
    if sender.endswith(">"):
        name, _, address = sender[:-1].rpartition("<")
        return mailbox(address, name.strip().strip('"'))
    return mailbox(sender)


def person_id(address: str) -> str:
    """Returns the one form in which an address names a person."""
    return sender_mailbox(address).addr_spec.lower()


def _bare(item: str) -> str:
    """Takes an id as Purser shows it, with the channel's name in front."""
    return re.sub(rf"(?i)^{CHANNEL_NAME}:", "", item)


def _domain_or_address(item: str) -> str:
    name, _, domain = item.rpartition("@")
    return person_id(item) if name not in ("", "*") else person_id(f"x@{domain}").removeprefix("x")


def header_text(text: str) -> str:
    """Makes a text safe for a header. An =?encoded?= word is broken up, because it could hide a line break."""
    printable = "".join(" " if unicodedata.category(char) in ("Cc", "Cs") else char for char in text)
    return " ".join(printable.split()).replace("=?", "= ?")
