"""The agent loop: ask the model, run tools, record, repeat.

The journal alone decides each step, so a crash can fall anywhere.
"""

from itertools import takewhile
from typing import Any

from engine.agent.builtin_tools import Finish, StaySilent, Tasks, Think
from engine.agent.model_caller import ModelCaller
from engine.agent.outcomes import Blocked, Done, Failed, Outcome, after_error
from engine.agent.session import Assignment, Session
from engine.agent.structured import Invalid, Unreadable
from engine.agent.stuck import stuck
from engine.agent.thread import Exchange
from engine.agent.tool_runner import ToolRunner
from engine.agent.written_calls import ASK_AGAIN, GAVE_UP
from engine.budget.job_budget import OutOfBudget
from engine.events import Prompted
from engine.model.messages import ModelError
from engine.schema.messages import Reply
from engine.values import shortened
from purser_common.language import phrase

MOST_TRIES = 3  # to get a readable plan or verdict, or a reply that is neither empty nor a call written as text
MOST_CUT_OFFS = 4
CONTINUE = "Your reply was cut off. Continue from exactly where it stopped, repeating nothing."
_NOUNS = {"plan": phrase("plan"), "verdict": phrase("verdict"), "skill": phrase("skill")}


class Agent:
    def __init__(self, session: Session, assignment: Assignment) -> None:
        self._session, self._assignment = session, assignment
        self._thread = session.journal.state.threads[assignment.thread]
        self._model_caller = ModelCaller(session, assignment)

    async def run(self, *, flush: bool = True) -> Outcome:
        """Without `flush`, a finished agent's last free step is left to the caller's next commit."""
        try:
            while (outcome := await self._step()) is None:
                pass
        except OutOfBudget as error:
            outcome = Blocked(error.reached)
        except ModelError as error:
            outcome = after_error(error)
        if flush or not isinstance(outcome, Done):
            await self._session.journal.flush()
        return outcome

    async def _step(self) -> Outcome | None:
        last = self._thread.task[-1]
        if last.unanswered:
            return await ToolRunner(self._session, self._assignment, last).run()
        conclusion = last.reply and (self._after_calls(last) if last.calls else self._after_words(last.reply))
        most = self._assignment.stage.max_iterations
        untold = self._assignment.corrections()[self._thread.prompts["steer"] :]
        if isinstance(conclusion, Failed):
            return conclusion
        if self._thread.replies >= most:
            return conclusion if isinstance(conclusion, Done) else self._out_of_steps()
        # A result that was written before the person's latest correction is outdated, so the model is asked again.
        if isinstance(conclusion, Done) and not untold:
            return conclusion
        prompts = [conclusion] if isinstance(conclusion, Prompted) else []
        if prompts := [*prompts, *(self._prompt(text, "steer") for text in untold)]:
            await self._session.journal.append(*prompts)
        await self._model_caller.ask()
        return None

    def _out_of_steps(self) -> Failed:
        most, stage = self._assignment.stage.max_iterations, self._assignment.purpose.stage
        key = phrase("execute.max_iterations in the blueprint") if stage == "execute" else "max_iterations"
        return Failed(
            phrase("it reached its limit of {limit} steps; ask for less at once, or raise {key}", limit=most, key=key)
        )

    def _after_calls(self, last: Exchange) -> Done | Failed | Prompted | None:
        expects = self._assignment.expects
        finals = [call for call in last.calls if last.results[call.id].status == "final"]
        if finals and not expects and not self._leaves_work_undone(last):
            spoken = [call for call in finals if call.name != StaySilent.name]
            return Done(last.results[spoken[0].id].text) if spoken else Done(silent=True)
        if expects:
            statuses = {result.status: result.text for result in last.results.values()}
            values = [expects.from_arguments(call.arguments) for call in finals]
            if "unreadable" in statuses or any(value != values[0] for value in values):
                return self._reformat(statuses.get("unreadable", f"There was more than one {expects.noun}."))
            if values and not isinstance(values[0], Unreadable | Invalid):
                return Done(value=values[0])
            if "invalid" in statuses:
                call = next(call for call in last.calls if last.results[call.id].status == "invalid")
                fault = expects.from_arguments(call.arguments)
                return self._give_up_on(fault) if isinstance(fault, Invalid) else None
        reason = stuck(self._thread.task)
        return Failed(reason) if reason else None

    def _leaves_work_undone(self, last: Exchange) -> bool:
        """Whether a call that ends the turn came with one that failed or looked something up, and so needs a reply."""
        if any(call.name == Finish.name and last.results[call.id].status == "final" for call in last.calls):
            return False
        looks_up = {tool.name for tool in self._assignment.tools if tool.read_only} - {Think.name, Tasks.name}
        results = [(call.name, last.results[call.id]) for call in last.calls]
        return any(result.failed or (result.status == "ok" and name in looks_up) for name, result in results)

    def _after_words(self, reply: Reply) -> Done | Failed | Prompted | None:
        expects = self._assignment.expects
        if reply.finish == "refused":
            reason = f" ({shortened(reply.refusal, 300).rstrip('.')})" if reply.refusal else ""
            return Failed(phrase("the model's provider blocked the reply{details}", details=reason), refused=True)
        if reply.finish == "length":
            if len(self._thread.cut_offs()) > MOST_CUT_OFFS:
                return Failed(
                    phrase(
                        "its reply was still cut off after {limit} tries with a higher token limit", limit=MOST_CUT_OFFS
                    )
                )
            # Only prose can be picked up in the middle. Anything else is asked for again.
            prose = reply.text.strip() and not reply.calls and not expects
            return self._prompt(CONTINUE, "continue") if prose else None
        if expects:
            match value := expects.from_prose(reply.text, self._shown()):
                case Unreadable(reason):
                    return self._reformat(f"Not readable: {reason}.")
                case Invalid(reason):
                    return self._give_up_on(value) or self._prompt(
                        f"Rejected: {reason}. Send a corrected {expects.noun}.", "correct"
                    )
            return Done(value=value)
        if self._means_silence(reply.text):
            return Done(silent=True)
        if reply.text.strip():
            text = (self._thread.continued() + reply.text).strip()
            return self._after_written_call() if self._model_caller.written_calls.is_in(text) else Done(text)
        if self._thread.prompts["reformat"] + 1 >= MOST_TRIES:
            return Failed(phrase("the model kept sending empty replies"))
        return self._prompt("Your reply was empty. Give your whole answer now.", "reformat")

    def _means_silence(self, text: str) -> bool:
        """Small models write the tool's name, or the whole call, where they should make it."""
        is_only_the_name = text.strip(" \n`*_.(){}[]") == StaySilent.name
        if is_only_the_name or (StaySilent.name in text and self._model_caller.written_calls.is_in(text)):
            return any(tool.name == StaySilent.name for tool in self._assignment.tools)
        return self._assignment.empty_is_silence and not text.strip()

    def _after_written_call(self) -> Failed | Prompted:
        since_a_real_call = takewhile(lambda exchange: not exchange.calls, reversed(self._thread.task))
        tries = 1 + sum(exchange.purpose == "correct" for exchange in since_a_real_call)
        return Failed(GAVE_UP) if tries >= MOST_TRIES else self._prompt(ASK_AGAIN, "correct")

    def _shown(self) -> str:
        results = (result.text for _, result in self._thread.observations())
        return "\n".join([self._thread.system, self._thread.task[0].text, *results])

    def _reformat(self, problem: str) -> Failed | Prompted:
        assert self._assignment.expects
        noun = self._assignment.expects.noun
        if self._thread.prompts["reformat"] + 1 >= MOST_TRIES:
            # Translators: {result} is "plan", "verdict" or "skill".
            reason = phrase(
                "the model gave no readable {result} in {count} tries", result=_NOUNS.get(noun, noun), count=MOST_TRIES
            )
            return Failed(reason, "unreadable")
        return self._prompt(f"{problem} Reply with the {noun} as one JSON object, and nothing else.", "reformat")

    def _give_up_on(self, latest: Invalid) -> Failed | None:
        assert self._assignment.expects
        earlier = self._thread.prompts["correct"] + sum(
            any(result.status == "invalid" for result in exchange.results.values())
            for exchange in self._thread.task[:-1]
        )
        if earlier + 1 < MOST_TRIES:
            return None
        noun = self._assignment.expects.noun
        return Failed(
            phrase(
                "the model gave no usable {result} in {count} tries: {reason}",
                result=_NOUNS.get(noun, noun),
                count=MOST_TRIES,
                reason=latest.reason,
            )
        )

    def _prompt(self, text: str, purpose: Any) -> Prompted:
        return Prompted(thread=self._assignment.thread, text=text, purpose=purpose)
