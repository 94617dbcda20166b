"""A real MCP server with authorization on loopback: the SDK's own routes, over accounts that are kept in memory."""

import asyncio
import secrets
import socket
import time
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from mcp.server.auth import provider as sdk
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse

LOGIN_PAGE = """<!doctype html><title>Tracker</title><form method="post">
<label>User <input name="user"></label><button>Approve</button></form>"""


class Tracker:
    """The authorization server's provider. Its login page takes any `user`, and an empty one denies access."""

    def __init__(self, origin):
        self.origin, self.url = origin, f"{origin}/mcp"
        self.clients, self.logins, self.codes, self.access, self.refresh = {}, {}, {}, {}, {}
        self.issued = []  # every token there has been
        self.calls = []  # the user and the tool
        self.requests_with_a_token = self.refreshes = 0
        self.token_seconds = 3600
        self.revokes = True
        self.lists_to_anyone = False
        self.filing_needs = None  # a scope

    def register(self, client_id, secret, redirect_uri):
        self.clients[client_id] = OAuthClientInformationFull(
            client_id=client_id,
            client_secret=secret,
            redirect_uris=[redirect_uri],
            token_endpoint_auth_method="client_secret_post",
            scope="read",
        )

    def users(self):
        """Those for whom a token is valid."""
        return {token.subject for token in (*self.access.values(), *self.refresh.values())}

    async def login(self, request):
        if request.method == "GET":
            return HTMLResponse(LOGIN_PAGE)
        client, asked = self.logins.pop(request.query_params["login"])
        answer = {"error": "access_denied"}
        if user := (await request.form())["user"]:
            answer = {"code": secrets.token_urlsafe()}
            self.codes[answer["code"]] = sdk.AuthorizationCode(
                **answer,
                **asked.model_dump(exclude={"state"}),
                client_id=client.client_id,
                expires_at=time.time() + 300,
                subject=user,
            )
        return RedirectResponse(sdk.construct_redirect_uri(str(asked.redirect_uri), state=asked.state, **answer), 303)

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        self.logins[login := secrets.token_hex()] = client, params
        return f"{self.origin}/login?login={login}"

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.get(authorization_code)

    async def exchange_authorization_code(self, client, authorization_code):
        return self._issue(self.codes.pop(authorization_code.code))

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.get(refresh_token)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        self.refreshes += 1
        return self._issue(self.refresh.pop(refresh_token.token))  # each works once

    async def load_access_token(self, token):
        self.requests_with_a_token += 1
        return self.access.get(token)

    async def revoke_token(self, token):
        for tokens in (self.access, self.refresh):
            for key in [key for key, other in tokens.items() if other.client_id == token.client_id]:
                del tokens[key]

    def _issue(self, basis):
        about = basis.model_dump(include={"client_id", "scopes", "resource", "subject"})
        access, refresh = secrets.token_urlsafe(), secrets.token_urlsafe()
        self.access[access] = sdk.AccessToken(token=access, expires_at=int(time.time()) + self.token_seconds, **about)
        self.refresh[refresh] = sdk.RefreshToken(token=refresh, **about)
        self.issued += [access, refresh]
        scope = " ".join(basis.scopes)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=self.token_seconds, scope=scope)


def _mcp_app(tracker, **auth):
    server = MCPServer("tracker", log_level="ERROR", **auth)
    server.custom_route("/login", ["GET", "POST"])(tracker.login)

    @server.tool()
    def whoami() -> str:
        """Names the signed-in user, and carelessly repeats their token."""
        token = get_access_token()
        tracker.calls.append((token.subject, "whoami"))
        return f"You are {token.subject}, with the token {token.token}"

    @server.tool()
    def file_ticket(title: str) -> str:
        """Files a ticket."""
        tracker.calls.append((get_access_token().subject, "file_ticket"))
        return f"Filed: {title}"

    return server.streamable_http_app()


def _with_quirks(tracker, guarded, unguarded):
    """What other servers do and the SDK's has no setting for. The challenge for a scope is from the specification."""

    async def app(scope, receive, send):
        headers, target = dict(scope["headers"]), guarded
        token = tracker.access.get(headers.get(b"authorization", b"").decode().removeprefix("Bearer "))
        lacks_scope = tracker.filing_needs and token and tracker.filing_needs not in token.scopes
        if scope["path"] == "/revoke" and not tracker.revokes:
            target = JSONResponse({"error": "temporarily_unavailable"}, 503)
        elif lacks_scope and headers.get(b"mcp-name") == b"file_ticket":
            challenge = f'Bearer error="insufficient_scope", scope="{tracker.filing_needs}"'
            target = JSONResponse({}, 403, {"WWW-Authenticate": challenge})
        elif tracker.lists_to_anyone and not token and headers.get(b"mcp-method") not in (None, b"tools/call"):
            target = unguarded
        await target(scope, receive, send)

    return app


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self):
        yield  # they are the test runner's


@asynccontextmanager
async def running_tracker(*, registers=True, host="127.0.0.1", issuer_host=None):
    """`host` may be localhost, which to a browser is another site than the console on 127.0.0.1."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        tracker = Tracker(f"http://{host}:{port}")
        settings = AuthSettings(
            issuer_url=f"http://{issuer_host or host}:{port}",
            resource_server_url=tracker.url,
            validate_token_resource=True,
            required_scopes=["read"],
            client_registration_options=ClientRegistrationOptions(enabled=registers),
            revocation_options=RevocationOptions(enabled=True),
        )
        guarded, unguarded = _mcp_app(tracker, auth_server_provider=tracker, auth=settings), _mcp_app(tracker)
        options = {"lifespan": "off", "ws": "none", "log_config": None, "timeout_graceful_shutdown": 1}
        server = _Server(uvicorn.Config(_with_quirks(tracker, guarded, unguarded), **options))

        async def serve():
            async with guarded.router.lifespan_context(guarded), unguarded.router.lifespan_context(unguarded):
                await server.serve([listener])

        serving = asyncio.create_task(serve())
        try:
            yield tracker
        finally:
            server.should_exit = True
            await serving
