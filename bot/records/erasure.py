"""The SQL that deletes one person's rows, or replaces their id with an alias."""

from collections.abc import Iterable

from sqlalchemy import Connection, Table, case, delete, exists, func, or_, select, update

from bot.records import audit, budgets
from bot.records.people import Person
from bot.records.personal_data import PersonalData
from engine.run import summing
from engine.store import tables as t
from engine.store.retention import REASON_REMOVED

ERASED = "(erased)"
DAY = 86_400
DELETED = (
    *(t.people, t.personal_keys, t.credentials, t.feedback, t.candidates, t.questions, t.budget_entries),
    *(t.memories, t.past, t.chats, t.outbox, t.schedules, t.watched_pages, t.facts),
    *(t.grants, t.oauth_records),
    *(t.library_vectors, t.library_passages, t.library_shelves),
)
# The person's rows in these tables stay, without their id or any text of theirs.
MADE_ANONYMOUS = (
    *(t.jobs, t.events, t.runs, t.calls, t.accounts, t.audit, t.skill_uses, t.skill_versions, t.inbox),
    t.library_documents,  # those that they added for a chat or for everyone
)


def schedule_ids(connection: Connection, person: str) -> list[str]:
    """The ids of a person's schedules, in any state."""
    return list(connection.scalars(select(t.schedules.c.id).filter_by(person=person)))


def delete_rows(connection: Connection, data: PersonalData) -> None:
    theirs = data.rows()
    for table in DELETED:
        connection.execute(delete(table).where(theirs[table]))
    connection.execute(delete(t.library_documents).filter_by(owner=data.person))


def delete_sent_messages(connection: Connection, data: PersonalData, slot_prefixes: Iterable[str]) -> None:
    """Deletes the stored copies of delivered messages that may name the person, in other people's chats too.

    A reply to a command doesn't record whom it is about, so all of those go.
    """
    sent = t.outbox.c
    to_commands = sent.job_id.is_(None) & sent.slot.is_(None) & sent.error.is_(None)
    theirs = or_(sent.job_id.in_(data.shared), to_commands, *map(sent.slot.startswith, slot_prefixes))
    connection.execute(delete(t.outbox).where(theirs, sent.state == "sent"))


def delete_pairing_requests(connection: Connection, prefix: str, still_open: Iterable[str]) -> None:
    """Deletes the admins' copies of all pairing requests, but for those whose slots begin with one of `still_open`.

    Once a request is decided its code is forgotten, so there is no telling whose it was.
    """
    slot = t.outbox.c.slot
    connection.execute(delete(t.outbox).where(slot.startswith(prefix), *(~slot.startswith(one) for one in still_open)))


def make_anonymous(connection: Connection, data: PersonalData, known: Person, alias: str) -> None:
    theirs, person = data.rows(), data.person
    channel, _, own_id = person.partition(":")

    def change(table: Table, **values: object) -> None:
        connection.execute(update(table).where(theirs[table]).values(**values))

    def aliased(table: Table, *names: str) -> dict[str, object]:
        return {name: case((table.c[name] == person, alias), else_=table.c[name]) for name in names}

    def renamed(key: str) -> str:
        return key.removesuffix(person) + alias if key.endswith(f":{person}") else key

    _blank_failures(connection, person)
    summing.forget(connection, person)
    for call in connection.execute(select(t.calls.c.id, t.calls.c.accounts).where(theirs[t.calls])).all():
        accounts = [renamed(key) for key in call.accounts]
        connection.execute(update(t.calls).filter_by(id=call.id).values(person=alias, accounts=accounts))
    connection.execute(update(t.calls).filter_by(chat=person).values(chat=alias))
    budgets.alias_manager(connection, person, alias)
    change(t.accounts, key=func.replace(t.accounts.c.key, person, alias))
    _blank_audit_subjects(connection, data, known)
    change(t.audit, detail="", **aliased(t.audit, "person", "place", "subject"))
    change(t.skill_versions, **aliased(t.skill_versions, "author", "decided_by"))
    change(t.library_documents, added_by=alias)
    change(t.inbox, lane=f"{alias}::", state="done", data=None)  # the key stays, to catch a repeated delivery
    nameless = func.replace(t.inbox.c.key, f":{own_id}:", f":{alias}:")  # the key of a Slack press names its presser
    named = t.inbox.c.key.startswith(f"{channel}:") & (t.inbox.c.key != nameless)
    connection.execute(update(t.inbox).where(named).values(key=nameless))
    change(t.runs, person=alias, place=alias, objective=ERASED)


def _blank_failures(connection: Connection, person: str) -> None:
    """Blanks providers' reasons for failing the person's calls, since a reason may quote the prompt."""
    failed, outcomes = (t.calls.c.person == person) & t.calls.c.failure.is_not(None), t.model_outcomes.c
    # A model's record doesn't say whose call its reason came from, so each reason that could be theirs goes.
    could_be_theirs = exists().where(failed, t.calls.c.started_at.between(outcomes.last_at - DAY, outcomes.last_at))
    connection.execute(update(t.model_outcomes).where(outcomes.reason != "", could_be_theirs).values(reason=ERASED))
    connection.execute(update(t.model_availability).where(exists().where(failed)).values(reason=None))
    connection.execute(update(t.calls).where(failed).values(failure=REASON_REMOVED))


def _blank_audit_subjects(connection: Connection, data: PersonalData, known: Person) -> None:
    """Blanks the subjects that tell of the person without being their id."""
    log = t.audit.c
    token_names = data.rows()[t.audit] & log.action.endswith(" an API token")
    connection.execute(update(t.audit).where(token_names).values(subject=ERASED))
    # In entries from release 0.1.0's console, the subject is whatever the admin typed: a pairing code or a bare id.
    typed = (log.action == audit.CHANGED_A_PERSON) & ~log.subject.contains(":")
    openings = [f"{name} {verb} " for name in (known.label, known.person) for verb in ("is", "now has")]
    about_them = or_(*(log.detail.startswith(opening, autoescape=True) for opening in openings))
    connection.execute(update(t.audit).where(typed, about_them).values(subject=ERASED, detail=""))
