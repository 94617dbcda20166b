"""The chat messages that ask for a sign-in, or for leave to use one."""

from datetime import tzinfo

from bot.cards.text import lines, moment, paragraphs, quoted
from channels.markdown import escape
from channels.messages import Button, Outgoing
from engine.events import Answered
from engine.schema.question import AccountQuestion, SignInQuestion


def ask_to_sign_in(question: SignInQuestion, about: str | None, zone: tzinfo) -> Outgoing:
    """Holds no link, since it may be shown in a group and stays in the outbox. Its button sends one in private."""
    who = "An admin gets" if question.admin_only else f"{quoted(question.requester.label, 60)} gets"
    how = "You get a link" if question.requester.private and not question.admin_only else f"{who} a private link"
    text = paragraphs(
        lines(f"🔑 **{escape(question.text)}**", about),
        lines(
            f"{how} with the button below, and I go on by myself afterwards.",
            f"Without a sign-in, it stops on {moment(question.expires_at, zone)}." if about else None,
        ),
    )
    buttons = (
        Button(
            label="Sign in (admins)" if question.admin_only else "Sign in",
            payload=f"connect:{question.id}",
            style="primary",
        ),
        Button(label="Go on without it", payload=f"answer:{question.id}:deny"),
    )
    return Outgoing(markdown=text, buttons=buttons)


def leave_heading(question: AccountQuestion, within: str) -> str:
    others = ", ".join(quoted(name, 60) for name in dict.fromkeys(question.instructed_by))
    why = f"{others} gave it instructions too." if others else "Others will see what comes back."
    return lines(
        f"🔑 **{quoted(question.requester.label, 60)}, may I use your {quoted(question.server, 60)} account "
        f"for this {within}?** {why}",
        f"The first call is to {quoted(question.call.name)}.",
    )


def settled(question: SignInQuestion | AccountQuestion, answer: Answered) -> Outgoing:
    who, server = quoted(answer.by, 60), quoted(question.server, 60)
    outcomes = {
        "lifted": f"✓ {who} signed in to {server}." if answer.by else f"✓ Signed in to {server}.",
        "allow": f"✓ {who} allowed the use of their {server} account.",
        "deny": f"✗ {who} chose to go on without {server}.",
        "expired": f"The question about {server} expired.",
    }
    return Outgoing(markdown=outcomes.get(answer.choice, f"The question about {server} no longer needs an answer."))
