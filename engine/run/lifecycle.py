"""Transactions that start, answer, steer, stop and end a run."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from sqlalchemy import Connection, bindparam, func, insert, select, update

from engine import questions
from engine.blueprints import library
from engine.budget import ledger
from engine.budget.limits import LimitSettings, run_account
from engine.events import Choice, Event, NodeLeftFiles, Question, Revising, RunEnded, RunReported, RunStarted, Steered
from engine.money import DOLLAR, dollars, micro
from engine.requester import Requester
from engine.run import listing, run_search, skill_uses
from engine.run.evidence import files_of, threads_of
from engine.run.state import RunState
from engine.schema.blueprint import Blueprint
from engine.schema.limit import Allowance
from engine.schema.source import Source
from engine.schema.trace import passed_on
from engine.services import Services
from engine.store import jobs
from engine.store.locks import lock, of_person
from engine.store.prepared import Prepared
from engine.store.tables import runs
from engine.values import NeedsAdmin, Refusal, new_id
from purser_common.language import phrase

__all__ = [
    "Order",
    "abort",
    "admin_above",
    "answer",
    "end",
    "require_short",
    "set_state",
    "start",
    "steer",
    "stop",
]

MOST_LINKS_REPORTED = 100

_LIVE = Prepared(select(func.count()).where(runs.c.person == bindparam("who"), runs.c.ended_at.is_(None)))
_INSERT = Prepared(insert(runs))
_CHANGE = Prepared(update(runs).where(runs.c.id == bindparam("run")))


@dataclass(frozen=True)
class Order:
    """Everything that is needed to start a run."""

    objective: str
    requester: Requester
    id: str = field(default_factory=new_id)  # starting the same id again changes nothing
    blueprint_id: str | None = None
    sources: tuple[Source, ...] = ()  # already in the workspace of `id`
    conversation_id: str | None = None
    allowance: Allowance | None = None
    cap_usd: float | None = None  # in place of the blueprint's
    revises: Revising | None = None
    direct: bool = False  # with no plan and no composing, whatever the blueprint's pipeline
    own_words: tuple[str, ...] = ()  # what the person wrote, if someone else worded the objective
    instructed_by: tuple[str, ...] = ()  # other people whose instructions it takes over from an earlier run


def start(connection: Connection, services: Services, order: Order) -> str:
    """Stores a new run. Raises Refusal, before anything is spent, for a run that could not finish."""
    lock(connection, of_person(order.requester.person))  # for the count of their runs, and for a repeated order
    if jobs.find(connection, order.id):
        return order.id
    objective, requester, limits = services.mask(order.objective.strip()), order.requester, services.settings.limits
    if not objective:
        raise Refusal(phrase("A run needs an objective: say what you want done."), code="empty_text")
    require_short(services, objective)
    if _LIVE.scalar(connection, who=requester.person) >= limits.max_runs_per_user:
        raise Refusal(
            phrase(
                "You are at the limit of {limit} unfinished runs. Stop one, or wait for one to end.",
                limit=limits.max_runs_per_user,
            ),
            code="too_many_runs",
            limit=limits.max_runs_per_user,
        )
    revision = library.usable(library.current(connection, order.blueprint_id))
    blueprint = _capped(revision.blueprint, order, limits)
    if order.direct:
        blueprint = blueprint.model_copy(update={"pipeline": "direct"})
    for stage in blueprint.used_stages:
        model = services.catalog[stage.model]
        if stage.charge == "personal":
            services.keys.get(connection, requester.person, model.name)

    costs = run_search.earlier_costs(connection, revision.id, direct=blueprint.is_direct)
    started = RunStarted(
        objective=objective,
        requester=requester,
        blueprint_name=revision.name,
        revision=revision.number,
        blueprint=blueprint,
        sources=services.masked(order.sources),
        conversation_id=order.conversation_id,
        allowance=order.allowance,
        revises=order.revises,
        own_words=tuple(map(services.mask, order.own_words)),
        usual_cost=costs.median if costs else None,
        instructed_by=order.instructed_by,
    )
    row = {
        "id": order.id,
        "objective": objective,
        "state": "queued",
        "person": requester.person,
        "place": requester.place,
        "conversation_id": order.conversation_id,
        "schedule_id": order.allowance.id if order.allowance else None,
        "blueprint": revision.name,
        "blueprint_id": revision.id,
        "revision": revision.number,
        "created_at": started.at,
        "direct": blueprint.is_direct,
    }
    _INSERT.send(connection, **row)
    ledger.open_account(connection, run_account(order.id), blueprint.budget.cap)
    jobs.begin(connection, order.id, "run", services.process, started)
    return order.id


def like(start: RunStarted, by: Requester, run_id: str, blueprint_id: str, steered_by: tuple[str, ...] = ()) -> Order:
    """Returns an order for the same work as an earlier run. Its sources have yet to be copied.

    `steered_by` names the other people whose corrections to that run go into the new one.
    """
    others = (*start.instructed_by, *steered_by)
    if start.requester.person != by.person:
        others = (*(name for name in others if name != by.label), start.requester.label)
    order = Order(start.objective, by, run_id, blueprint_id, start.sources, own_words=start.own_words)
    return replace(order, direct=start.blueprint.is_direct, instructed_by=tuple(dict.fromkeys(others)))


def admin_above(blueprint: Blueprint, limits: LimitSettings) -> int | None:
    """Returns the highest cap that someone who isn't an admin may give a run, or None if there is no such limit."""
    own = blueprint.budget.admin_above_usd
    usd = limits.admin_above_usd if own is None else own
    return None if usd is None else max(micro(usd), blueprint.budget.cap)


