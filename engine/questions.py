"""Asks, decides and closes the questions that jobs wait on. An answer commits once, together with its effect."""

import hashlib
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from typing import get_args

from sqlalchemy import Connection, bindparam, select, update

from engine.budget import ledger
from engine.budget.job_budget import JobBudget
from engine.budget.ledger import Balance, Reached
from engine.budget.limits import Periods
from engine.events import Answered, Asked, Event
from engine.money import DOLLAR, cost_in_words, dollars, whole_cents
from engine.requester import Requester
from engine.schema.limit import Allowance, Limit, Period, Spender, Subject
from engine.schema.question import CapQuestion, Choice, Kind, LimitQuestion, MoneyQuestion, PauseQuestion, Question
from engine.store import jobs
from engine.store.base import insert_new
from engine.store.locks import lock, of_account
from engine.store.pipeline import may_guess, pipeline_of
from engine.store.prepared import Prepared
from engine.store.tables import questions
from engine.values import Refusal, new_id
from purser_common.language import phrase

__all__ = ["Stored", "ask", "decide", "find", "limit_was_set", "open_in", "recheck_limits"]

RAISE_BY_PERCENT = 50  # of a daily or monthly limit

_OPEN = questions.c.choice.is_(None)
_OPEN_IN = Prepared(select(questions.c.data).where(questions.c.job_id == bindparam("job"), _OPEN))


@dataclass(frozen=True)
class Stored:
    question: Question
    job_id: str
    choice: str | None  # None while it is open


def find(connection: Connection, question_id: str) -> list[Stored]:
    """One entry for each job that asked this question. Only a shared question has several."""
    rows = connection.execute(select(questions).where(questions.c.id == question_id))
    return [Stored(Question.model_validate_json(row.data), row.job_id, row.choice) for row in rows]


def find_locked(connection: Connection, question_id: str) -> list[Stored]:
    """Like `find`, and keeps others from asking, answering or closing the question until the transaction ends."""
    asked = find(connection, question_id)
    if not (asked and pipeline_of(connection)):
        return asked
    for job_id in sorted(entry.job_id for entry in asked if entry.choice is None):
        jobs.lock(connection, job_id)  # first, as in a job's own steps
    limit = asked[0].question.limit
    lock(connection, of_account(limit.account) if limit else f"question {question_id}")
    return find(connection, question_id)


def open_in(connection: Connection, job_id: str) -> list[Question]:
    return [Question.model_validate_json(row.data) for row in _OPEN_IN.all(connection, job=job_id)]


def open_of_kind(connection: Connection, kind: Kind) -> list[Stored]:
    rows = connection.execute(select(questions).where(questions.c.kind == kind, _OPEN))
    return [Stored(Question.model_validate_json(row.data), row.job_id, None) for row in rows]


def ask(connection: Connection, job_id: str, question: Question) -> list[Event]:
    """Stores the question, and returns the event that the job must append with it."""
    if isinstance(question, MoneyQuestion):
        question = question.model_copy(update={"assumed": _assumed(connection, job_id, question)})
    row = {"kind": question.kind, "data": question.model_dump_json(), "choice": None}
    if not insert_new(connection, questions, id=question.id, job_id=job_id, **row):
        connection.execute(update(questions).filter_by(id=question.id, job_id=job_id).values(**row))
    return [Asked(question=question)]


