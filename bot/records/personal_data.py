"""Finds what is stored about one person, for export and erasure. A test checks that it covers every table."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, exists, false, func, or_, select

from bot.records.bookmarks import cursor_prefix
from bot.records.people import private_chat
from channels.messages import Incoming, Outgoing
from engine.events import Heard, TurnEnded
from engine.store import jobs
from engine.store import tables as t
from engine.values import Refusal

# These tables name nobody, or only for the seconds that a call waits.
IMPERSONAL = (
    t.waiters,
    t.blueprints,
    t.revisions,
    t.skill_files,
    t.model_availability,
    t.model_outcomes,
    t.budgets,
    t.hooks,
    t.hook_deliveries,
)
# A row of these tables tells of several people's runs. `learning_data` picks out one person's from the reports.
# The sums only repeat what is in `calls`.
MIXED = (t.skill_reports, t.spending_sums)

_SECRET_COLUMNS = {t.personal_keys.c.sealed, t.credentials.c.digest, t.people.c.pairing_code, t.oauth_records.c.sealed}
_INDEX_COLUMNS = {t.library_passages.c.terms, t.library_vectors.c.signs, t.library_vectors.c.vectors}
_JSON_COLUMNS = {t.events.c.data, t.questions.c.data, t.inbox.c.data, t.schedules.c.data, t.outbox.c.message}


@dataclass(frozen=True)
class PersonalData:
    person: str
    own: frozenset[str]  # the conversations that are theirs alone
    shared: frozenset[str]  # those that others read or spoke in too
    said: tuple[Heard | TurnEnded, ...]  # in the shared ones: their messages, and the replies to them
    runs: frozenset[str]
    inbox: frozenset[int]  # their messages that are not handled yet

    @property
    def jobs(self) -> frozenset[str]:
        return self.runs | self.own

    def rows(self) -> dict[Table, ColumnElement[bool]]:
        """Which rows of each table are theirs."""
        person = self.person
        runs = select(t.runs.c.id).where(t.runs.c.person == person).correlate(None)

        def in_jobs(column: ColumnElement[str]) -> ColumnElement[bool]:
            return column.in_(runs) | column.in_(self.own)

        def awaits_comment(slot: ColumnElement[str]) -> ColumnElement[bool]:
            return _begins(slot, "revise:") & _ends(slot, f":{person}:")

        turns = [event.at for event in self.said if isinstance(event, Heard)]  # a turn has its first message's time
        in_groups = t.past.c.run_id.is_(None) & t.past.c.at.in_(turns)
        channel, _, own_id = person.partition(":")
        their_cursors = _begins(t.facts.c.name, cursor_prefix(channel)) & _ends(t.facts.c.name, f":{own_id}")
        request_digests = t.facts.c.name.in_(runs.with_only_columns("order:" + t.runs.c.id))
        documents = select(t.library_documents.c.id).filter_by(owner=person)
        return {
            t.jobs: in_jobs(t.jobs.c.id),
            t.events: in_jobs(t.events.c.job_id),
            t.questions: in_jobs(t.questions.c.job_id),
            t.runs: t.runs.c.person == person,
            t.calls: t.calls.c.person == person,
            t.accounts: _ends(t.accounts.c.key, f":{person}"),
            t.people: t.people.c.person == person,
            t.budget_entries: t.budget_entries.c.entry == person,
            t.personal_keys: t.personal_keys.c.person == person,
            t.grants: t.grants.c.owner == person,
            t.oauth_records: t.oauth_records.c.owner == person,
            t.credentials: t.credentials.c.person == person,
            t.audit: or_(
                t.audit.c.person == person,
                t.audit.c.subject == person,
                _ends(t.audit.c.detail, f" {person}"),  # as in "for telegram:123"
            ),
            t.feedback: (t.feedback.c.person == person) | t.feedback.c.run_id.in_(runs),
            t.candidates: t.candidates.c.run_id.in_(runs),
            t.skill_uses: t.skill_uses.c.run_id.in_(runs),
            t.skill_versions: (t.skill_versions.c.author == person) | (t.skill_versions.c.decided_by == person),
            t.memories: t.memories.c.owner == person,
            t.past: or_(t.past.c.owner == person, t.past.c.run_id.in_(runs), in_groups if turns else false()),
            t.chats: _in_private_chat(t.chats.c.key, person) | t.chats.c.conversation_id.in_(self.own),
            t.inbox: _in_private_chat(t.inbox.c.lane, person) | t.inbox.c.id.in_(self.inbox),
            t.outbox: or_(
                t.outbox.c.chat == private_chat(person).chat_key,
                in_jobs(t.outbox.c.job_id),
                awaits_comment(t.outbox.c.slot),
                _in_reply_to(person),
            ),
            t.facts: awaits_comment(t.facts.c.name) | their_cursors | request_digests,
            t.schedules: t.schedules.c.person == person,
            t.library_shelves: t.library_shelves.c.owner == person,
            t.library_documents: (t.library_documents.c.owner == person) | (t.library_documents.c.added_by == person),
            t.library_passages: t.library_passages.c.document_id.in_(documents),
            t.library_vectors: t.library_vectors.c.document_id.in_(documents),
            t.watched_pages: t.watched_pages.c.person == person,
        }


def find(connection: Connection, person: str) -> PersonalData:
    """Finds a person's data. This searches every conversation, so call it in a read and not in a write."""
    channel, _, own_id = person.partition(":")
    if not (channel and own_id):
        raise Refusal(
            "Name the person as `purser users` lists them, such as telegram:123 or slack:U123.", code="invalid_person"
        )
    spoke = t.events.c.data.contains(f'"person":{json.dumps(person, ensure_ascii=False)}', autoescape=True)
    paid = set(connection.scalars(select(t.calls.c.job_id).where(t.calls.c.person == person).distinct()))
    ran = set(connection.scalars(select(t.runs.c.conversation_id).where(t.runs.c.person == person).distinct()))
    private = set(connection.scalars(select(t.chats.c.conversation_id).where(_in_private_chat(t.chats.c.key, person))))
    heard = set(connection.scalars(select(t.events.c.job_id).where(t.events.c.kind == "Heard", spoke).distinct()))

    own, shared, said = set(), set(), []
    for job_id in filter(None, paid | ran | private | heard):
        if (job := jobs.find(connection, job_id)) and job.kind == "library":  # it paid for embeddings
            own.add(job_id)
        if job is None or job.kind != "conversation":
            continue
        spoken = [e for _, e in jobs.read(connection, job_id, milestones=True) if isinstance(e, Heard | TurnEnded)]
        theirs = [event for event in spoken if event.speaker.person == person]
        if job_id in private or (theirs and theirs == spoken and all(event.speaker.private for event in theirs)):
            own.add(job_id)
        elif theirs or job_id in paid | ran:
            shared.add(job_id)
            said += theirs

    waiting = connection.execute(select(t.inbox.c.id, t.inbox.c.data).where(t.inbox.c.state.in_(("new", "held"))))
    messages = {row.id: Incoming.model_validate_json(row.data) for row in waiting}
    inbox = {key for key, one in messages.items() if (one.address.channel, one.sender.id) == (channel, own_id)}
    found = PersonalData(
        person, frozenset(own), frozenset(shared), tuple(said), run_ids(connection, person), frozenset(inbox)
    )
    rows = (connection.execute(select(table).where(which).limit(1)).first() for table, which in found.rows().items())
    if not (shared or any(rows)):
        raise Refusal(
            f"Nothing is held about {person[:60]}. `purser users` lists everyone.",
            code="unknown_person",
            who=person[:60],
        )
    return found