def _capped(blueprint: Blueprint, order: Order, limits: LimitSettings) -> Blueprint:
    if order.cap_usd is None:
        return blueprint
    if not 0 < order.cap_usd <= 1e9:
        raise Refusal(phrase("A cap is an amount in dollars above zero, such as 0.50."), code="invalid_cap")
    free_up_to = admin_above(blueprint, limits)
    if free_up_to is not None and micro(order.cap_usd) > free_up_to and not order.requester.admin:
        raise NeedsAdmin(
            phrase("Only an admin can set a cap above {amount}.", amount=dollars(free_up_to)),
            most_usd=free_up_to / DOLLAR,
        )
    return blueprint.with_cap(order.cap_usd)


def blueprint_of(connection: Connection, run: listing.Run) -> library.Revision:
    """Returns the newest revision of the blueprint that a run used, even if it has been renamed since."""
    if run.blueprint_id is None:  # an older release started the run
        return library.named(connection, run.blueprint)
    return library.current(connection, run.blueprint_id)


def require_short(services: Services, text: str) -> None:
    require_within(services.settings.limits, text)


def require_within(limits: LimitSettings, text: str) -> None:
    if len(text) > (most := limits.max_text_chars):
        problem = phrase(
            "That is {count} characters, and the limit is {limit}. Shorten it, or send it as a file.",
            count=len(text),
            limit=most,
        )
        raise Refusal(problem, code="text_too_long", length=len(text), limit=most)


def answer(
    connection: Connection,
    services: Services,
    run_id: str | None,
    question_id: str,
    choice: Choice,
    by: Requester,
    text: str = "",
) -> Question:
    """Checks a person's answer and applies it. With `run_id`, the question has to be open in that run."""
    asked = [entry for entry in questions.find(connection, question_id) if run_id in (None, entry.job_id)]
    if run_id is not None:
        _require_open(asked, choice, by)
    require_short(services, text)
    is_an_option = any(text in entry.question.options for entry in asked)
    if choice == "reply" and not (text.strip() or is_an_option):
        raise Refusal(phrase("A reply needs some text."), code="empty_text")
    reply = services.mask(text.strip())
    return questions.decide(connection, question_id, choice, by, services.clock(), reply, periods=services.periods)


def _require_open(asked: list[questions.Stored], choice: Choice, by: Requester) -> None:
    if not asked:
        raise Refusal(phrase("This run has no such question."), code="unknown_question")
    asked[0].question.require_may_answer(by)
    if asked[0].choice == "expired":
        raise Refusal(phrase("This has expired."), code="expired")
    if asked[0].choice:
        raise Refusal(phrase("This has already been settled."), code="already_settled")
    if choice not in (choices := asked[0].question.choices):
        raise Refusal(phrase("This question takes only: {choices}.", choices=", ".join(choices)), code="invalid_choice")


def steer(connection: Connection, services: Services, run_id: str, text: str, by: Requester) -> None:
    require_short(services, text)
    add_correction(connection, run_id, services.mask(text), by)