def decide(
    connection: Connection,
    question_id: str,
    choice: Choice,
    by: Requester,
    now: float,
    text: str = "",
    *,
    periods: Periods | None = None,
) -> Question:
    """Applies a person's answer. Raises Refusal if it is not theirs to give, or comes too late.

    With `periods`, a raise is checked against the limit's current ceiling and approvers. Without, it is checked against
    those in the question, and a raise of a limit that has changed since is accepted but adds nothing.
    """
    asked = find_locked(connection, question_id)
    if not asked or choice not in asked[0].question.choices:
        raise Refusal(phrase("That question is not known."), code="unknown_question")
    question = max((entry.question for entry in asked), key=lambda candidate: candidate.expires_at)
    if periods and isinstance(question, LimitQuestion):
        current = _current_limit(connection, periods, asked, now)
        approvers = current.approvers if current else ()
        question = question.model_copy(update={"limit": question.limit.model_copy(update={"approvers": approvers})})
    question.require_may_answer(by)
    if periods and (limit := changed_limit(connection, periods, question_id, now)):
        raise Refusal(limit_changed(limit), code="limit_changed", ceiling_usd=limit.ceiling and limit.ceiling / DOLLAR)
    # A shared question can be answered even after every job has stopped waiting for it.
    final = question.choices if question.shared else get_args(Choice)
    settled = any(entry.choice in final for entry in asked)
    if settled and asked[0].choice != "expired":
        raise Refusal(phrase("This has already been settled."), code="already_settled")
    if settled or now >= question.expires_at:
        raise Refusal(phrase("This has expired."), code="expired")

    if isinstance(question, MoneyQuestion) and question.amount:
        ledger.raise_limit(connection, question.limit, question.amount)
    connection.execute(update(questions).filter_by(id=question_id).values(choice=choice))
    for entry in asked:
        if entry.choice is None:
            by_other = by.person != entry.question.requester.person
            answered = Answered(question_id=question_id, choice=choice, text=text, by=by.label, by_other=by_other)
            jobs.append(connection, entry.job_id, [answered])
    return question


def close(connection: Connection, job_id: str, question_id: str, choice: Choice) -> list[Event]:
    """Closes a question that nobody answered, and returns the event for it. An answer that came first wins."""
    closing = update(questions).filter_by(id=question_id, job_id=job_id).where(_OPEN).values(choice=choice)
    return [Answered(question_id=question_id, choice=choice)] if connection.execute(closing).rowcount else []


def withdraw_all(connection: Connection, job_id: str, *, any_open: bool = True) -> list[Event]:
    """Closes the job's open questions. A caller that believes that there are none says so, which saves a read."""
    if may_guess(connection) and not any_open:
        _OPEN_IN.require(connection, 0, job=job_id)
        return []
    return [event for left in open_in(connection, job_id) for event in close(connection, job_id, left.id, "withdrawn")]


def lapse(connection: Connection, budget: JobBudget) -> list[Event]:
    """Closes the job's questions that have expired, or whose limit has changed or begun a new period."""
    job_id, events = budget.journal.claim.id, []
    for question in open_in(connection, job_id):
        if isinstance(question, LimitQuestion) and not _still_binds(connection, question, budget):
            events += close(connection, job_id, question.id, "lifted")
        elif budget.clock() >= question.expires_at:
            events += close(connection, job_id, question.id, "expired")
    return events


def recheck_limits(connection: Connection) -> None:
    """Wakes the jobs that wait for a daily or monthly limit, after a setting may have changed."""
    for job_id in connection.scalars(
        select(questions.c.job_id).where(questions.c.kind == "limit", _OPEN).order_by(questions.c.job_id)
    ).all():
        jobs.wake(connection, job_id)


def waiting_for(connection: Connection) -> Counter[Subject]:
    """How many jobs wait for each subject's daily or monthly limit."""
    asked = connection.scalars(select(questions.c.data).where(questions.c.kind == "limit", _OPEN))
    return Counter(LimitQuestion.model_validate_json(data).limit.subject for data in asked)


def limit_was_set(connection: Connection, subject: Subject, period: Period) -> None:
    """Makes a limit that someone has just set hold at once: its raises end, and jobs that wait for it look again."""
    ledger.take_back_raises(connection, subject, period)
    recheck_limits(connection)


