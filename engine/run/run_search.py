"""Finding runs among very many. A page starts after a run, not at an offset, so the last is as quick as the first."""

import re
import statistics
import unicodedata
from dataclasses import dataclass
from datetime import date, datetime, time, tzinfo

from sqlalchemy import ColumnElement, Connection, bindparam, exists, or_, select, tuple_

from engine.events import RunStarted, decode
from engine.requester import Requester
from engine.run import listing
from engine.run.listing import ENDED, UNFINISHED, Run
from engine.store.prepared import Prepared
from engine.store.tables import blueprints, events, feedback, runs

STATES = (*UNFINISHED, *ENDED)
PAGE = 30
RUNS_IN_AN_ESTIMATE = 20
MOST_WORDS = 10
LONGEST_WORD = 200
_SECONDS_TO_START_A_REVISION = 60  # after its feedback is recorded, in the same transaction

_NEWEST_FIRST = (runs.c.created_at.desc(), runs.c.id.desc())
_WITHOUT_BLUEPRINT_ID = runs.c.blueprint_id.is_(None)
_ANY_WITHOUT_ID = Prepared(select(exists().where(_WITHOUT_BLUEPRINT_ID).label("found")))
_BLUEPRINT = Prepared(
    select(blueprints.c.id, blueprints.c.name).where(
        or_(blueprints.c.id == bindparam("wanted"), blueprints.c.name == bindparam("wanted"))
    )
)


@dataclass(frozen=True)
class Filter:
    words: str = ""  # each must be in the objective, in any case, or be the run's id
    state: str = ""
    blueprint: str = ""  # its id or its name
    person: str = ""
    since: date | None = None
    until: date | None = None
    after: str = ""  # the id of the last run on the previous page


@dataclass(frozen=True)
class Costs:
    """What a blueprint's recent runs cost."""

    runs: int
    median: int
    least: int
    most: int
    any_assumed: bool = False  # if so, these figures are upper bounds


@dataclass(frozen=True)
class FollowUp:
    """A run that revises another."""

    run: Run
    comment: str  # what the person asked to change


def search(
    connection: Connection, wanted: Filter, viewer: Requester, zone: tzinfo, limit: int = PAGE
) -> tuple[list[Run], str | None]:
    """Returns a page of the runs that `viewer` may see, newest first, and the `after` of the next page."""
    equal = {"state": wanted.state, "person": wanted.person}
    query = select(runs.c.id).filter_by(**{name: value for name, value in equal.items() if value})
    if wanted.state in UNFINISHED:  # `ended_at` has an index, and `state` has none
        query = query.where(runs.c.ended_at.is_(None))
    if wanted.blueprint:
        query = query.where(_of_blueprint(connection, wanted.blueprint))
    if not viewer.admin:
        query = query.where(runs.c.person == viewer.person)
    for word in wanted.words.split()[:MOST_WORDS]:
        query = query.where(or_(_mentions(word[:LONGEST_WORD]), runs.c.id == word.lower()))
    if wanted.since:
        query = query.where(runs.c.created_at >= datetime.combine(wanted.since, time.min, zone).timestamp())
    if wanted.until:
        query = query.where(runs.c.created_at <= datetime.combine(wanted.until, time.max, zone).timestamp())
    if wanted.after:
        last = select(runs.c.created_at).filter_by(id=wanted.after).correlate(None).scalar_subquery()
        query = query.where(tuple_(runs.c.created_at, runs.c.id) < tuple_(last, wanted.after))
    ids = connection.scalars(query.order_by(*_NEWEST_FIRST).limit(limit + 1)).all()
    return listing.among(connection, ids[:limit]), ids[limit - 1] if len(ids) > limit else None


def _mentions(word: str) -> ColumnElement[bool]:
    """Whether the objective has this word in any case.

    SQLite knows the case of ASCII letters only, and so does Postgres under the C locale. For other words, a regular
    expression lists the spellings of each letter.
    """
    if word.isascii():
        return runs.c.objective.icontains(word, autoescape=True)
    letters = unicodedata.normalize("NFC", word)
    return runs.c.objective.regexp_match("".join(f"(?:{'|'.join(_spellings(letter))})" for letter in letters))


