"""Runs over the API."""

import json
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from aiohttp import web
from sqlalchemy import Connection

from bot.actions import questions, runs
from bot.config.errors import validated
from bot.web import destinations, downloads, streams
from bot.web.api import models
from bot.web.api.operation import PREFIX, Call, Operation
from engine.events import Event, Question, WentOffline
from engine.money import DOLLAR, cost_as_json
from engine.requester import Requester
from engine.run import run_search, starting
from engine.run.listing import Run
from engine.run.state import NodeState, RunState
from engine.store import jobs

_PUBLISHED = {
    "objective",
    "node",
    "nodes",
    "attempt",
    "verdict",
    "reason",
    "code",
    "params",
    "state",
    "text",
    "by",
    "question_id",
    "choice",
    "model",
    "instead_of",
}


async def list_runs(call: Call) -> models.Runs:
    """List runs, newest first.

    An admin gets everyone's, and a member their own.
    """
    query: models.RunsQuery = call.given
    wanted = run_search.Filter(
        query.q, query.state or "", query.blueprint, query.person, query.since, query.until, query.after
    )
    zone = call.services.periods.zone
    found, after = await call.services.store.read(lambda c: run_search.search(c, wanted, call.by, zone, query.limit))
    return models.Runs(runs=[models.RunSummary(**_summary(run)) for run in found], next=after)


async def start_run(call: Call) -> models.RunDetail:
    """Start a run.

    The same request again under the same Idempotency-Key gives the run that it started. Another request under that
    key is a 409.
    """
    order: models.NewRun = call.given
    files = [(file.name, file.content_base64) for file in order.files]
    new_run = starting.NewRun(order.objective, order.blueprint, order.cap_usd, order.links, files, order.to or "")
    key = ascii(call.request.headers["Idempotency-Key"]) if call.request.headers.get("Idempotency-Key") else ""
    by, chat = (call.by, None) if order.to is None else await destinations.checked(call.gateway, call.by, order.to)
    async with starting.prepared(call.services, by, new_run, key) as ready:
        run_id = await call.gateway.do(runs.start, by, ready, chat)
    return await _detail(call, run_id)


async def read_run(call: Call) -> models.RunDetail:
    """Read a run, with its open questions and its answer."""
    return await _detail(call, call["run"])


async def stream_events(call: Call) -> web.StreamResponse:
    """Follow a run as server-sent events, from its start until it ends."""
    resumed = call.request.headers.get("Last-Event-ID")
    seen = (validated(models.EventsQuery, {"after": resumed}) if resumed else call.given).after
    run = await call.services.store.read(lambda connection: runs.visible(connection, call["run"], call.by))

    async def news(_: Requester) -> str:
        nonlocal seen
        new = await call.services.store.read(lambda c: jobs.read(c, run.id, seen, milestones=True))
        seen = new[-1][0] if new else seen
        return call.services.mask("".join(_message(seq, event) for seq, event in new))

    return await streams.follow(call.request, call.gateway, ("token", call.token), news)


async def decide(call: Call) -> models.RunDetail:
    """Answer one of a run's open questions."""
    await call.do(questions.answer, call["question"], call.given.choice, call.given.text, call["run"])
    return await read_run(call)


async def steer_run(call: Call) -> models.RunDetail:
    """Correct a run while it works."""
    await call.do(runs.steer, call["run"], call.given.text)
    return await read_run(call)


async def stop_run(call: Call) -> models.RunDetail:
    """Stop a run."""
    await call.do(runs.stop, call["run"])
    return await read_run(call)


async def download_file(call: Call) -> web.StreamResponse:
    """Download one of a run's files."""
    return await downloads.download(call.services, call["run"], call["name"], call.by)


async def _detail(call: Call, run_id: str) -> models.RunDetail:
    def load(connection: Connection) -> tuple[Run, RunState]:
        run = runs.visible(connection, run_id, call.by)
        return run, RunState.load(connection, run.id)

    run, state = await call.services.store.read(load)
    return models.RunDetail(
        **_summary(run),
        nodes=list(map(_node, state.nodes.values())),
        questions=list(map(_question, state.open_questions)),
        answer=state.answer.text if state.answer else None,
        files=[
            models.RunFile(name=file.name, url=f"{PREFIX}/runs/{run.id}/files/{quote(file.name, safe='')}")
            for file in state.files
        ],
        reason=state.end.reason if state.end else "",
        code=state.end.code if state.end else "",
        params=state.end.params if state.end else {},
        pruned=state.pruned,
        evidence=[models.Evidence(document=document, **one.model_dump()) for document, one in state.findings],
        fallbacks=[models.Fallback(model=one.model, instead_of=one.instead_of) for one in state.fallbacks.values()],
        outage=_outage(state.offline) if state.offline else None,
    )


def _outage(waiting: WentOffline) -> models.Outage:
    return models.Outage(reason=waiting.reason, until=None if waiting.until is None else _time(waiting.until))


def _summary(run: Run) -> dict[str, Any]:
    times = {"created_at": _time(run.created_at), "ended_at": run.ended_at and _time(run.ended_at)}
    return vars(run) | times | cost_as_json(run.spent, run.assumed) | {"cap_usd": run.cap / DOLLAR}


def _node(node: NodeState) -> models.RunNode:
    return models.RunNode(
        **node.node.model_dump(),
        phase=node.phase,
        attempts=node.attempt,
        reused=node.node.reuse,
        output=node.output if node.phase == "verified" else None,
        feedback=node.feedback,
    )


def _question(question: Question) -> models.OpenQuestion:
    return models.OpenQuestion(
        **question.model_dump(include={"id", "kind", "admin_only", "text", "options"}),
        choices=list(question.choices),
        expires_at=_time(question.expires_at),
        amount_usd=question.amount / DOLLAR,
        tool=question.call.name if question.call else None,
        arguments=question.call.arguments if question.call else None,
    )


def _message(seq: int, event: Event) -> str:
    """Formats an event with only the listed fields, so that the journal can change and no unchecked work shows."""
    kind = type(event).__name__
    details = event.model_dump(mode="json", include=_PUBLISHED - ({"text"} if kind == "Composed" else set()))
    if question := getattr(event, "question", None):
        details["question"] = _question(question).model_dump(mode="json")
    shown = models.RunEvent(seq=seq, kind=kind, at=_time(event.at), details=details)
    return streams.message(kind, json.dumps(shown.model_dump(mode="json")), seq)


def _time(timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp, UTC)


_ONE = models.RunDetail
OPERATIONS = (
    Operation("GET", "/runs", list_runs, models.RunsQuery, models.Runs),
    Operation("POST", "/runs", start_run, models.NewRun, _ONE, status=201, headers=("Idempotency-Key",)),
    Operation("GET", "/runs/{run}", read_run, None, _ONE),
    Operation(
        "GET", "/runs/{run}/events", stream_events, models.EventsQuery, models.RunEvent, media_type="text/event-stream"
    ),
    Operation("POST", "/runs/{run}/questions/{question}", decide, models.Decision, _ONE),
    Operation("POST", "/runs/{run}/steer", steer_run, models.Correction, _ONE),
    Operation("POST", "/runs/{run}/stop", stop_run, None, _ONE),
    Operation("GET", "/runs/{run}/files/{name:.+}", download_file, None, None, media_type="application/octet-stream"),
)