def lift_where_room(connection: Connection, accounts: Collection[str], by: Requester) -> list[Question]:
    """After a write-off in these accounts, closes the question of each job whose next call fits, which wakes the job.

    Returns the shared questions that no job needs an answer to any longer. They include those that only a chat turn
    asked, since a turn withdraws its question at once and leaves the button working.
    """
    unanswered = _OPEN | ((questions.c.kind == "limit") & (questions.c.choice == "withdrawn"))
    lifted, still_waiting = {}, set()
    for row in connection.execute(select(questions).where(unanswered)).all():
        question = Question.model_validate_json(row.data)
        if not isinstance(question, MoneyQuestion) or question.limit.account not in accounts:
            continue
        if Reached(question.limit, Balance(), question.needed).refreshed(connection).fits:
            lifted[question.id] = question
            closed = close(connection, row.job_id, question.id, "lifted")
            jobs.append(connection, row.job_id, [event.model_copy(update={"by": by.label}) for event in closed])
        elif row.choice is None:
            still_waiting.add(question.id)
    return [question for question in lifted.values() if question.shared and question.id not in still_waiting]


def changed_limit(connection: Connection, periods: Periods, question_id: str, now: float) -> Limit | None:
    """The limit with its current ceiling, raises included, if that differs from what the question offers to raise."""
    asked = find(connection, question_id)
    if not asked or any(entry.choice == "approve" for entry in asked):
        return None
    if not isinstance(question := asked[0].question, LimitQuestion):
        return None
    limit = _current_limit(connection, periods, asked, now)
    if limit is None or limit.ceiling is None:
        return question.limit.model_copy(update={"ceiling": None})
    if limit.account != question.limit.account:
        return None  # a new day or month has begun
    [balance] = ledger.balances(connection, [limit])
    unchanged = (limit.ceiling, balance.ceiling) == (question.limit.ceiling, question.ceiling)
    return None if unchanged else limit.model_copy(update={"ceiling": balance.ceiling})


