"""Stores a delivery whose sender has been checked, within its hook's rate and the room for waiting deliveries."""

import math

from bot.actions.context import Context
from bot.cards import hooks as cards
from bot.errors import Conflict, Missing, NotNow, TooOften
from bot.records import chats, hooks, outbox
from bot.records.hooks import Delivery
from engine.services import DAY
from engine.store.locks import lock
from engine.values import Refusal
from purser_common.language import phrase

MOST_WAITING = 5000  # deliveries of one hook
MOST_WAITING_BYTES = 20 * 2**20  # one run takes them all, in one source


def unknown_hook() -> Missing:
    return Missing("There is no such hook.", code="unknown_hook")


def lock_name(name: str) -> str:
    """The lock under which a hook's deliveries are counted and stored, one after another."""
    return f"deliveries {name}"


def receive(context: Context, name: str, delivery: Delivery) -> bool | Refusal:
    """Stores a delivery, and returns False if it had been stored before.

    For lack of room it returns a refusal. Raising that would roll back the notice to the hook's chat.
    """
    connection, config = context.connection, context.config
    if name not in config.hooks:
        raise unknown_hook()
    if (chat := config.hooks[name].chat(config.channel_settings)) is None:
        raise NotNow("The hook's channel is new in the config, and works only after a restart.")
    lock(connection, lock_name(name))
    if (digest := hooks.digest_under(connection, name, delivery.key)) is not None:
        if digest != delivery.digest:
            raise Conflict("That delivery id has already been used, with another body.", code="key_reused")
        return False
    if refusal := _lack_of_room(context, name, delivery):
        # Neither GitHub nor Alertmanager repeats a request after a 429, so people have to hear of it.
        slot = cards.slot(name, f"{refusal.code}:{context.now // DAY}")
        with chats.speaking_in(connection, config, chat):
            outbox.put_once(connection, chat, cards.turning_away(name, str(refusal)), slot)
        return refusal
    hooks.add(connection, name, delivery, context.now)
    return True


def _lack_of_room(context: Context, name: str, delivery: Delivery) -> Refusal | None:
    most, minute_began = context.config.hooks[name].per_minute, context.now - 60
    count, first_at = hooks.arrivals_after(context.connection, name, minute_began)
    if count >= most:
        return TooOften(
            phrase("The hook takes at most {limit} deliveries a minute.", limit=most),
            math.ceil(first_at - minute_began),
        )
    backlog = hooks.backlog(context.connection, name)
    if backlog.count >= MOST_WAITING or backlog.size + delivery.size > MOST_WAITING_BYTES:
        text = phrase(
            "No more than {count} deliveries or {size} MB can wait for the hook's next run.",
            count=MOST_WAITING,
            size=MOST_WAITING_BYTES >> 20,
        )
        return NotNow(text, code="hook_full")
    return None
