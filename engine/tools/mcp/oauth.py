"""The `mcp` library's OAuth client, with its values kept encrypted in Purser's database."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import httpx2
from mcp.client import oauth
from sqlalchemy import Connection

from engine.secrets import Masker, PersonalKeys
from engine.store.base import Store
from engine.store.locks import with_locks
from engine.tools.mcp import grants
from engine.tools.mcp.settings import McpServerSettings
from engine.tools.mcp.transports import GuardedTransport
from engine.tools.web.guard import Guard
from engine.values import Refusal
from purser_common.outbound.errors import ProxyOrTlsError, causes

CLIENT_NAME = "Purser"  # what the service shows the person


@dataclass(frozen=True)
class Records:
    """The library's `OAuthStore`, for one owner and one server. Each token that passes through is masked."""

    store: Store
    keys: PersonalKeys
    mask: Masker
    owner: str
    server: str

    async def get(self, key: oauth.StoreKey, /) -> str | None:
        value = await self.store.read(lambda connection: self._read(connection, key))
        self._mask(key, value)
        return value

    async def compare_and_set(
        self, key: oauth.StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        def swap(connection: Connection) -> bool:
            grants.lock_sign_ins(connection, self.owner)
            if self._read(connection, key) != expected:
                return False
            grants.delete_record(connection, str(key))
            if ttl is not None:
                grants.delete_expired_records(connection, time.time())
            if value is not None:
                about = {"key": str(key), "owner": self.owner, "server": self.server, "kind": key.kind}
                expires_at = None if ttl is None else time.time() + ttl
                grants.add_record(connection, **about, sealed=self.keys.seal(value), expires_at=expires_at)
            return True

        self._mask(key, value)
        # The key has a lock too, because some records, such as the client's registration, serve every owner.
        return await self.store.write(with_locks(swap, f"oauth {key}"))

    def _read(self, connection: Connection, key: oauth.StoreKey) -> str | None:
        """A value that another key file encrypted counts as absent, so its owner is asked to sign in again."""
        sealed = grants.record(connection, str(key), time.time())
        return self.keys.unseal(sealed) if sealed else None

    def _mask(self, key: oauth.StoreKey, value: str | None) -> None:
        if value and key.kind == grants.TOKENS and (tokens := oauth.StoredTokens.model_validate_json(value).tokens):
            client_secret = tokens.client.client_secret if tokens.client else None
            self.mask.rotate(str(key), *filter(None, (tokens.access_token, tokens.refresh_token, client_secret)))


class OAuthClient:
    """Signs one owner in to one server, and out again. Its methods raise Refusal."""

    def __init__(self, records: Records, settings: McpServerSettings, guard: Guard) -> None:
        self._records, self._settings, self._guard = records, settings, guard
        self._url = settings.url.get_secret_value() if settings.url else ""

    def auth(self, redirect_uri: str | None = None) -> oauth.UserAuth:
        """What puts the access token on each request, and refreshes it."""
        app = self._app(self._records, redirect_uri)
        return app.auth(self._url, user_id=self._records.owner, account=self._records.server)

    async def check(self, redirect_uri: str) -> str:
        """Checks that a sign-in could begin, without registering anything. Returns the redirect URI, filled in."""
        with self._explained():
            found = (await self.auth(redirect_uri).discover()).authorization_server
        filled = redirect_uri.replace("{issuer_hash}", oauth.issuer_hash(found.issuer))
        if not (self._settings.client or found.registration_endpoint):
            raise self._needs_a_client(found.issuer, filled)
        return filled

    async def start(self, redirect_uri: str, session_id: str, scopes: Sequence[str]) -> str:
        """Returns the address at the service that the person's browser must open."""
        with self._explained():
            auth = self.auth(redirect_uri)
            return (await auth.start_authorization(session_id=session_id, additional_scopes=scopes)).url

    async def finish(self, callback_url: str, session_id: str) -> bool:
        """Exchanges the code for tokens and stores them. Returns False if an earlier request has done so."""
        with self._explained():
            app = self._app(self._records)
            done = await app.finish_authorization(callback_url, user_id=self._records.owner, session_id=session_id)
        return not done.repeated

    async def revoke(self, sealed: bytes) -> bool:
        """Asks the service to revoke the tokens of a sign-in that has ended. Returns whether it did."""
        if (value := self._records.keys.unseal(sealed)) is None:
            return False
        context, scratch = oauth.StoredTokens.model_validate_json(value).context, oauth.InMemoryOAuthStore()
        await scratch.compare_and_set(oauth.StoreKey(kind=grants.TOKENS, context=context), None, value, None)
        with self._explained():
            auth = self._app(scratch).auth(context.server_url, user_id=context.user_id, account=context.account)
            return await auth.delete_tokens()

    def _app(self, store: oauth.OAuthStore, redirect_uri: str | None = None) -> oauth.OAuthApp:
        given, client = self._settings.client, None
        if given:
            secret = given.secret.get_secret_value() if given.secret else None
            client = oauth.RegisteredClient(issuer=given.issuer, client_id=given.id, client_secret=secret)
        configured = {httpx2.URL(url).host for url in (self._url, given.issuer if given else "")}
        return oauth.OAuthApp(
            CLIENT_NAME,
            store=store,
            redirect_uri=redirect_uri,
            server_settings={self._url: oauth.ServerSettings(client=client, scopes=self._settings.scopes)},
            http_client_factory=lambda: httpx2.AsyncClient(transport=GuardedTransport(self._guard, configured)),
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except oauth.PreRegistrationRequiredError as error:
            raise self._needs_a_client(error.issuer, error.redirect_uri) from None
        except oauth.OAuthError as error:
            raise self._refusal(error) from None

    def _refusal(self, error: oauth.OAuthError) -> Refusal:
        server = self._records.server
        if error.reason == "access_denied":
            return Refusal(f"Access was not granted at {server}, so nothing has changed.", code="access_denied")
        if error.reason in ("wrong_user", "wrong_session"):
            return Refusal("This sign-in was begun in another browser, or by someone else.", code="wrong_session")
        if error.reason == "unknown_state":
            return Refusal("This sign-in has expired, or was not begun here.", code="expired")
        ours = next((cause for cause in causes(error) if isinstance(cause, Refusal | ProxyOrTlsError)), None)
        reason = self._records.mask(self._settings.masked(str(ours or error))).rstrip(".")
        return Refusal(f"Signing in to {server} failed: {reason}.", code="sign_in_failed")

    def _needs_a_client(self, issuer: str, redirect_uri: str) -> Refusal:
        server = self._records.server
        return Refusal(
            f"{server} doesn't let Purser register itself. An admin must register an OAuth client at {issuer}, with "
            f"the redirect URI {redirect_uri}, and put its issuer, id and secret under [mcp.{server}.client].",
            code="needs_client",
        )