def about_limit(connection: Connection, reached: Reached, requester: Requester, give_up_at: float) -> LimitQuestion:
    """Asks to raise a daily or monthly limit. Every job that reaches the same ceiling gets the same question."""
    limit, balance = reached.limit, reached.balance
    assert limit.ceiling is not None
    assert limit.ends_at is not None
    lock(connection, of_account(limit.account))
    question_id, earlier = _shared_id(connection, reached)
    shortfall = balance.settled + reached.needed - balance.ceiling
    amount = whole_cents(max(limit.ceiling * RAISE_BY_PERCENT // 100, shortfall))
    return LimitQuestion(
        id=question_id,
        requester=requester,
        # A new period helps only a call that an empty account has room for.
        expires_at=limit.ends_at if (reached.least or reached.needed) <= limit.ceiling else give_up_at,
        limit=limit,
        ceiling=balance.ceiling,
        spent=balance.settled,
        needed=reached.needed,
        least=reached.least,
        amount=earlier[0].question.amount if earlier else amount,  # every button with this id shows the same amount
    )


def about_cap(
    reached: Reached, requester: Requester, expires_at: float, *, raises: bool, admin_above: int | None
) -> MoneyQuestion:
    """Asks to add the run's first cap again, or more if the next call needs it. Without `raises`, only to go on."""
    limit, balance = reached.limit, reached.balance
    assert limit.ceiling is not None
    enough = -(-(balance.settled + reached.needed) * 100 // limit.pause_percent)
    amount = whole_cents(max(limit.ceiling, enough - balance.ceiling)) if raises else 0
    return (CapQuestion if raises else PauseQuestion)(
        id=new_id(),
        requester=requester,
        expires_at=expires_at,
        admin_only=raises and admin_above is not None and balance.ceiling + amount > admin_above,
        limit=limit,
        ceiling=balance.ceiling,
        spent=balance.settled,
        needed=reached.needed,
        amount=amount,
    )


_LIMIT_NAMES = {
    # Translators: each of these names a spending limit, and stands for {limit} in "The {limit} limit is reached."
    "user_daily": phrase("personal daily"),
    "user_monthly": phrase("personal monthly"),
    "total_daily": phrase("shared daily"),
    "total_monthly": phrase("shared monthly"),
    "team_daily": phrase("team's daily"),
    "team_monthly": phrase("team's monthly"),
    "schedule_monthly": phrase("schedule's monthly"),
    "hook_monthly": phrase("webhook's monthly"),
}


def limit_name(scope: str) -> str:
    """Such as "personal daily", to go before the word "limit"."""
    return _LIMIT_NAMES.get(scope, scope)


def name_of(limit: Limit) -> str:
    """The same for one limit, which names its budget: "harbour budget's monthly"."""
    if not limit.budget:
        return limit_name(limit.scope)
    if limit.period == "day":
        # Translators: it stands for {limit} in "The {limit} limit is reached." {budget} is a name.
        return phrase("{budget} budget's daily", budget=limit.budget)
    return phrase("{budget} budget's monthly", budget=limit.budget)


def limit_changed(limit: Limit) -> str:
    if limit.ceiling is None:
        return phrase("That limit has been removed. Nothing was changed.")
    return phrase("That limit is now {amount}. Nothing was changed.", amount=dollars(limit.ceiling))


def no_room(reached: Reached, assumed: int = 0) -> str:
    spent = cost_in_words(reached.balance.settled, assumed, reached.balance.ceiling)
    # Translators: a clause that other messages have as {no_room}. {spent} is such as "$0.40 of $0.50".
    return phrase(
        "{spent} is spent, and the next step could cost up to {needed}", spent=spent, needed=dollars(reached.needed)
    )


def _shared_id(connection: Connection, reached: Reached) -> tuple[str, list[Stored]]:
    """The id of the question about this ceiling, and the jobs that have asked it so far.

    After a raise is taken back, the same ceiling can be reached again. That needs a new id, since the first is settled.
    """
    about = f"{reached.limit.account} {reached.limit.ceiling} {reached.balance.ceiling}"
    while True:
        question_id = hashlib.sha256(about.encode()).hexdigest()[:16]
        asked = find(connection, question_id)
        if all(entry.choice != "approve" for entry in asked):
            return question_id, asked
        about = question_id


def _assumed(connection: Connection, job_id: str, question: MoneyQuestion) -> int:
    """The assumed part of what is spent. It is slow to add up, so jobs that share a question reuse the first's sum."""
    for data in connection.scalars(select(questions.c.data).where(questions.c.id == question.id, _OPEN)).all():
        if (asked := Question.model_validate_json(data)).spent == question.spent:
            return asked.assumed
    return ledger.assumed_in(connection, [question.limit], job_id)[0]


def _current_limit(connection: Connection, periods: Periods, asked: list[Stored], now: float) -> Limit | None:
    """Today's form of the limit that these jobs asked about, or None if none of them is under that limit any longer."""
    for entry in asked:
        then, requester = entry.question.limit, entry.question.requester
        assert then
        of_schedule = then.subject.kind == "schedule"
        allowance = Allowance(id=then.subject.id, monthly_cap=then.ceiling or 0) if of_schedule else None
        spender = Spender(requester.person, allowance, requester.place, entry.job_id)
        if limit := next(filter(then.is_same_as, periods.limits_of(connection, spender, now)), None):
            return limit
    return None


def _still_binds(connection: Connection, question: LimitQuestion, budget: JobBudget) -> bool:
    limit = next(filter(question.limit.is_same_as, budget.limits(connection)), None)
    if limit is None or limit.ceiling is None or limit.approvers != question.limit.approvers:
        return False
    if limit.account != question.limit.account:
        return (question.least or question.needed) > limit.ceiling
    [balance] = ledger.balances(connection, [limit])
    return (limit.ceiling, balance.ceiling) == (question.limit.ceiling, question.ceiling)
