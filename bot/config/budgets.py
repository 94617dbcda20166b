"""Checks a budget's ids against the configured channels. A wrong id would match nothing, and so limit nothing."""

from pydantic import ValidationError

from bot.config.schema import Config
from channels.settings import Section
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
    channel, _, own_id = item.partition(":")
    if (section := config.channel_settings.get(channel)) is None:
        return None if channel in _OWN_PAYERS and not is_chat else f"the config has no [{channel}]."
    # A person's id also stands for their private chat.
    if is_chat and _as_listed(section, "allow", own_id) == own_id:
        return None
    if isinstance(read := _as_listed(section, "allow_chats" if is_chat else "allow", own_id), str):
        return None if read == own_id else f"{item} should be written {channel}:{read}."
    return f"{item} is not the id of a {'chat' if is_chat else 'person'} on {channel.title()}."


def _as_listed(section: Section, key: str, own_id: str) -> str | None:
    """The id as the channel reads it in one of its own allow lists, or None if it is refused there."""
    if key not in type(section).model_fields:
        return own_id
    try:
        listed: tuple[str, ...] = getattr(section.model_validate({**dict(section), key: [own_id]}), key)
    except ValidationError as error:
        return None if any(problem["loc"][:1] == (key,) for problem in error.errors()) else own_id
    return listed[0]