def _spellings(letter: str) -> list[str]:
    """A letter in each case, with its accents composed and apart, escaped for a regular expression."""
    cases = {letter, letter.lower(), letter.upper(), letter.casefold()}
    if letter.casefold() == "\N{GREEK SMALL LETTER SIGMA}":
        cases.add("\N{GREEK SMALL LETTER FINAL SIGMA}")
    if letter.casefold() == "i" or letter == "İ":  # in Turkish, these two are a pair
        cases |= {"i", "İ"}
    return sorted({re.escape(form) for case in cases for form in (case, unicodedata.normalize("NFD", case))})


def _of_blueprint(connection: Connection, id_or_name: str) -> ColumnElement[bool]:
    """Whether a run is of this blueprint, under whichever name. A name out of use finds the runs that had it."""
    if (found := _BLUEPRINT.recall_first(connection, wanted=id_or_name)) is None:
        return runs.c.blueprint == id_or_name
    by_id: ColumnElement[bool] = runs.c.blueprint_id == found.id
    by_name = _WITHOUT_BLUEPRINT_ID & (runs.c.blueprint == found.name)
    # With both conditions, no index gives the runs in order. So the second is added only if some run needs it.
    return by_id | by_name if _ANY_WITHOUT_ID.recall_first(connection).found else by_id


def blueprints_with_runs(connection: Connection) -> dict[str, str]:
    """The current name of each blueprint that has runs, by the value that `Filter.blueprint` takes, sorted by name."""
    used = select(blueprints.c.id, blueprints.c.name).where(exists().where(runs.c.blueprint_id == blueprints.c.id))
    keys = {name: name for name in connection.scalars(select(runs.c.blueprint).where(_WITHOUT_BLUEPRINT_ID).distinct())}
    keys |= {row.name: row.id for row in connection.execute(used)}
    return {key: name for name, key in sorted(keys.items())}


def blueprint_names(connection: Connection) -> list[str]:
    """Every name that a run was started under, including those of blueprints since archived or renamed."""
    return list(connection.scalars(select(runs.c.blueprint).distinct().order_by(runs.c.blueprint)))


def current_blueprint_name(connection: Connection, run: Run) -> str:
    """The name that the run's blueprint has today."""
    return connection.scalar(select(blueprints.c.name).filter_by(id=run.blueprint_id)) or run.blueprint


def people_with_runs(connection: Connection) -> list[str]:
    return list(connection.scalars(select(runs.c.person).distinct()))


def earlier_costs(connection: Connection, blueprint: str, *, direct: bool | None = None) -> Costs | None:
    """What the latest successful runs of a blueprint cost. `blueprint` is its id or its name.

    `direct` picks the runs of one pipeline. Direct runs cost much less, and the chat agent can make them anywhere.
    """
    succeeded = select(runs.c.id).where(_of_blueprint(connection, blueprint), runs.c.state == "succeeded")
    if direct is not None:
        succeeded = succeeded.where(runs.c.direct == direct)
    found = listing.selected(connection, succeeded.order_by(*_NEWEST_FIRST).limit(RUNS_IN_AN_ESTIMATE))
    # A run that met an outage says little about what the next will cost, so it counts only if there is no other.
    known = [run for run in found if not run.assumed]
    spent = [run.spent for run in known or found]
    return Costs(len(spent), round(statistics.median(spent)), min(spent), max(spent), not known) if spent else None


def follow_ups(connection: Connection, run: Run, viewer: Requester) -> list[FollowUp]:
    """The runs that revise this run and that `viewer` may see, oldest first."""
    last_feedback_at = connection.scalar(select(feedback.c.created_at).filter_by(run_id=run.id))
    if last_feedback_at is None:
        return []
    # Only a revision's first event names the original. Revise records feedback, which limits where to look.
    starts = (
        select(events)
        .join(runs, (runs.c.id == events.c.job_id) & (events.c.seq == 1))
        .where(runs.c.created_at.between(run.created_at, last_feedback_at + _SECONDS_TO_START_A_REVISION))
        .where(events.c.data.contains(run.id, autoescape=True))
        .order_by(runs.c.created_at)
    )
    comments = {}
    for row in connection.execute(starts if viewer.admin else starts.where(runs.c.person == viewer.person)):
        start = decode(row.kind, row.version, row.data)
        if isinstance(start, RunStarted) and start.revises and start.revises.run_id == run.id:
            comments[row.job_id] = start.revises.comments[-1]
    return [FollowUp(found, comments[found.id]) for found in listing.among(connection, list(comments))]
