"""Has a model write a new skill, or a better version of one, from tasks of one kind."""

import json
from collections.abc import Mapping, Sequence

from engine.agent.outcomes import Done
from engine.agent.structured import Expectation
from engine.agent.view import as_data
from engine.learning.cases import Case
from engine.learning.job import LearningJob
from engine.run.evidence import threads_of
from engine.skills import matching
from engine.skills.format import Skill, as_name, compose
from engine.values import Refusal, Value, shortened
from purser_common.language import phrase

MOST_LISTED = 20


class Proposal(Value):
    worth_keeping: bool = True
    name: str = ""
    description: str = ""
    instructions: str = ""


async def draft(job: LearningJob, cases: Sequence[Case], old: Skill | None, known: Mapping[str, str]) -> Skill | str:
    """Returns the drafted skill, or the reason why there is none. `known` has every skill's description by name."""

    def written(proposal: Proposal) -> Skill:
        return compose(old.name if old else proposal.name, proposal.description, proposal.instructions, old)

    def fault(proposal: Proposal) -> str | None:
        if not proposal.worth_keeping:
            return None
        if not old and as_name(proposal.name) in known:
            return "that name is taken; choose another, or set worth_keeping to false if that skill covers this"
        try:
            written(proposal)
        except Refusal as refusal:
            return str(refusal).rstrip(".")
        return None

    if old:
        subject = [as_data("the skill", old.text), "Work done with this skill keeps being rejected. Rewrite it whole."]
    else:
        near = matching.best(known, cases[0].gist, MOST_LISTED)
        listed = "\n".join(f"- {name}: {shortened(description, 300)}" for name, description in near.items())
        subject = [as_data("skills that exist", listed or "(none)"), "Write a new skill from the guidance that worked."]
    expects = Expectation("submit_skill", "Submit the skill.", Proposal, "skill", fault)
    outcome = await job.ask("draft", "learn", "\n\n".join([*map(_shown, cases), *subject]), expects)
    if not isinstance(outcome, Done):
        return outcome.reason
    assert isinstance(outcome.value, Proposal)
    if not outcome.value.worth_keeping:
        return phrase("the model found no lesson worth keeping")
    skill = written(outcome.value)
    return phrase("the model changed nothing") if old and skill.digest == old.digest else skill


def tools_used(case: Case) -> set[str]:
    threads = threads_of(case.state, f"execute/{case.node.node.id}")
    return {call.name for thread in threads for call, result in thread.observations() if result.status != "not_run"}


def _shown(case: Case) -> str:
    """Describes a case's method for the model. Memory, sources and outputs are left out, so a draft can't leak them."""
    details = {
        **case.node.node.model_dump(include={"task", "produces", "guidance"}),
        "tools_used": sorted(tools_used(case)),
        "rejected_for": [shortened(reason, 600) for reason in case.node.rejections],
    }
    return as_data("a task that passed review and was accepted", json.dumps(details, ensure_ascii=False, indent=1))
