"""The stages of a run. Each method does one agent's work and records what came of it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection

from engine.agent.loop import Agent
from engine.agent.outcomes import Done, Failed, Outcome, Pause
from engine.agent.session import Session
from engine.agent.structured import Expectation
from engine.budget.job_budget import Purpose
from engine.events import (
    Checked,
    Composed,
    Delivery,
    Event,
    NodeAbandoned,
    NodeExecuted,
    NodeJudged,
    NodeStarted,
    Prompted,
    Traced,
)
from engine.library import tool as library
from engine.run import briefs, evidence, planning, recurring, samples, skill_uses, tracing
from engine.run.state import NodeState, RunState
from engine.schema.plan import InformedPlan, Plan, Verdict
from engine.services import Services
from engine.store.journal import Journal
from purser_common.language import phrase

VERDICT = Expectation("submit_verdict", "Give your verdict.", Verdict, "verdict")
NO_VERDICT = Failed(phrase("the reviewer gave no readable verdict; try another model for verify"), "unreadable")


class Stages:
    def __init__(self, services: Services, session: Session, journal: Journal[RunState]) -> None:
        self._services, self._session, self._journal, self._state = services, session, journal, journal.state
        self._document_names: list[str] | None = None

    async def plan(self) -> Failed | Pause | None:
        state, toolbox = self._state, self._services.toolbox
        if state.blueprint.is_direct:
            await self._journal.append(planning.single_step(state.start.objective))
            return None
        most, execute = state.blueprint.max_concurrent_nodes, state.blueprint.execute
        unsupported = toolbox.unsupported(execute, self._services.catalog[execute.model])
        offered = [] if execute.tool_choice == "none" else toolbox.names(execute)
        tools = [name for name in offered if name not in unsupported and not await toolbox.unavailable(name)]
        if offered and await self._documents():
            tools.append(library.NAME)
        skills = await planning.offered_skills(self._services, state.start.objective)
        shape = InformedPlan if skills or state.start.revises else Plan
        expects = Expectation("submit_plan", "Submit the plan.", shape, "plan", lambda plan: plan.fault(most))
        outcome = await self._work(
            "plan", Purpose("plan"), lambda: briefs.plan(state, tools, skills), self._images(), expects=expects
        )
        if not isinstance(outcome, Done):
            return outcome
        assert isinstance(outcome.value, Plan)
        planned = await planning.adopt(self._services, self._journal.claim.id, outcome.value, state.start.revises)
        await self._journal.append_with_next(planned)
        return None

    async def execute(self, node: NodeState) -> Pause | None:
        name = node.node.id
        if node.phase != "working":
            await self._begin(node)
        thread, purpose = f"execute/{name}/{node.attempt}", Purpose("execute", name)
        match outcome := await self._work(thread, purpose, lambda: briefs.execute(self._state, node), self._images()):
            case Done():
                files = evidence.files_of(evidence.threads_of(self._state, thread))
                sent = () if outcome.silent else files or node.files
                await self._journal.append_with_next(NodeExecuted(node=name, output=outcome.text, files=sent))
            case Failed():
                await self._journal.append(NodeAbandoned(node=name, reason=outcome.reason))
            case _:
                return outcome
        return None

    async def verify(self, node: NodeState) -> Pause | None:
        state, services, name = self._state, self._services, node.node.id
        room = min(evidence.MOST_EVIDENCE, services.catalog[state.blueprint.verify.model].context_tokens)
        files = await self._file_samples(node)
        pictures = [file.path for file in node.files if file.path.lower().endswith(evidence.IMAGE_SUFFIXES)]
        await self._trace(name, node.output, node.files, node.trace)
        verdict = self._check_by_code(node.output, node.trace) or await self._judge(
            f"verify/{name}/{node.attempt}",
            Purpose("verify", name),
            lambda: briefs.verify(
                state, node, [*evidence.tool_results(state, node, room), *files, *tracing.for_reviewer(node.trace)]
            ),
            (*self._images(), *pictures[:4]),
        )
        match verdict:
            case Verdict():
                await self._journal.append(NodeJudged(node=name, verdict=verdict))
            case Failed():
                await self._journal.append(NodeAbandoned(node=name, reason=verdict.reason))
            case _:
                return verdict
        return None

    async def compose(self) -> Failed | Pause | None:
        thread = f"compose/{len(self._state.compositions) + 1}"
        outcome = await self._work(thread, Purpose("compose"), lambda: briefs.compose(self._state))
        if not isinstance(outcome, Done):
            return outcome
        files = evidence.files_of(evidence.threads_of(self._state, thread))
        await self._journal.append_with_next(Composed(text=outcome.text, files=files))
        return None

    async def check(self) -> Failed | Pause | None:
        state, last = self._state, self._state.compositions[-1]
        await self._trace(None, last.text, last.files, last.trace)
        verdict = self._check_by_code(last.text, last.trace) or await self._judge(
            f"check/{len(state.compositions)}",
            Purpose("check"),
            lambda: "\n\n".join([*tracing.for_reviewer(last.trace), briefs.check(state)]),
        )
        if not isinstance(verdict, Verdict):
            return verdict
        await self._journal.append_with_next(Checked(verdict=verdict))
        return None

    async def _begin(self, node: NodeState) -> None:
        started = NodeStarted(node=node.node.id, attempt=node.attempt + 1)
        if (skill := self._state.skills.get(node.node.skill)) is None:
            await self._journal.append_with_next(started)
            return

        def with_receipt(connection: Connection) -> list[Event]:
            skill_uses.write_receipt(connection, self._journal.claim.id, node.node.id, skill)
            return [started]

        await self._journal.commit(with_receipt)

    async def _file_samples(self, node: NodeState) -> list[str]:
        workspaces, found = self._services.workspaces, []
        share = self._session.capacity.share(self._state.start.requester.person)
        if node.files:
            found += await samples.read_sent(workspaces, node.files, share)
        if (since := evidence.first_change(self._state, node)) is not None:
            sent, workspace = {file.name for file in node.files}, self._session.workspace
            mentioned = "\n".join([node.output, *evidence.calls(self._state, node)])
            found += await samples.read_written(workspace, since, sent, mentioned, self._services.mask, share)
        return found

    async def _trace(self, node: str | None, text: str, files: Sequence[Delivery], done: Traced | None) -> None:
        if done or self._state.blueprint.evidence == "off":
            return
        if trace := await tracing.traced(self._services, self._journal.claim.id, self._state, node, text, files):
            await self._journal.append_with_next(trace)

    def _check_by_code(self, text: str, trace: Traced | None) -> Verdict | None:
        """The rejections that need no model."""
        if self._state.blueprint.check_citations and (unread := evidence.unfetched(text, self._state.fetched)):
            feedback = f"These addresses are cited but were never fetched in this run: {', '.join(unread[:10])}"
            return Verdict(passed=False, feedback=f"{feedback}. Cite only pages that were fetched.")
        return tracing.rejection(trace) if self._state.rejects_untraced else None

    async def _judge(
        self, thread: str, purpose: Purpose, brief: Callable[[], str], images: Sequence[str] = ()
    ) -> Verdict | Failed | Pause:
        """Asks for a verdict. An unreadable one says nothing about the work, so only the review is repeated, once."""
        for review in (thread, f"{thread}/again"):
            outcome = await self._work(review, purpose, brief, images, expects=VERDICT)
            if isinstance(outcome, Done):
                assert isinstance(outcome.value, Verdict)
                return outcome.value
            if not (isinstance(outcome, Failed) and outcome.cause == "unreadable"):
                return outcome
        return NO_VERDICT

    async def _work(
        self, thread: str, purpose: Purpose, brief: Callable[[], str], images: Sequence[str] = (), **details: Any
    ) -> Outcome:
        state, services = self._state, self._services
        stage = state.blueprint.stages["verify" if purpose.stage == "check" else purpose.stage]
        assignment, notes = await services.assign(
            self._session, thread, purpose, stage, corrections=self._corrections, **details
        )
        # A reviewer needs to see what the worker could, though it has no tools of its own.
        if purpose.stage in ("execute", "verify") and state.blueprint.execute.tools:
            depth = services.toolbox.delegate_depth(stage)
            examples = await self._documents()
            assignment = library.with_search(self._session, assignment, services.settings.library, depth, examples)
        if state.scheduled and purpose.stage in ("execute", "compose"):
            assignment = replace(assignment, tools=[*assignment.tools, *recurring.tools(purpose.stage)])
        if not state.threads[thread].task:
            system = briefs.system(state, purpose.stage, stage, services.periods.today(services.clock()), notes)
            text = briefs.with_recall(state, brief())
            task = Prompted(thread=thread, system=system, text=text, images=tuple(images))
            await self._journal.append_with_next(task)
        return await Agent(self._session, assignment).run(flush=False)

    async def _documents(self) -> list[str]:
        """Some documents that the run may search. They are looked up once, until the run next waits."""
        if self._document_names is None:
            self._document_names = await library.examples_for(self._session)
        return self._document_names

    def _corrections(self) -> list[str]:
        return [briefs.correction(text) for text in self._state.corrections]

    def _images(self) -> tuple[str, ...]:
        return briefs.images(self._state.sources)
