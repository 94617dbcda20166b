"""The app manifest to paste at api.slack.com/apps."""

from collections.abc import Collection
from typing import Any

from channels.commands import Commands

COMMAND = "/purser"
EVENTS_PATH = "/slack/events"

_SCOPES = (
    "app_mentions:read",
    "channels:history",
    "channels:read",
    "chat:write",
    "commands",
    "files:read",
    "files:write",
    "groups:history",
    "groups:read",
    "im:history",
    "im:read",
    "im:write",
    "mpim:history",
    "reactions:write",
    "usergroups:read",
    "users:read",
)
_EVENTS = ("app_home_opened", "app_mention", "message.channels", "message.groups", "message.im", "message.mpim")


def missing_scopes(granted: Collection[str]) -> list[str]:
    return [scope for scope in _SCOPES if scope not in granted]


def manifest(public_url: str | None = None, commands: Commands | None = None) -> dict[str, Any]:
    """Returns the manifest for Socket Mode, or for HTTP if `public_url` says how Slack reaches the gateway."""
    commands = Commands() if commands is None else commands
    command: dict[str, Any] = {
        "command": COMMAND,
        "description": commands.description,
        "usage_hint": commands.usage_hint,
        "should_escape": True,
    }
    events: dict[str, Any] = {"bot_events": list(_EVENTS)}
    interactivity: dict[str, Any] = {"is_enabled": True}
    if public_url:
        url = public_url.rstrip("/").removesuffix(EVENTS_PATH) + EVENTS_PATH
        command["url"] = events["request_url"] = interactivity["request_url"] = url
    return {
        "display_information": {"name": "Purser", "description": "Budgeted, verified agent work"},
        "features": {
            "app_home": {
                "home_tab_enabled": True,
                "messages_tab_enabled": True,
                "messages_tab_read_only_enabled": False,
            },
            "bot_user": {"display_name": "Purser", "always_online": True},
            "slash_commands": [command],
        },
        "oauth_config": {"scopes": {"bot": list(_SCOPES)}},
        "settings": {
            "event_subscriptions": events,
            "interactivity": interactivity,
            "org_deploy_enabled": False,
            "socket_mode_enabled": not public_url,
            "token_rotation_enabled": False,
        },
    }
