"""Carries out the tool calls of one reply."""

import asyncio
import hashlib
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import Any

from pydantic import BaseModel, ValidationError

from engine import questions
from engine.agent.accounts import AccountGate, Declined
from engine.agent.builtin_tools import AskUser, Paused
from engine.agent.consent import permission
from engine.agent.deadline import Deadline
from engine.agent.outcomes import Blocked, Pause, Waiting
from engine.agent.session import Assignment, Session
from engine.agent.structured import Invalid, Unreadable, complaint
from engine.agent.thread import Exchange
from engine.agent.view import INTERRUPTED
from engine.budget.job_budget import OutOfBudget
from engine.capacity import Share
from engine.events import Answered, Observed, ToolStarted
from engine.faults import local_fault
from engine.files.paths import write_bytes
from engine.files.workspaces import OUTPUTS
from engine.schema.messages import ToolCall
from engine.schema.provenance import Provenance
from engine.schema.question import ConsentQuestion, InputQuestion, Question
from engine.store.base import StoreUnavailable
from engine.store.jobs import Fenced
from engine.tools.base import Fee, PartlyDone, Result, Tool, ToolContext, ToolError
from engine.tools.mcp.account_tools import AccountTool
from engine.tools.mcp.errors import SignInNeeded
from engine.values import Refusal
from purser_common.logs import get_logger

log = get_logger(__name__)

LONGEST_RESULT = 16_000  # characters that a model is shown of one result


class _NotRun(Exception):
    """Purser's own reason for leaving a call undone. Unlike a tool's error, the model is meant to heed it."""


