"""Uses MCP servers under a sign-in: finds the requester's tools, calls them, and signs owners in and out."""

import asyncio
import importlib
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from engine.requester import HOOK, Requester
from engine.schema.question import Question
from engine.secrets import Masker, PersonalKeys
from engine.store.base import Store
from engine.store.locks import with_locks
from engine.tools.base import Tool, ToolError
from engine.tools.mcp import grants
from engine.tools.mcp.account_tools import Account, AccountTool, ConnectAccount
from engine.tools.mcp.errors import SignInNeeded
from engine.tools.mcp.grants import SHARED, Grant, ListedTool
from engine.tools.mcp.server import Server
from engine.tools.mcp.servers import McpServers
from engine.tools.mcp.settings import McpServerSettings
from engine.tools.mcp.tool import in_order
from engine.tools.web.guard import Guard, system_resolver
from engine.values import Refusal, new_id
from purser_common.logs import get_logger

if TYPE_CHECKING:
    from mcp.types import CallToolResult

    from engine.tools.mcp.oauth import OAuthClient
    from engine.tools.mcp.session import Session

log = get_logger(__name__)

LIST_SECONDS = 86_400  # a stored list of tools is fetched again after this long
# Requesters with these prefixes are webhooks and Purser's own jobs. There is nobody behind them to sign in.
PROGRAMS = (HOOK, "library:", "purser:")


@dataclass(frozen=True)
class SignIns:
    """It holds no state of its own, and `Services.sign_ins` makes one from the settings that are in force."""

    servers: McpServers
    settings: Mapping[str, McpServerSettings]
    allow_private: Sequence[str]
    store: Store
    keys: PersonalKeys
    mask: Masker
    clock: Callable[[], float]

    async def tools(self, name: str, requester: Requester, asked: Mapping[str, Question]) -> list[Tool[Any]]:
        """The server's tools for this requester. Raises ToolError if it is down, or closed to them.

        Where no tools are known yet, there is one that asks for the sign-in. It stays on offer once the job has
        `asked`, since the call that did so has still to be answered.
        """
        was_asked = any(question.kind == "sign_in" and question.server == name for question in asked.values())
        settings, anonymous = self.settings[name], self.servers.server(name)
        owner = SHARED if settings.sign_in == "shared" else requester.person
        if not settings.may_sign_in or (owner.startswith(PROGRAMS) and not settings.needs_sign_in):
            return await self.servers.tools(name)
        if owner.startswith(PROGRAMS):
            raise SignInNeeded
        grant = await self.store.read(lambda connection: grants.find(connection, owner, name))
        required = bool(settings.needs_sign_in or grant or was_asked)
        try:
            listed = await self._known_tools(grant, requester) if grant else self._listed(await anonymous.session())
        except SignInNeeded:
            listed, required, was_asked = (), True, True
        account = Account(anonymous, owner, grant, required, partial(self._call, name, grant))
        own = [AccountTool(account, tool) for tool in listed if settings.offers(tool.name)]
        return in_order([*([ConnectAccount(account)] if was_asked else []), *own])

    async def wants_one(self, name: str) -> bool:
        """Whether the config or the server itself calls for a sign-in. Raises ToolError if the server is down."""
        settings = self.settings[name]
        if settings.needs_sign_in or not settings.may_sign_in:
            return settings.may_sign_in
        try:
            await self.servers.server(name).session()
        except SignInNeeded:
            return True
        return False

    async def check(self, grant: Grant) -> str:
        """One line on what the server offers under this sign-in. Raises ToolError, such as SignInNeeded."""
        async with self._connected(grant) as server:
            return await self.servers.check(grant.server, server)

    async def client(self, name: str, owner: str) -> "OAuthClient":
        await asyncio.to_thread(importlib.import_module, "engine.tools.mcp.oauth")  # the first time takes seconds
        from engine.tools.mcp.oauth import OAuthClient, Records

        # A server that has left the config can still have tokens to revoke, and those say where they are from.
        settings = self.settings.get(name) or McpServerSettings.model_construct()
        records = Records(self.store, self.keys, self.mask, owner, name)
        return OAuthClient(records, settings, Guard(self.allow_private, (), system_resolver))

    async def new_grant(self, name: str, owner: str) -> Grant:
        """Describes a sign-in whose tokens have just been stored, with its tools if the server answers."""
        grant = Grant(owner=owner, server=name, id=new_id(), created_at=self.clock())
        try:
            async with self._connected(grant) as server:
                tools = self._listed(await server.session())
        except SignInNeeded:
            raise Refusal(f"{name} doesn't accept the token that this sign-in gave.", code="sign_in_failed") from None
        except ToolError:
            return grant
        return grant.model_copy(update={"tools": tools, "listed_at": self.clock()})

    async def revoke_ended(self, **which: str) -> bool:
        """Revokes the tokens of ended sign-ins at their services, and deletes them whatever those answer.

        `which` may name an `owner` and a `server`. Returns whether every service confirmed it.
        """
        confirmed = True
        for row in await self.store.read(lambda connection: grants.ended_records(connection, **which)):
            revoked = False
            with suppress(Refusal):
                revoked = await (await self.client(row.server, row.owner)).revoke(row.sealed)
            if not revoked:
                log.warning("a service did not confirm that it has revoked a sign-in's tokens", server=row.server)
            await self.store.write(with_locks(partial(grants.delete_record, key=row.key)))
            confirmed = confirmed and revoked
        return confirmed

    async def _known_tools(self, grant: Grant, requester: Requester) -> Sequence[ListedTool]:
        """The stored list, so that a turn which calls nothing sends no token, and none is sent unasked in a group."""
        is_old = self.clock() - (grant.listed_at or 0) > LIST_SECONDS and (requester.private or grant.owner == SHARED)
        if not grant.lapsed and (grant.tools is None or is_old):
            try:
                async with self._connected(grant) as server:
                    return await self._note_use(grant, server, called=False)
            except ToolError:
                if grant.tools is None:
                    raise
        if grant.tools is None:
            raise SignInNeeded
        return grant.tools

    async def _call(self, name: str, grant: Grant | None, tool: str, arguments: dict[str, Any]) -> "CallToolResult":
        if grant is None:
            return await self.servers.server(name).call(tool, arguments)
        async with self._connected(grant) as server:
            await self._note_use(grant, server, called=True)
            return await server.call(tool, arguments)

    async def _note_use(self, grant: Grant, server: Server, *, called: bool) -> Sequence[ListedTool]:
        tools = self._listed(await server.session())
        await self.store.write(with_locks(lambda c: grants.note_use(c, grant, tools, self.clock(), called=called)))
        return tools

    @asynccontextmanager
    async def _connected(self, grant: Grant) -> AsyncIterator[Server]:
        """Yields the grant's own connection, and notes it if the server turns the grant down."""
        client = await self.client(grant.server, grant.owner)
        try:
            yield self.servers.signed_in(grant.server, grant.id, client.auth)
        except SignInNeeded as refused:
            await self.store.write(with_locks(partial(grants.note_refusal, grant=grant, scopes=refused.scopes)))
            raise

    def _listed(self, session: "Session") -> tuple[ListedTool, ...]:
        """The session's tools in a form to store. A server may repeat a token even there."""
        found = (ListedTool.model_validate(tool, from_attributes=True) for tool in session.tools)
        return tuple(tool.model_copy(update={"description": self.mask(tool.description or "")}) for tool in found)
