"""Checks that someone who starts a run over the API may have it answer in a chat."""

from bot.config.errors import InvalidSettings
from bot.config.hooks import chat_named
from bot.context import GatewayContext
from bot.errors import Forbidden, NotNow
from channels.errors import ChannelError, Misconfigured, RateLimited, Unavailable
from channels.messages import Address
from engine.requester import Requester


async def checked(gateway: GatewayContext, by: Requester, to: str) -> tuple[Requester, Address]:
    """Returns the requester as if they had asked in that chat, and the chat. Raises Refusal.

    So a run for a group uses the group's memory and documents, and not the person's own.
    """
    try:
        chat = chat_named(to, gateway.config.channel_settings)
    except ValueError as error:
        raise InvalidSettings({"to": f"{error}."}) from None
    is_their_own = chat.chat_key == by.person
    if not (by.admin or is_their_own or await _may_post(gateway, by.person, chat)):
        text = "A run can answer only in your private chat, or in a chat that Purser is in and that you can write in."
        raise Forbidden(text, code="not_your_chat", to=chat.chat_key)
    there = {"place": chat.chat_key, "private": is_their_own, "reply_to": chat.model_dump_json(), "remote": True}
    return by.model_copy(update=there), chat


async def _may_post(gateway: GatewayContext, person: str, chat: Address) -> bool:
    channel, _, own_id = person.partition(":")
    try:
        return channel == chat.channel and await gateway.channels[channel].may_post(own_id, chat.chat)
    except (Unavailable, RateLimited):
        raise NotNow(f"{channel.title()} can't be asked just now who is in that chat. Try again shortly.") from None
    except Misconfigured as error:
        text = f"Purser can't see who is in that chat: {error}"
        raise Forbidden(text, code="not_your_chat", to=chat.chat_key) from None
    except ChannelError:  # no such chat, or one that the bot isn't in; saying which would tell of private chats
        return False
