"""Connecting accounts at MCP servers by OAuth, listing them and disconnecting them."""

import asyncio
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from bot.actions import credentials
from bot.actions.context import Context
from bot.config import addresses
from bot.errors import Forbidden, Missing
from bot.records import audit
from engine.errors import ToolError
from engine.requester import Requester
from engine.tools.mcp import grants
from engine.tools.mcp.errors import SignInNeeded
from engine.tools.mcp.grants import SHARED, Grant
from engine.values import NeedsAdmin, Refusal, did_you_mean
from purser_common.language import joined, phrase

if TYPE_CHECKING:
    from bot.config.schema import Config
    from engine.services import Services

PROBE_SECONDS = 5  # for a server to say whether it wants a sign-in, while a person waits for a list
REVOKE_EVERY_SECONDS = 60
ONLY_HERE = phrase(
    "Signing in works only in a browser on Purser's machine, because the config has no public_url under [web]."
)


@dataclass(frozen=True)
class Offer:
    """A server that takes a sign-in, and the one that a person's requests would use."""

    server: str
    shared: bool
    grant: Grant | None


@dataclass(frozen=True)
class Health:
    state: Literal["working", "needs_sign_in"]
    text: str


def listed(context: Context, by: Requester) -> list[Grant]:
    """A person's own sign-ins and the shared ones, or for an admin everyone's."""
    return [grant for grant in grants.everyones(context.connection) if by.admin or grant.owner in (by.person, SHARED)]


async def offers(services: "Services", by: Requester) -> list[Offer]:
    stored, settings = await services.store.read(grants.everyones), services.settings.mcp

    async def offer(name: str) -> Offer | None:
        shared = settings[name].sign_in == "shared"
        known = {grant.owner: grant for grant in stored if grant.server == name and settings[name].may_sign_in}
        try:
            takes_one = bool(known) or await asyncio.wait_for(services.sign_ins.wants_one(name), PROBE_SECONDS)
        except (ToolError, TimeoutError):
            takes_one = False
        return Offer(name, shared, known.get(SHARED if shared else by.person)) if takes_one else None

    return [found for found in await asyncio.gather(*map(offer, sorted(settings))) if found]


def owner_for(config: "Config", by: Requester, server: str) -> str:
    """Checks that `by` may sign in to this server, and returns whose sign-in it would be."""
    known = [name for name, settings in config.mcp.items() if settings.may_sign_in]
    if server not in known:
        text = joined(
            [phrase("No MCP server called {server} takes a sign-in.", server=server[:60]), did_you_mean(server, known)],
            "",
        )
        raise Refusal(text, code="unknown_server", server=server[:60])
    if config.mcp[server].sign_in != "shared":
        return by.person
    if not by.admin:
        raise NeedsAdmin(
            phrase("Everyone shares one sign-in to {server}, and only an admin can make it.", server=server)
        )
    return SHARED


def make_link(context: Context, by: Requester, server: str, *, chat: str | None = None) -> str:
    """Returns a link that signs `by` in to the console once, and leads to the page that connects the server."""
    owner_for(context.config, by, server)
    _redirect_uri(context.config, server)
    code = credentials.make_link(context, by, chat=chat)
    return addresses.sign_in_link(context.config.web, code, then=addresses.connect_page(server))


async def begin(config: "Config", services: "Services", by: Requester, server: str, session_id: str) -> str:
    """Returns the service's address at which to sign in. Only this console session can finish what it begins."""
    owner, redirect_uri = owner_for(config, by, server), _redirect_uri(config, server)
    earlier = await services.store.read(lambda connection: grants.find(connection, owner, server))
    client = await services.sign_ins.client(server, owner)
    return await client.start(redirect_uri, session_id, earlier.wanted_scopes if earlier else ())


async def prepare(
    config: "Config", services: "Services", by: Requester, server: str, session_id: str, callback_url: str
) -> Grant | None:
    """Fetches the tokens and the tools, and returns the grant for `connect`. None if that is all done already."""
    owner, sign_ins = owner_for(config, by, server), services.sign_ins
    is_new = await (await sign_ins.client(server, owner)).finish(callback_url, session_id)
    if is_new or not await services.store.read(lambda connection: grants.working_id(connection, owner, server)):
        return await sign_ins.new_grant(server, owner)
    return None


