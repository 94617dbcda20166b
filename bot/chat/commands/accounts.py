"""`/accounts`: the sender's sign-ins to MCP servers, and the private link that makes one."""

from bot.actions import connected_accounts
from bot.actions.connected_accounts import Offer
from bot.cards.text import escaped, lines, paragraphs, quoted
from bot.chat.commands.console import send_in_private
from bot.chat.request import DEAD_BUTTON, Effect, Request
from bot.records.credentials import LINK_SECONDS
from engine import questions
from engine.values import Refusal
from purser_common.language import gettext, ngettext


async def accounts(request: Request) -> Effect:
    verb, _, server = request.text.partition(" ")
    match verb.lower(), server.strip():
        case (("" | "list"), ""):
            return await _list(request)
        case "connect", server if server:
            return await _send_link(request, server)
        case "disconnect", server if server:
            owner = await request.gateway.do(connected_accounts.disconnect, request.requester, server)
            outcome = await connected_accounts.revoke(request.services, server, owner)
            return lambda _: escaped(outcome)
    return lambda _: _how(request)


async def link_pressed(request: Request, question_id: str) -> Effect:
    asked = await request.services.store.read(lambda connection: questions.find(connection, question_id))
    if not asked or (question := asked[0].question).kind != "sign_in":
        raise Refusal(DEAD_BUTTON)
    if not question.admin_only:
        question.require_may_answer(request.requester)
    return await _send_link(request, question.server)


async def _send_link(request: Request, server: str) -> Effect:
    gateway = request.gateway
    link = await gateway.do(connected_accounts.make_link, request.requester, server, chat=request.address.chat)
    text = paragraphs(
        f"<{link}>",
        ngettext(
            "Open this link to sign in to {server}. It works once, for {count} minute, and also signs you in to the "
            "console. Don't pass it on.",
            "Open this link to sign in to {server}. It works once, for {count} minutes, and also signs you in to the "
            "console. Don't pass it on.",
            LINK_SECONDS // 60,
            server=quoted(server, 60),
        ),
        None if gateway.config.web.public_url else escaped(connected_accounts.ONLY_HERE),
        gettext("`purser serve` has to be running for the link to open.")
        if request.address.channel == "terminal"
        else None,
    )
    return await send_in_private(request, text)


async def _list(request: Request) -> Effect:
    offers = await connected_accounts.offers(request.services, request.requester)
    text = (
        paragraphs(lines(*map(_line, offers)), _how(request)) if offers else gettext("No service here takes a sign-in.")
    )
    return lambda _: text


def _line(offer: Offer) -> str:
    if not offer.grant:
        # Translators: this and the next two are states of a person's account at another service.
        state = gettext("not connected")
    else:
        state = gettext("needs signing in again") if offer.grant.lapsed else gettext("connected")
    if offer.shared:
        state = gettext("{state} (one account for everyone)", state=state)
    return f"- **{quoted(offer.server, 60)}**: {state}"


def _how(request: Request) -> str:
    connect, disconnect = (request.command(f"accounts {verb} NAME") for verb in ("connect", "disconnect"))
    return gettext(
        "{connect} sends you a private link to sign in. {disconnect} ends a sign-in.",
        connect=connect,
        disconnect=disconnect,
    )
