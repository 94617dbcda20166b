"""The cursor: up to what time one bot's messages are known to be stored."""

import time
from collections.abc import Iterable
from heapq import nlargest

from pydantic import BaseModel

from channels.messages import Incoming

# A platform may deliver events late or out of order, and its clock is not ours, so the cursor stays this far behind.
OVERLAP_SECONDS = 300
MOST_KEYS = 1000


class Cursor(BaseModel):
    since: float  # every message up to this time is stored, or is from before Purser's first start
    # The times of the later messages that are stored, by key. The inbox knows them too, but only for a week.
    stored: dict[str, float] = {}

    def note(self, messages: Iterable[Incoming]) -> None:
        self.stored.update((message.key, message.sent_at) for message in messages)

    def advance(self, heard_until: float) -> None:
        self.since = max(self.since, min(heard_until, time.time()) - OVERLAP_SECONDS)

    def merge(self, other: "Cursor") -> None:
        self.since = max(self.since, other.since)
        self.stored |= other.stored

    def dump(self) -> str:
        """Drops the keys that are no longer needed, and gives the text to save."""
        needed = (key for key, sent_at in self.stored.items() if sent_at > self.since)
        self.stored = {key: self.stored[key] for key in nlargest(MOST_KEYS, needed, key=self.stored.__getitem__)}
        return self.model_dump_json()