def add_correction(connection: Connection, run_id: str, masked_text: str, by: Requester) -> None:
    """The part of `steer` that needs no open engine. The caller has checked the text's length."""
    if not masked_text.strip():
        raise Refusal(phrase("Say what the run should do differently."), code="empty_text")
    run_id = _controlled(connection, run_id, by, "steer")
    by_other = by.person != listing.get(connection, run_id).person
    jobs.append(connection, run_id, [Steered(text=masked_text, by=by.label, by_other=by_other)])


def stop(connection: Connection, run_id: str, by: Requester) -> None:
    run_id = _controlled(connection, run_id, by, "stop")
    abort(
        connection,
        run_id,
        RunEnded(state="stopped", reason=phrase("{who} stopped it.", who=by.label), code="stopped_by_person"),
    )


def lock_to_stop(connection: Connection, several: Sequence[listing.Run]) -> None:
    """Locks runs and then their conversations, for a transaction that stops more than one job."""
    conversation_ids = {run.conversation_id for run in several if run.conversation_id}
    for job_id in (*sorted(run.id for run in several), *sorted(conversation_ids)):
        jobs.lock(connection, job_id)


def abort(connection: Connection, run_id: str, ended: RunEnded) -> None:
    """Ends a run from outside. Its worker's writes are refused from here on, and its open calls count in full."""
    jobs.lock(connection, run_id)
    state = RunState.load(connection, run_id)
    if not state.end:
        if state.start.conversation_id:  # `end` writes to it, and by then the accounts may be locked
            jobs.lock(connection, state.start.conversation_id)
        jobs.revoke(connection, run_id)
        ledger.settle_job(connection, run_id)
        jobs.append(connection, run_id, end(connection, run_id, state, ended))


def end(connection: Connection, run_id: str, state: RunState, ended: RunEnded) -> list[Event]:
    """Marks a run as ended, and returns the events that the caller must append in this transaction."""
    silent = ended.state == "succeeded" and state.silent
    _CHANGE.send(connection, run=run_id, state=ended.state, ended_at=ended.at, silent=silent)
    skill_uses.write_effects(connection, run_id, state)
    if (conversation_id := state.start.conversation_id) and not silent:
        report = RunReported(run_id=run_id, objective=state.start.objective, outcome=_outcome(state, ended))
        links, traced = tuple(sorted(state.fetched))[:MOST_LINKS_REPORTED], passed_on(one for _, one in state.findings)
        report = report.model_copy(update={"links": links, "traced": traced})
        jobs.tell(connection, conversation_id, "conversation", jobs.owner_of(connection, run_id), report, wakes=False)
    withdrawn = questions.withdraw_all(connection, run_id, any_open=bool(state.open_questions))
    return [*withdrawn, *_files_left(connection, run_id, state), ended]


def _files_left(connection: Connection, run_id: str, state: RunState) -> list[Event]:
    """Notes the files of nodes that were cut off. So far only their steps hold them, which no card reads."""
    if not (cut_off := [node for node in state.unverified if node.phase == "working" or node.abandoned]):
        return []
    whole = state if state.threads else RunState.of(event for _, event in jobs.read(connection, run_id))
    made = {node.node.id: files_of(threads_of(whole, f"execute/{node.node.id}/{node.attempt}")) for node in cut_off}
    return [NodeLeftFiles(node=name, files=files) for name, files in made.items() if files]


def _outcome(state: RunState, ended: RunEnded) -> str:
    if ended.state != "succeeded" or not state.answer:
        return f"The run {ended.state}. {ended.reason}"
    missing = "; ".join(node.node.title for node in state.unverified)
    return state.answer.text + (missing and f"\n\nLeft out as unverified: {missing}")


def set_state(connection: Connection, run_id: str, state: Literal["queued", "running", "waiting"]) -> list[Event]:
    _CHANGE.send(connection, run=run_id, state=state)
    return []


_NOT_YOURS = {
    "steer": phrase("Only the person who started this run, or an admin, can steer it."),
    "stop": phrase("Only the person who started this run, or an admin, can stop it."),
}


def _controlled(connection: Connection, run_id: str, by: Requester, verb: str) -> str:
    """Checks that the run is unfinished and that `by` may act on it. Returns its id as it is stored."""
    jobs.lock(connection, listing.stored_id(run_id))  # so that it can't end meanwhile
    run = listing.get(connection, run_id)
    if not by.admin and by.person != run.person:
        raise Refusal(_NOT_YOURS[verb], code="not_yours")
    if run.ended_at:
        raise Refusal(phrase("That run has already ended."), code="run_ended", run=run.id)
    return run.id
