"""Keeps the stored hooks in step with the config, and sees to the deliveries of a hook that has left it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from bot.actions.context import Context
from bot.cards import hooks as cards
from bot.records import chats, hooks, outbox
from bot.records.hooks import KEPT_SECONDS, Hook
from channels.messages import Outgoing
from engine.money import micro
from engine.run import listing


def is_needed(context: Context) -> bool:
    stored = hooks.everything(context.connection)
    return bool(_changed(context, stored) or _expired(context, stored))


def sync(context: Context) -> None:
    connection, stored = context.connection, hooks.everything(context.connection)
    for hook in _changed(context, stored):
        hooks.save(connection, hook)
        if hook.removed_at and (count := hooks.backlog(connection, hook.name).count):
            _tell(context, hook, partial(cards.removed, hook.name, count, KEPT_SECONDS // 86_400))
    for hook in _expired(context, stored):
        if count := hooks.backlog(connection, hook.name).count:
            _tell(context, hook, partial(cards.discarded, hook.name, count))
        hooks.discard(connection, hook.name)


def _changed(context: Context, stored: dict[str, Hook]) -> list[Hook]:
    """The hooks whose rows are missing or out of date, as they should be."""
    config = context.config
    wanted = {name: replace(hook, removed_at=hook.removed_at or context.now) for name, hook in stored.items()}
    for name, settings in config.hooks.items():
        chat, before = settings.chat(config.channel_settings), stored.get(name)
        if chat is None:
            wanted.pop(name, None)
            continue
        if before and chats.has_moved(context.connection, chat, before.address):  # the config still has its old id
            chat = before.address
        last_run_id = before.last_run_id if before else None
        wanted[name] = Hook(
            name, chat.chat_key, micro(settings.monthly_usd), list(settings.managers), last_run_id=last_run_id
        )
    return [hook for name, hook in wanted.items() if hook != stored.get(name)]


def _expired(context: Context, stored: dict[str, Hook]) -> list[Hook]:
    """The hooks that were removed long ago. One stays while its run does, since the ledger reads its cap."""
    return [
        hook
        for hook in stored.values()
        if hook.name not in context.config.hooks
        and (hook.removed_at or context.now) < context.now - KEPT_SECONDS
        and not listing.search(context.connection, live=True, id=hook.last_run_id or "")
    ]


def _tell(context: Context, hook: Hook, word: Callable[[], Outgoing]) -> None:
    if hook.address.channel in context.config.channel_settings:
        with chats.speaking_in(context.connection, context, hook.address):
            outbox.put(context.connection, hook.address, word())
