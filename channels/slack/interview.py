"""What `purser init` asks about Slack."""

import json

from channels.base import Interview, Question
from channels.slack.manifest import manifest


def set_up(interview: Interview) -> None:
    interview.tell(
        "  1. At https://api.slack.com/apps, choose Create New App, then From a manifest, and paste this as JSON:\n\n"
        f"{json.dumps(manifest(interview.public_url, interview.commands))}\n\n"
        "  2. Under OAuth & Permissions, install the app and copy its Bot User OAuth Token (xoxb-…)."
    )
    # The settings require an app token or a signing secret, though testing the bot token uses neither.
    interview.ask(_secret("bot_token", "Bot token"), assuming={"signing_secret": "not asked for yet"})
    if interview.public_url:
        interview.tell(
            "  3. Under Basic Information, copy the Signing Secret. Only a request from Slack can test it:\n"
            "     once Purser is serving, verify the URL under Event Subscriptions."
        )
        interview.ask(_secret("signing_secret", "Signing Secret"))
    else:
        interview.tell(
            "  3. Under Basic Information, generate an app-level token (xapp-…) with the scope connections:write."
        )
        interview.ask(_secret("app_token", "App-level token"))
    # A piped answer that was meant for another question must not let anyone in.
    if interview.interactive:
        interview.tell("\nPeople can be let in one by one, each with a pairing code, or all at once.")
        if interview.yes("Let in every full member of the workspace (no guests)?", default=False):
            interview.section["allow_workspace"] = True


def _secret(key: str, label: str) -> Question:
    return Question(key, label, secret=True, variable=f"SLACK_{key.upper()}")