def connect(context: Context, by: Requester, grant: Grant) -> int:
    """Puts a sign-in to use, and returns how many runs and chat turns go on because of it."""
    if grant.owner != owner_for(context.config, by, grant.server):
        raise Forbidden(phrase("That sign-in is someone else's."))
    _record(context, by, "connected", grant.owner, grant.server)
    return grants.put(context.connection, grant, by)


def disconnect(context: Context, by: Requester, server: str, owner: str | None = None) -> str:
    """Ends a sign-in at once, and returns its owner. The caller then awaits `revoke`.

    By default it is the one that `by`'s own requests use. An admin may name anyone's.
    """
    if owner is None:
        is_shared = server in context.config.mcp and context.config.mcp[server].sign_in == "shared"
        owner = SHARED if is_shared else by.person
    if owner != by.person:
        by.require_admin()
    if not grants.end(context.connection, owner, server):
        texts = {
            by.person: phrase("You have no sign-in to {server}.", server=server[:60]),
            SHARED: phrase("There is no shared sign-in to {server}.", server=server[:60]),
        }
        text = texts.get(owner) or phrase("{owner} has no sign-in to {server}.", owner=owner[:60], server=server[:60])
        raise Missing(text, code="not_connected", server=server[:60])
    _record(context, by, "disconnected", owner, server)
    return owner


async def revoke(services: "Services", server: str, owner: str) -> str:
    """Revokes a disconnected account's tokens at the service, and says how that went."""
    if await services.sign_ins.revoke_ended(owner=owner, server=server):
        return phrase("{server} is disconnected, and its tokens are revoked.", server=server)
    return phrase(
        "{server} is disconnected, and Purser has deleted its tokens. The service did not confirm"
        " that it has revoked them, so remove Purser in that account's settings too.",
        server=server,
    )


async def keep_revoking(services: "Services") -> None:
    """Revokes what a removal, a restore or a crash has left to revoke, until it is cancelled."""
    while True:
        await services.sign_ins.revoke_ended()
        await asyncio.sleep(REVOKE_EVERY_SECONDS)


async def health(config: "Config", services: "Services", server: str) -> Health:
    """Tests a server, with no person's token. Raises ToolError if it is down, and Refusal if nobody could sign in."""
    settings, sign_ins = config.mcp[server], services.sign_ins
    stored = [one for one in await services.store.read(grants.everyones) if one.server == server and not one.lapsed]
    people = sum(grant.owner != SHARED for grant in stored)
    shared = next((grant for grant in stored if grant.owner == SHARED and settings.sign_in == "shared"), None)
    try:
        line = await (sign_ins.check(shared) if shared else services.toolbox.mcp.check(server))
        if shared or not settings.needs_sign_in:
            return Health("working", line + ", with the shared sign-in" * bool(shared))
    except SignInNeeded:
        pass
    redirect_uri = await (await sign_ins.client(server, SHARED)).check(_redirect_uri(config, server))
    notes = f" Its redirect URI is {redirect_uri}" * bool(settings.client)
    notes = f" {ONLY_HERE}" * (not config.web.public_url) + notes
    if settings.sign_in == "shared":
        return Health("needs_sign_in", f"An admin signs in once for everyone, under Account in the console.{notes}")
    if people:
        have = "1 person has" if people == 1 else f"{people} people have"
        return Health("working", f"Each person signs in with their own account, and {have}.{notes}")
    return Health("needs_sign_in", f"Nobody has signed in yet. Each person is asked when their work needs it.{notes}")


def _redirect_uri(config: "Config", server: str) -> str:
    if not addresses.is_secure(config.web):
        raise Refusal(
            phrase(
                "Nobody can sign in to {server} yet: a service sends people back only to an https address,"
                " and the console is at {web}. An admin must set public_url under [web] to one.",
                server=server,
                web=addresses.origin(config.web),
            ),
            code="needs_public_url",
        )
    return addresses.redirect_uri(config.web, server)


def _record(context: Context, by: Requester, verb: str, owner: str, server: str) -> None:
    action = f"{verb} the shared account at" if owner == SHARED else f"{verb} an account at"
    audit.record(context.connection, by, action, server, "" if owner in (SHARED, by.person) else f"of {owner}")
