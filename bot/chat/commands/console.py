"""`/console`: sends a link that signs the sender in to the console."""

from bot.actions.credentials import make_link
from bot.cards.text import paragraphs
from bot.chat.request import Effect, Request
from bot.config.addresses import sign_in_link
from bot.records import credentials, people
from channels.errors import ChatMoved, Misconfigured, Undeliverable
from channels.messages import Outgoing
from engine.values import Refusal
from purser_common.language import gettext, ngettext, phrase


async def link(request: Request) -> Effect:
    requester, settings = request.requester, request.gateway.config.web
    code = await request.gateway.do(make_link, requester, chat=request.address.chat)
    text = paragraphs(
        f"<{sign_in_link(settings, code)}>",
        ngettext(
            "This link signs you in to the console. It works once, for {count} minute. Don't pass it on.",
            "This link signs you in to the console. It works once, for {count} minutes. Don't pass it on.",
            credentials.LINK_SECONDS // 60,
        ),
        None
        if settings.public_url
        else gettext(
            "It works only on the machine that Purser runs on, because the config has no `public_url` under `[web]`."
        ),
    )
    return await send_in_private(request, text)


async def send_in_private(request: Request, text: str) -> Effect:
    """Sends a message that holds a sign-in link."""
    requester = request.requester
    address = request.address if requester.private else people.private_chat(requester.person)
    try:
        # Not through the outbox, which would keep the link in the database.
        await request.channel.send(address, Outgoing(markdown=text))
    except (Undeliverable, Misconfigured, ChatMoved):
        raise Refusal(
            phrase("I can't write to you in private. Open a private chat with me, and ask here again.")
        ) from None
    return lambda _: None if requester.private else gettext("I have sent you the link in private.")
