"""Checks a budget's ids against the configured channels. A wrong id would match nothing, and so limit nothing."""

from bot.config import ids
from bot.config.schema import Config
from engine.budget.settings import OTHER_PLACES, BudgetSettings

_OWN_PAYERS = ("terminal", "library", "purser", "hook")  # they spend as people do, but are on no channel


def problems(config: Config, budget: BudgetSettings) -> dict[str, str]:
    """For each of the budget's lists that has an id which can't be right, the reason."""
    found: dict[str, str] = {}
    for key in ("chats", "people", "managers"):
        for item in getattr(budget, key):
            if item not in OTHER_PLACES and (why := _problem(config, item, is_chat=key == "chats")):
                found.setdefault(key, why)
    return found


def _problem(config: Config, item: str, *, is_chat: bool) -> str | None:
    channel, channels = item.partition(":")[0], config.channel_settings
    if channel in _OWN_PAYERS and channel not in channels and not is_chat:
        return None
    return ids.problem(channels, item, is_chat=is_chat)
