"""The chat messages that ask for a sign-in, or for leave to use one."""

from datetime import tzinfo

from bot.cards.text import escaped, lines, moment, paragraphs, quoted
from channels.messages import Button, Outgoing
from engine.events import Answered
from engine.schema.question import AccountQuestion, SignInQuestion
from purser_common.language import gettext, pgettext


def ask_to_sign_in(question: SignInQuestion, about: str | None, zone: tzinfo) -> Outgoing:
    """Holds no link, since it may be shown in a group and stays in the outbox. Its button sends one in private."""
    text = paragraphs(
        lines(f"🔑 **{escaped(question.text)}**", about),
        lines(
            _who_gets_the_link(question),
            gettext("Without a sign-in, it stops on {when}.", when=moment(question.expires_at, zone))
            if about
            else None,
        ),
    )
    buttons = (
        Button(
            label=pgettext("button", "Sign in (admins)") if question.admin_only else pgettext("button", "Sign in"),
            payload=f"connect:{question.id}",
            style="primary",
        ),
        Button(label=pgettext("button", "Go on without it"), payload=f"answer:{question.id}:deny"),
    )
    return Outgoing(markdown=text, buttons=buttons)


def leave_heading(question: AccountQuestion, *, in_run: bool) -> str:
    values = {"who": quoted(question.requester.label, 60), "server": quoted(question.server, 60)}
    if in_run:
        asked = gettext("{who}, may I use your {server} account for this run?", **values)
    else:
        asked = gettext("{who}, may I use your {server} account for this turn?", **values)
    if others := [quoted(name, 60) for name in dict.fromkeys(question.instructed_by)]:
        # Translators: {names} is one name, or several.
        why = gettext("{names} gave it instructions too.", names=", ".join(others))
    else:
        why = gettext("Others will see what comes back.")
    return lines(f"🔑 **{asked}** {why}", gettext("The first call is to {tool}.", tool=quoted(question.call.name)))


def settled(question: SignInQuestion | AccountQuestion, answer: Answered) -> Outgoing:
    who, server = quoted(answer.by, 60), quoted(question.server, 60)
    match answer.choice:
        case "lifted" if answer.by:
            outcome = "✓ " + gettext("{who} signed in to {server}.", who=who, server=server)
        case "lifted":
            outcome = "✓ " + gettext("Signed in to {server}.", server=server)
        case "allow":
            outcome = "✓ " + gettext("{who} allowed the use of their {server} account.", who=who, server=server)
        case "deny":
            outcome = "✗ " + gettext("{who} chose to go on without {server}.", who=who, server=server)
        case "expired":
            outcome = gettext("The question about {server} expired.", server=server)
        case _:
            outcome = gettext("The question about {server} no longer needs an answer.", server=server)
    return Outgoing(markdown=outcome)


def _who_gets_the_link(question: SignInQuestion) -> str:
    if question.admin_only:
        return gettext("An admin gets a private link with the button below, and I go on by myself afterwards.")
    if question.requester.private:
        return gettext("You get a link with the button below, and I go on by myself afterwards.")
    who = quoted(question.requester.label, 60)
    return gettext("{who} gets a private link with the button below, and I go on by myself afterwards.", who=who)
