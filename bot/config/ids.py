"""Checks the id of a person or a chat, such as slack:U0123ABCD, against the form that its channel gives to ids."""

from collections.abc import Mapping

from pydantic import ValidationError

from channels.settings import Section


def problem(channels: Mapping[str, Section], item: str, *, is_chat: bool) -> str | None:
    """Says why an id could never match, or returns None if it could."""
    channel, _, own_id = item.partition(":")
    if (section := channels.get(channel)) is None:
        return f"the config has no [{channel}]."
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
