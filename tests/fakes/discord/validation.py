"""The limits that Discord's documentation puts on a request's body."""

import re

from discord import Locale
from tests.fakes.discord.world import Refusal


def require(condition, field):
    if not condition:
        errors = {field: {"_errors": [{"code": "BASE_TYPE_BAD_LENGTH", "message": "Invalid value."}]}}
        raise Refusal(400, 50035, "Invalid Form Body", errors=errors)


def has_length(text, least, most):
    return isinstance(text, str) and least <= len(text) <= most


def message(body, *, flags, has_file=False):
    """Checks a message. `flags` are those that may be set on this route."""
    require(has_length(body.get("content", ""), 0, 2000), "content")
    require(has_length(str(body.get("nonce", "")), 0, 25), "nonce")
    require(not body.get("flags", 0) & ~flags, "flags")
    require(set(body.get("allowed_mentions", {}).get("parse", [])) <= {"everyone", "roles", "users"}, "parse")
    rows = body.get("components", [])
    require(len(rows) <= 5 and all(row["type"] == 1 and 1 <= len(row["components"]) <= 5 for row in rows), "components")
    buttons = [button for row in rows for button in row["components"]]
    require(len({button["custom_id"] for button in buttons}) == len(buttons), "custom_id")
    for button in buttons:
        require(button["type"] == 2 and button["style"] in (1, 2, 3, 4), "style")
        require(has_length(button["label"], 1, 80) and has_length(button["custom_id"], 1, 100), "label")
    if not (body.get("content", "").strip() or rows or has_file):
        raise Refusal(400, 50006, "Cannot send an empty message")


def pings(body):
    """Returns what a message notifies. Without `allowed_mentions`, that is every mention in it."""
    patterns = {"everyone": "@everyone|@here", "roles": r"<@&\d+>", "users": r"<@!?\d+>"}
    allowed = body["allowed_mentions"].get("parse", []) if "allowed_mentions" in body else patterns
    return [mention for kind in allowed for mention in re.findall(patterns[kind], body.get("content", ""))]


def modal(body):
    require(has_length(body["custom_id"], 1, 100) and has_length(body["title"], 1, 45), "title")
    require(1 <= len(body["components"]) <= 5, "components")
    for label in body["components"]:
        require(label["type"] == 18 and has_length(label["label"], 1, 45), "label")
        require(label["component"]["type"] == 4 and label["component"]["style"] in (1, 2), "component")


def commands(entries):
    require(len(entries) <= 100 and len({entry["name"] for entry in entries}) == len(entries), "commands")
    for entry in entries:
        require(len(entry.get("options", [])) <= 25, "options")
        for named in (entry, *entry.get("options", [])):
            require(re.fullmatch(r"[-\w]{1,32}", named["name"]) and named["name"] == named["name"].lower(), "name")
            require(has_length(named["description"], 1, 100), "description")
            for locale, text in (named.get("description_localizations") or {}).items():
                require(
                    locale in {one.value for one in Locale} and has_length(text, 1, 100), "description_localizations"
                )
