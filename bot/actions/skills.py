"""An admin's decisions on skills, each with its entry in the audit log and its effect on the buttons in chats."""

from bot.actions.context import Context
from bot.cards import skills as cards
from bot.cards.wording import for_each_chat
from bot.errors import Missing
from bot.records import audit, outbox, people
from channels.markdown import escape
from channels.messages import Outgoing
from engine.requester import Requester
from engine.skills import library, reports, review
from engine.skills.format import Skill
from engine.skills.library import PENDING, Version
from engine.values import Refusal
from purser_common.language import phrase, translated


def find(context: Context, by: Requester, name: str, number: int | None = None) -> Version:
    """Returns a version that `by` may see: by default the newest."""
    try:
        return library.get(context.connection, by, name, number)
    except Refusal as refusal:
        raise Missing(str(refusal), code=refusal.code, **refusal.params) from None


def import_skill(context: Context, by: Requester, skill: Skill) -> Version:
    """Adds a skill, as `engine.skills.packages` has read it, as a draft."""
    return _audited(context, by, "imported a skill", review.submit(context.connection, by, skill))


def edit(context: Context, by: Requester, name: str, number: int | None, text: str) -> Version:
    """Makes a new draft from a version and another SKILL.md."""
    old = _for_admin(context, by, name, number)
    new = review.edit(context.connection, by, old.name, old.number, text)
    if old.state in PENDING:
        _close_cards(context, cards.decided(find(context, by, old.name, old.number)), old)
    return _audited(context, by, "edited a skill into", new)


def publish(context: Context, by: Requester, name: str, number: int) -> Version:
    version = review.approve(context.connection, by, _for_admin(context, by, name, number).name, number)
    _close_cards(context, cards.decided(version), version)
    return _audited(context, by, "published a skill", version)


def reject(context: Context, by: Requester, name: str, number: int, reason: str = "") -> Version:
    name, reason = _for_admin(context, by, name, number).name, reason.strip()
    reason = reason and context.mask(reason)
    version = review.reject(context.connection, by, name, number, reason)
    _close_cards(context, cards.decided(version), version)
    return _audited(context, by, "rejected a skill", version, reason)


def retire(context: Context, by: Requester, name: str, number: int | None = None) -> Version:
    """Withdraws the published version. With `number`, it refuses if another version is the published one."""
    version = _for_admin(context, by, name, number)
    if number is not None and version.state != "published":
        raise Refusal(
            phrase("{skill} is not the published version, so it can't be retired.", skill=version.label),
            code="not_published",
        )
    return _audited(context, by, "retired a skill", review.retire(context.connection, by, name))


def roll_back(context: Context, by: Requester, name: str, number: int | None = None) -> Version:
    name = _for_admin(context, by, name, number).name
    return _audited(context, by, "rolled a skill back to", review.roll_back(context.connection, by, name, number))


def reopen_unreadable(context: Context, by: Requester) -> None:
    """Has each version whose safety review gave no verdict wait for new reports, and for a new card."""
    by.require_admin()
    for version in reports.reopen_unreadable(context.connection):
        _close_cards(context, phrase("{skill} gets new reports.", skill=version.label), version)
        for admin in people.admins(context.connection, context.config):
            outbox.vacate(context.connection, cards.slot(version) + admin.chat_key)


def _for_admin(context: Context, by: Requester, name: str, number: int | None) -> Version:
    by.require_admin()
    library.lock_skills(context.connection)
    return find(context, by, name, number)


def _audited(context: Context, by: Requester, action: str, version: Version, detail: str = "") -> Version:
    audit.record(context.connection, by, action, version.label, detail)
    return version


def _close_cards(context: Context, text: str, version: Version) -> None:
    closed = for_each_chat(context.connection, context, lambda: Outgoing(markdown=f"📘 {escape(translated(text))}"))
    outbox.revise(context.connection, cards.slot(version), closed)