def run_ids(connection: Connection, person: str) -> frozenset[str]:
    return frozenset(connection.scalars(select(t.runs.c.id).where(t.runs.c.person == person)))


def exported_rows(connection: Connection, data: PersonalData) -> dict[str, list[dict[str, Any]]]:
    """The person's rows by the name of their table, with stored JSON parsed and secrets left out."""

    def plain(table: Table, row: Any) -> dict[str, Any]:
        return {
            column.name: json.loads(row[column]) if column in _JSON_COLUMNS and row[column] else row[column]
            for column in table.c
            if column not in _SECRET_COLUMNS and column not in _INDEX_COLUMNS
        }

    return {
        table.name: [plain(table, row) for row in connection.execute(select(table).where(which)).mappings()]
        for table, which in data.rows().items()
    }


def undelivered_files(connection: Connection) -> list[Path]:
    """The files of the messages that have not gone out, which erasure and retention must leave."""
    unsent = select(t.outbox.c.message).where(t.outbox.c.state.in_(("pending", "revised", "failed")))
    return [file.path for message in connection.scalars(unsent) for file in Outgoing.model_validate_json(message).files]


def _in_reply_to(person: str) -> ColumnElement[bool]:
    """Matches the outbox rows that answer a person. On Slack, an address's `detour` begins with that person's id."""
    channel, _, own_id = person.partition(":")
    named = (_contains(t.outbox.c.address, f'"detour":"{own_id}{end}') for end in ' "')
    return _begins(t.outbox.c.chat, f"{channel}:") & or_(*named)


# These avoid LIKE, which ignores case on SQLite: two people's ids may differ in case alone.


def _in_private_chat(key: ColumnElement[str], person: str) -> ColumnElement[bool]:
    """Matches the keys of a person's chat and its threads, but not those of `@ada:host:8448` for `@ada:host`."""
    other = t.people.alias().c.person
    is_anothers = exists().where(
        _begins(other, f"{person}:"), func.substr(key, 1, func.length(other) + 1) == other + ":"
    )
    return _begins(key, f"{person}:") & ~is_anothers


def _begins(column: ColumnElement[str], text: str) -> ColumnElement[bool]:
    return func.substr(column, 1, len(text)) == text


def _ends(column: ColumnElement[str], text: str) -> ColumnElement[bool]:
    return func.substr(column, func.length(column) - len(text) + 1) == text


def _contains(column: ColumnElement[str], text: str) -> ColumnElement[bool]:
    return func.replace(column, text, "") != column