class ToolRunner:
    def __init__(self, session: Session, assignment: Assignment, exchange: Exchange) -> None:
        self._session, self._assignment, self._exchange = session, assignment, exchange
        self._tools = {tool.name: tool for tool in assignment.tools}
        self._paid: set[str] = set()  # the ids of the calls that have reserved a fee

    async def run(self) -> Pause | None:
        """Calls that only read run side by side. One that changes something runs alone, in the order given."""
        batches: list[list[ToolCall]] = []
        for call in self._exchange.unanswered:
            if batches and self._concurrent(call) and self._concurrent(batches[-1][0]):
                batches[-1].append(call)
            else:
                batches.append([call])
        for batch in batches:
            if pause := await (self._act_together(batch) if batch[1:] else self._act(batch[0])):
                return pause
        return None

    async def _act_together(self, batch: list[ToolCall]) -> Pause | None:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(self._act(call)) for call in batch]
        pauses = [pause for task in tasks if (pause := task.result())]
        return max(pauses, key=lambda pause: isinstance(pause, Blocked), default=None)

    def _concurrent(self, call: ToolCall) -> bool:
        tool = self._tools.get(call.name)
        return tool is not None and (tool.read_only or tool.concurrent)

    async def _act(self, call: ToolCall) -> Pause | None:
        try:
            outcome = await self._outcome(call)
        except (_NotRun, Declined) as error:
            outcome = self._observed(call, str(error), "not_run")
        except PartlyDone as error:
            outcome = self._observed(call, str(error), "error", provenance=self._masked(error.provenance))
        except ToolError as error:
            outcome = self._observed(call, str(error), "error")
        except OutOfBudget as error:
            return Blocked(error.reached)
        except Paused as paused:
            return paused.pause
        if not isinstance(outcome, Observed):
            return outcome
        journal = self._session.journal
        free_read = outcome.status == "ok" and self._tools[call.name].read_only and call.id not in self._paid
        submitted = outcome.status == "final" and call.name not in self._tools  # a plan or a verdict
        if (free_read or submitted) and self._exchange.unanswered == [call]:
            await journal.append_with_next(outcome)  # it is free to make again, and another commit follows at once
        else:
            await journal.append(outcome)
        return None

    async def _outcome(self, call: ToolCall) -> Observed | Waiting:
        expects = self._assignment.expects
        most = self._assignment.stage.max_tool_calls if self._assignment.model.takes_tool_call_limit else 0
        if call.id in self._exchange.started:
            raise _NotRun(INTERRUPTED)
        if most and self._exchange.calls.index(call) >= most:
            raise _NotRun(f"Not run: at most {most} tool calls are allowed in one turn. Call it again if you need it.")
        if expects and call.name == expects.name:
            match expects.from_arguments(call.arguments):
                case Unreadable(reason):
                    return self._observed(call, f"Not readable: {reason}.", "unreadable")
                case Invalid(reason):
                    return self._observed(call, f"Rejected: {reason}. Submit a corrected {expects.noun}.", "invalid")
            return self._observed(call, "Received.", "final")
        tool = self._tools.get(call.name)
        if tool is None or self._assignment.stage.tool_choice == "none":
            raise _NotRun(f"Not run: there is no tool named {call.name!r}.")
        try:
            arguments = tool.arguments.model_validate_json(call.arguments)
        except ValidationError as error:
            raise _NotRun(f"Not run, because of its arguments: {complaint(error)}.") from None

        deadline = Deadline(tool.deadline)
        context = self._context(call, deadline)
        gate = self._account_gate(call, tool)
        if waiting := await self._consent(call, tool, arguments, context, gate):
            return waiting
        if isinstance(tool, AskUser):
            asked = tool.arguments.model_validate_json(call.arguments)
            answer = await self._ask(call, InputQuestion, text=asked.question, options=tuple(asked.options))
            return Waiting() if answer is None else self._observed(call, f"The person answered: {answer.text}", "said")
        # The call queues before it is recorded as started, so that after a crash a call that only queued is still made.
        async with tool.turn(arguments, context):
            if not (tool.read_only or tool.repeatable):
                if self._session.meter.budget.open_calls.closing:
                    await asyncio.Event().wait()  # a shutdown would cut it off, so it waits for the next start
                await self._session.journal.append(ToolStarted(thread=self._assignment.thread, call_id=call.id))
            try:
                result = await self._run(tool, arguments, context, deadline)
            except SignInNeeded as refusal:
                if gate is None:
                    raise
                return await gate.after_refusal(refusal)
        return await self._recorded(call, result)

    def _account_gate(self, call: ToolCall, tool: Tool[Any]) -> AccountGate | None:
        if not isinstance(tool, AccountTool):
            return None
        return AccountGate(self._session, self._assignment.thread, call, tool, partial(self._id, call))

    async def _consent(
        self, call: ToolCall, tool: Tool[Any], arguments: BaseModel, context: ToolContext, gate: AccountGate | None
    ) -> Waiting | None:
        session = self._session
        rule = permission(session.policy, session.requester, tool.name, risky=tool.risky(arguments, context))
        if rule == "deny":
            raise _NotRun(f"Not run: {tool.name} is not allowed here. Do without it.")
        if gate and ((waiting := await gate.before_call()) or gate.gave_consent):
            return waiting
        state = session.journal.state
        if rule == "allow" or (tool.name in state.allowed_tools and self._id(call, "consent") not in state.questions):
            return None
        answer = await self._ask(call, ConsentQuestion, server=gate.personal_server if gate else "")
        if answer and answer.choice not in ("allow", "allow_run"):
            raise _NotRun(
                "Not run: the person denied this call. Don't try it again; find another way, or say what is missing."
            )
        return None if answer else Waiting()

    async def _ask(self, call: ToolCall, kind: type[Question], **details: Any) -> Answered | None:
        """Asks a question about this call, unless it has been asked already. Returns the answer once there is one."""
        session, question_id = self._session, self._id(call, kind.model_fields["kind"].default)
        journal = session.journal
        if question_id not in journal.state.questions:
            question = kind(
                id=question_id,
                requester=session.requester,
                expires_at=session.meter.budget.clock() + session.question_seconds,
                thread=self._assignment.thread,
                call=call,
                **details,
            )
            await journal.commit(lambda connection: questions.ask(connection, journal.claim.id, question))
        answer = journal.state.answers.get(question_id)
        return None if answer is None or answer.choice == "expired" else answer

    async def _run(self, tool: Tool[Any], arguments: BaseModel, context: ToolContext, deadline: Deadline) -> Result:
        try:
            async with deadline.running():
                return await tool.run(arguments, context)
        except (ToolError, OutOfBudget, Paused, Fenced, StoreUnavailable):
            raise
        except Refusal as refusal:
            raise ToolError(str(refusal)) from None
        except Exception as error:
            if deadline.expired():
                raise ToolError(f"{tool.name} did not finish within {tool.deadline:g} seconds.") from None
            if isinstance(error, ExceptionGroup) and error.subgroup((Fenced, StoreUnavailable)):
                raise  # from a sub-agent's calls
            if fault := local_fault(error):
                if tool.deadline is None and tool.repeatable:
                    raise  # it is in no hurry and safe to make again, so the job waits for the fault to pass
                log.warning("a fault of this machine stopped a tool", tool=tool.name, reason=fault)
                raise ToolError(f"{tool.name} was stopped by a passing fault of this machine: {fault}.") from None
            log.exception("tool crashed", tool=tool.name, job=self._session.journal.claim.id)
            raise ToolError(f"{tool.name} failed with an internal error.") from None

    async def _recorded(self, call: ToolCall, result: Result) -> Observed:
        session = self._session
        job_id, mask = session.journal.claim.id, session.meter.mask
        files = [await asyncio.to_thread(session.workspaces.keep, job_id, name, mask) for name in result.deliver]
        images = []
        for name in result.images:
            # A copy, so that the model's history doesn't change when the file does.
            images.append((await asyncio.to_thread(session.workspaces.keep, job_id, name, mask)).path)
        status = "final" if result.final else "ok"
        provenance = result.provenance and self._masked(result.provenance)
        return self._observed(
            call, result.text, status, files=files, images=images, fetched=result.fetched, provenance=provenance
        )

    def _masked(self, provenance: Provenance) -> Provenance:
        def masked(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: masked(inner) for key, inner in value.items()}
            if isinstance(value, tuple):
                return tuple(map(masked, value))
            return self._storable(value) if isinstance(value, str) else value

        return Provenance(kind=provenance.kind, **masked(provenance.model_dump(exclude={"kind"})))

    def _storable(self, text: str) -> str:
        return self._session.meter.mask(text.encode(errors="replace").decode())

    def _observed(self, call: ToolCall, text: str, status: Any, **extras: Any) -> Observed:
        text = self._storable(text)
        if len(text) > LONGEST_RESULT and status != "final":
            # Named for its content, so that the same result again reads the same and a loop is noticed.
            name = f"{OUTPUTS}/{hashlib.sha256(text.encode()).hexdigest()[:16]}.txt"
            try:
                write_bytes(self._session.workspace, name, text.encode())
                where, extras["saved_as"] = f"the whole output is in {name}", name
            except ToolError:
                where = "it could not be saved"
            head, tail = text[: LONGEST_RESULT * 3 // 4], text[-LONGEST_RESULT // 4 :]
            text = f"{head}\n[{len(text) - LONGEST_RESULT:,} characters are left out here; {where}]\n{tail}"
        thread = self._assignment.thread
        return Observed(thread=thread, call_id=call.id, text=text or "(no output)", status=status, **extras)

    def _context(self, call: ToolCall, deadline: Deadline) -> ToolContext:
        session = self._session

        def pay(what: str, amount: int) -> AbstractAsyncContextManager[Fee]:
            self._paid.add(call.id)
            return session.meter.budget.reserve(
                self._assignment.purpose, what, amount, self._tools[call.name].deadline or 0
            )

        def on_close(close: Any) -> None:
            session.closing.push_async_callback(close)

        return ToolContext(
            session.workspace,
            pay,
            self._assignment.thread,
            session.secrets,
            on_close,
            self._id(call, "call"),
            session.requester,
            Share(session.capacity.queues, session.requester.person, deadline.paused),
            session.allowed_address,
        )

    def _id(self, call: ToolCall, use: str) -> str:
        """An id that is the same after a restart, and differs for every call even where a provider repeats its ids."""
        place = (self._session.journal.claim.id, self._assignment.thread, self._exchange.opening.at, call.id, use)
        return hashlib.sha256(repr(place).encode()).hexdigest()[:16]
