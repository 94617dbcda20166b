"""Makes the evaluation report: stored tasks are replayed with and without a draft, with no side effects."""

import asyncio
import copy
import json
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, Literal

from pydantic import BaseModel

from engine.agent.outcomes import Done, Failed
from engine.agent.session import Assignment
from engine.agent.view import as_data
from engine.events import Observed, Prompted
from engine.files import folders
from engine.learning.cases import Case
from engine.learning.job import MOST_STEPS, PURPOSE, CapReached, LearningJob, Postponed
from engine.run import briefs, evidence
from engine.run.gather import copy_sources
from engine.run.stages import VERDICT
from engine.run.state import NodeState, RunState
from engine.schema.messages import ToolCall
from engine.schema.plan import Verdict
from engine.skills.binding import bind
from engine.skills.format import Skill
from engine.skills.reports import Attempt, Evaluation, Replay
from engine.tools.base import Result, Tool, ToolContext, ToolError
from engine.values import Refusal, shortened
from purser_common.language import phrase

MOST_WORK_STEPS = 20
RECORD_SHOWN = 12_000  # characters
# These reach nothing but the replay's own folder. The web tools only read too, but a request can carry data out.
LIVE_TOOLS = {"read_file", "glob", "grep", "think", "tasks", "finish"}

Numbered = tuple[Skill, int]


class Recorded(Tool[Any]):
    """Looks like a tool to the model, and answers from what that tool said in the stored run."""

    read_only = True

    def __init__(self, real: Tool[Any], record: Sequence[tuple[ToolCall, Observed]]) -> None:
        self.name, self.description, self.arguments = real.name, real.description, real.arguments
        self._schema = real.schema()
        self._record = [(call, seen) for call, seen in record if call.name == real.name and seen.status != "not_run"]

    def schema(self) -> dict[str, Any]:
        return self._schema

    async def run(self, arguments: BaseModel, context: ToolContext) -> Result:
        for call, seen in reversed(self._record):
            if self.arguments.model_validate_json(call.arguments) == arguments:
                if seen.failed:
                    raise ToolError(seen.text)
                return Result(seen.text)
        share = RECORD_SHOWN // max(len(self._record), 1)
        calls = [json.dumps([c.arguments[:share], s.text[:share]], ensure_ascii=False) for c, s in self._record]
        intro = "Not run, since this is a replay. Work from this tool's recorded calls and their results:"
        return Result("\n".join([intro, *(calls or ["(none)"])]))


async def report(
    job: LearningJob, draft: Numbered, old: Numbered | None, cases: Sequence[Case], learnt_from: Collection[Any]
) -> Evaluation:
    """Replays each case twice. The baseline uses the published version, or else what the task had in its own run."""
    replays, note = [], "" if cases else phrase("No accepted run has a task of this kind.")
    try:
        for case in cases:
            try:
                without = await _attempt(job, case, "without", old)
                with_draft = await _attempt(job, case, "with", draft)
            except CapReached as reached:
                note = str(reached)
                break
            except (Postponed, Refusal, FileNotFoundError) as error:
                why = phrase("Its files are gone.") if isinstance(error, FileNotFoundError) else str(error)
                note = phrase("A task from run {run} is left out. {why}", run=case.run_id, why=why)
                continue
            about = {"run_id": case.run_id, "node": case.node.node.id, "title": case.node.node.title}
            replays.append(Replay(**about, learnt_from=case.key in learnt_from, without=without, with_draft=with_draft))
    finally:
        folders.remove(job.session.workspace, ignore_errors=True)
    return Evaluation(digest=draft[0].digest, replays=tuple(replays), note=note)


async def _attempt(job: LearningJob, case: Case, side: str, skill: Numbered | None) -> Attempt:
    """Does the task once and reviews the output, with the models and criteria of the stored run."""
    name, tally = case.node.node.id, f"{side}/{case.run_id}/{case.node.node.id}"
    state, node = await asyncio.to_thread(_set_up, job, case, skill)
    record = [seen for t in evidence.threads_of(case.state, f"execute/{name}") for seen in t.observations()]

    async def work(kind: Literal["execute", "verify"], brief: str, most_steps: int) -> Done | Failed:
        services, stage, thread = job.services, state.blueprint.stages[kind], f"{tally}/{kind}"
        model, tools = services.catalog[stage.model], []
        if kind == "execute":
            real, _ = await services.toolbox.attach(kind, stage, model, job.session.tools)
            tools = [tool if tool.name in LIVE_TOOLS else Recorded(tool, record) for tool in real]
        stage = stage.model_copy(update={"max_iterations": min(stage.max_iterations, most_steps)})
        assignment = Assignment(thread, PURPOSE, stage, model, None, tools, VERDICT if kind == "verify" else None)
        system = briefs.system(state, kind, stage, services.periods.today(state.start.at), ())
        task = Prompted(thread=thread, system=system, text=brief, images=briefs.images(state.sources))
        outcome = await job.work(assignment, task, tally)
        if isinstance(outcome, Failed) and outcome.cause == "provider":
            raise Postponed(outcome.reason)
        return outcome

    outcome = await work("execute", briefs.execute(state, node), MOST_WORK_STEPS)
    if isinstance(outcome, Done):
        observed = job.journal.state.threads[f"{tally}/execute"].observations()
        calls = "\n\n".join(f"{call.name} {call.arguments}\nResult: {seen.text}" for call, seen in observed)
        shown = (
            [as_data("the worker's tool calls and their results", calls[-evidence.MOST_EVIDENCE :])] if calls else []
        )
        outcome = await work("verify", briefs.verify(state, replace(node, output=outcome.text), shown), MOST_STEPS)
    verdict = outcome.value if isinstance(outcome, Done) else Verdict(passed=False, feedback=outcome.reason)
    assert isinstance(verdict, Verdict)
    return Attempt(passed=verdict.passed, cost=await job.spent(tally), feedback=shortened(verdict.feedback, 300))


def _set_up(job: LearningJob, case: Case, skill: Numbered | None) -> tuple[RunState, NodeState]:
    """Rebuilds the run's state from when the node began, in an emptied workspace."""
    workspaces = job.services.workspaces
    folders.remove(workspaces.of(job.id))
    state, node, workspace = (
        copy.copy(case.state),
        case.node.node,
        workspaces.of(job.id),
    )  # `of` creates the folder again
    copy_sources(state.sources, workspaces.of(case.run_id), workspace)
    if skill:
        bound = bind(*skill, workspace, sandboxed=True)  # a replay runs no command, so scripts are safe to copy
        state.skills, node = {bound.name: bound}, node.model_copy(update={"skill": bound.name})
    return state, NodeState(node, attempt=1)
