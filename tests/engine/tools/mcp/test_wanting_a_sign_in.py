"""Which servers count as wanting a sign-in."""

import pytest
from pydantic import ValidationError

from engine.tools.base import ToolError
from engine.tools.mcp.errors import SignInNeeded
from engine.tools.mcp.servers import McpServers
from engine.tools.mcp.settings import McpServerSettings
from tests.fakes.oauth_server import running_tracker

URL = "https://wiki.example.com/mcp"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("headers", "words"), [({}, "needs signing in"), ({"Authorization": "Bearer a-stale-key"}, "is down .HTTP 401")]
)
async def test_a_refused_key_is_no_call_for_a_sign_in(headers, words):
    async with running_tracker() as tracker:
        servers = McpServers({"tracker": McpServerSettings(url=tracker.url, headers=headers)})
        with pytest.raises(ToolError, match=words) as raised:
            await servers.tools("tracker")
        await servers.close()
    assert isinstance(raised.value, SignInNeeded) == (not headers)


@pytest.mark.parametrize(
    "settings",
    [
        {"command": "npx", "sign_in": "personal"},
        {"url": "http://wiki.example.com/mcp", "sign_in": "shared"},
        {"url": "http://localhost.example.com/mcp", "scopes": ["read"]},
        {"url": "https://me:secret@wiki.example.com/mcp", "sign_in": "personal"},
        {"url": URL, "headers": {"authorization": "Bearer key"}, "sign_in": "personal"},
        {"url": URL, "scopes": ["read write"]},
        {"url": URL, "client": {"issuer": "login.example.com", "id": "purser"}},
        {"url": URL, "client": {"issuer": "https://login.example.com"}},
    ],
)
def test_settings_with_which_nobody_could_sign_in_are_refused(settings):
    with pytest.raises(ValidationError):
        McpServerSettings(**settings)
