"""Buttons as reactions. The bot reacts to its own message with each label, and a person presses one by joining in."""

import secrets

from channels.matrix.account import Account
from channels.matrix.api import Refused
from channels.matrix.chores import Chore
from channels.matrix.events import ANNOTATION, REACTION

MOST_IN_A_QUESTION = 3  # A message with more buttons is a receipt or a list, which no work is waiting on.
# How much of the homeserver's allowance is left for messages, before each kind of change is made.
SPARE_FOR_OPTIONAL, SPARE_FOR_REMOVAL = 2, 4


def importance(chore: Chore) -> int:
    return 0 if not chore.labels else 1 if len(chore.labels) > MOST_IN_A_QUESTION else 2


class Buttons:
    def __init__(self, account: Account) -> None:
        self._account = account

    async def step(self, chore: Chore) -> float | None:
        """Adds or removes one reaction, to bring a message nearer to showing exactly the chore's labels."""
        account = self._account
        spare = (SPARE_FOR_REMOVAL, SPARE_FOR_OPTIONAL, 0)[importance(chore)]
        if wait := account.pace.wait_for(spare=spare):
            return wait
        me, reactions = await account.user(), account.relations(chore.room, chore.event, ANNOTATION, REACTION)
        shown = {one.reaction: one.id async for one in reactions if one.sender == me and one.reaction}
        missing = [label for label in chore.labels if label not in shown]
        outdated = [event_id for label, event_id in shown.items() if label not in chore.labels]
        if missing:
            await self._add(chore, missing[0])
        elif outdated:
            await account.delete(chore.room, outdated[0])
        return 0 if len(missing) + len(outdated) > 1 else None

    async def _add(self, chore: Chore, label: str) -> None:
        content = {"m.relates_to": {"rel_type": ANNOTATION, "event_id": chore.event, "key": label}}
        try:
            # A label may come back after it was removed, so the transaction can't be named after it.
            await self._account.send(chore.room, REACTION, content, secrets.token_hex(16))
        except Refused as refusal:
            if refusal.code != "M_DUPLICATE_ANNOTATION":
                raise
