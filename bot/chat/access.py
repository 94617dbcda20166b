"""The access check that every chat message and press passes. A stranger's message gets no further than this."""

from collections.abc import Callable
from functools import partial

from sqlalchemy import Connection

from bot.actions.people import redeem_admin_code, request_pairing
from bot.chat.request import Effect, Request
from bot.context import GatewayContext
from bot.records import chats, outbox, people
from channels.errors import Misconfigured
from channels.messages import Attention, Command, HomeOpened, Incoming, Press
from engine.requester import Requester
from engine.store.base import read_by_key
from engine.store.locks import of_chat, of_person, with_locks
from engine.store.prepared import read_ahead
from engine.store.text import mended
from purser_common.language import gettext, language_of


async def admit(gateway: GatewayContext, incoming: Incoming) -> Request | Effect:
    """Returns a Request if the sender is let in and addresses Purser. For any other message, returns its effect."""
    address, channel = incoming.address, gateway.channels[incoming.address.channel]
    person, content = f"{address.channel}:{incoming.sender.id}", incoming.content
    language = platform_language(incoming)

    def look_up(connection: Connection) -> tuple[str | None, str, bool, bool]:
        read_ahead(connection, people.query(person), chats.query(chats.whole_chat(address)))
        follows = incoming.attention is Attention.THREAD and _is_our_thread(connection, incoming)
        return (
            people.role(connection, gateway.config, person, address.chat),
            people.find(connection, person).name,
            follows,
            language is not None and language != chats.platform_language(connection, address),
        )

    role, known_name, in_our_thread, is_new_language = await read_by_key(gateway.services.store, look_up)
    if incoming.attention is not Attention.DIRECT and not in_our_thread:
        return _nothing
    name = incoming.sender.name or mended(await channel.name_of(incoming.sender.id))
    sender = Requester(person=person, name=name, place=address.chat_key, private=incoming.private)
    admin_code = content.argument if isinstance(content, Command) and content.name == "start" else ""
    redeemed = await gateway.do(redeem_admin_code, sender, admin_code) if admin_code else False
    if redeemed:
        return lambda _: gettext(
            "You are now an admin of this Purser. Try {command}.", command=f"`{channel.command_prefix}help`"
        )
    try:
        role = role or ("member" if await channel.vouches_for(incoming.sender.id) else None)
    except Misconfigured:
        role = None
    if role in ("admin", "member"):
        notes: list[Callable[[Connection], object]] = []
        if name and name != known_name:  # so that lists of people and of spending show more than an id
            notes.append(partial(people.change, person=person, name=name))
        if language and is_new_language:  # for messages that answer none of theirs, such as a reminder
            notes.append(partial(chats.note_platform_language, address=address, code=language))
        if notes:
            await gateway.services.store.write(with_locks(lambda db: [note(db) for note in notes], *locks_of(incoming)))
        requester = sender.model_copy(update={"admin": role == "admin", "reply_to": address.model_dump_json()})
        return Request(gateway, incoming, requester)
    if isinstance(content, Press):
        return lambda _: gettext("You are not on this bot's allow list.")
    asks = incoming.attention is Attention.DIRECT and not (isinstance(content, HomeOpened) or incoming.is_edit)
    pairs = gateway.config.intake.pairing and channel.capabilities.pairing and asks
    return (lambda connection: request_pairing(gateway.within(connection), sender)) if pairs else _nothing


def locks_of(incoming: Incoming) -> tuple[str, str]:
    """The locks under which a message takes effect: its whole chat's, and its sender's."""
    return of_chat(incoming.address.chat_key), of_person(f"{incoming.address.channel}:{incoming.sender.id}")


def platform_language(incoming: Incoming) -> str | None:
    """The sender's language on the platform, if Purser speaks it. It counts only in their private chat."""
    return language_of(incoming.sender.language) if incoming.private else None


async def is_admitted(gateway: GatewayContext, channel: str, own_id: str) -> bool:
    role = partial(people.role, config=gateway.config, person=f"{channel}:{own_id}")
    return await read_by_key(gateway.services.store, role) in ("admin", "member")


def _is_our_thread(connection: Connection, incoming: Incoming) -> bool:
    """Whether Purser has a conversation in the thread, or wrote its first message, such as a notification."""
    address, quoted = incoming.address, incoming.quoted
    if chats.conversation(connection, address) or (quoted and quoted.by_bot):
        return True
    return address.thread is not None and outbox.showing(connection, address, address.thread) is not None


def _nothing(connection: Connection) -> None:
    return None
