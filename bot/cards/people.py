"""What the chats say when a stranger asks to be let in."""

from bot.cards.text import lines, quoted
from bot.config.schema import Config
from channels.messages import Button, Outgoing
from purser_common.language import gettext, pgettext, phrase

PAIRING_SLOTS = "pairing:"
ADMITTED = phrase("You have been let in. Write to me, or ask for `{command}`.", command="help")


def pairing_slot(code: str) -> str:
    """The start of the outbox slots that hold the admins' copies of a pairing request."""
    return f"{PAIRING_SLOTS}{code}:"


def pairing_request(config: Config, person: str, name: str, code: str) -> Outgoing:
    """Asks an admin to admit or refuse a stranger."""
    return Outgoing(
        markdown=lines(
            "👋 "
            + gettext("**{name}** (`{person}`) asks to use Purser.", name=quoted(name or person, 60), person=person),
            _outsider_warning(config, person),
            gettext("Their code is `{code}`.", code=code),
        ),
        buttons=(
            Button(label=pgettext("button", "Admit"), payload=f"admit:{code}", style="primary"),
            Button(label=pgettext("button", "Refuse"), payload=f"refuse:{code}"),
        ),
    )


def pairing_code(code: str, *, has_admins: bool) -> str:
    """Tells a stranger their code."""
    return lines(
        gettext("This bot is private. To be let in, give its admin this pairing code: `{code}`", code=code),
        None
        if has_admins
        else gettext(
            "If it is yours, use the admin link that `purser init` printed. `purser users link` prints a new one."
        ),
    )


def _outsider_warning(config: Config, person: str) -> str | None:
    """Warns an admin who might take the stranger for a colleague, since colleagues are let in without asking."""
    settings = config.allow_list(person.partition(":")[0])
    if getattr(settings, "allow_workspace", False):
        return "⚠ " + gettext(
            "The workspace did not vouch for them: they may be a guest, or from another organisation."
        )
    if getattr(settings, "allow_groups", ()):
        return "⚠ " + gettext(
            "No allowed user group vouched for them: they may be in none, a guest, or from another organisation."
        )
    return None
