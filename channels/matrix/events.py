"""Matrix events. Any client can put any JSON into one, so a field of the wrong type reads as a missing one."""

import re
from dataclasses import dataclass
from typing import Any, Self

Json = dict[str, Any]

MESSAGE, REACTION, MEMBER = "m.room.message", "m.reaction", "m.room.member"
EDIT, THREAD, ANNOTATION = "m.replace", "m.thread", "m.annotation"
# In each of Purser's messages: the buttons' payloads by their labels. So a press needs nothing from a database.
BUTTONS = "purser.buttons"

_EVENT_ID = re.compile(r"\$[\w+/=-]{1,255}(?::[\w.:\[\]-]{1,255})?", re.ASCII)


def table_at(value: object, *path: str) -> Json:
    found = _at(value, path)
    return found if isinstance(found, dict) else {}


def text_at(value: object, *path: str) -> str:
    found = _at(value, path)
    return found if isinstance(found, str) else ""


def number_at(value: object, *path: str) -> int | None:
    found = _at(value, path)
    return found if type(found) is int and found >= 0 else None


def list_at(value: object, *path: str) -> list[Any]:
    found = _at(value, path)
    return found if isinstance(found, list) else []


def id_at(form: re.Pattern[str], value: object, *path: str) -> str:
    """Reads an id that will go into a request. A proxy would refuse a very long or odd one, as if in an outage."""
    found = text_at(value, *path)
    return found if form.fullmatch(found) else ""


def _at(value: object, path: tuple[str, ...]) -> object:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


@dataclass(frozen=True)
class Event:
    id: str
    type: str
    sender: str
    sent_at: float
    content: Json  # empty once the event has been deleted
    state_key: str | None
    unsigned: Json  # what the homeserver adds

    @classmethod
    def of(cls, raw: object) -> Self:
        state_key = _at(raw, ("state_key",))
        return cls(
            id=text_at(raw, "event_id"),
            type=text_at(raw, "type"),
            sender=text_at(raw, "sender"),
            sent_at=(number_at(raw, "origin_server_ts") or 0) / 1000,
            content=table_at(raw, "content"),
            state_key=state_key if isinstance(state_key, str) else None,
            unsigned=table_at(raw, "unsigned"),
        )

    def related(self, kind: str) -> str | None:
        """Returns the id of the event that this one edits, reacts to or is threaded under, if it is of that kind."""
        relation = table_at(self.content, "m.relates_to")
        return (id_at(_EVENT_ID, relation, "event_id") or None) if relation.get("rel_type") == kind else None

    @property
    def replies_to(self) -> str | None:
        """Leaves out the reply that a message in a thread pretends to be, for clients that show no threads."""
        relation = table_at(self.content, "m.relates_to")
        pretends = self.related(THREAD) and relation.get("is_falling_back")
        return None if pretends else id_at(_EVENT_ID, relation, "m.in_reply_to", "event_id") or None

    @property
    def reaction(self) -> str:
        return text_at(self.content, "m.relates_to", "key")

    @property
    def latest_content(self) -> Json:
        """Returns the content after the last edit, which the homeserver adds to an event that is fetched."""
        edit = Event.of(table_at(self.unsigned, "m.relations", EDIT))
        return (self.content and edit.sender == self.sender and table_at(edit.content, "m.new_content")) or self.content

    def membership_of(self, user: str) -> str | None:
        """Returns the user's membership if this event changes it. A new display name repeats the old membership."""
        now, before = text_at(self.content, "membership"), text_at(self.unsigned, "prev_content", "membership")
        return now if self.type == MEMBER and self.state_key == user and now != before else None


def events_at(value: object, *path: str) -> list[Event]:
    return [Event.of(raw) for raw in list_at(value, *path)]
