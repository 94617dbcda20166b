"""Traces a chat reply that draws on files, pages, tools or a run. No reviewer sees one, so this is its only check."""

import asyncio
import re
from collections.abc import Iterator, Sequence

from engine.agent.session import Session
from engine.agent.thread import Exchange
from engine.conversation import prompt, topics
from engine.conversation.state import THREAD, ConversationState, Turn
from engine.run import grounds
from engine.run.origins import Origins, calls_in
from engine.schema.source import Source
from engine.tracing.evidence import Evidence
from engine.values import shortened

RECENT_TURNS = 3  # this one included. For so long, any question may be about a file without naming anything in it
# Nothing inside a block of data can open or close one, so these find exactly what the prompt put there.
_REPORT = re.compile(r'<data about="run \S+ posted this.*?\n</data>', re.DOTALL)
_MATERIAL = re.compile(r'<data about="(?:source |run \S+ posted this)(.*?)\n</data>', re.DOTALL)


async def untraced(session: Session, state: ConversationState, turn: Turn, reply: str) -> tuple[str, ...]:
    """The figures, quotations and links of a reply that were not found."""
    thread, fresh = state.thread, [*(s for heard in turn.heard for s in heard.sources), *(turn.pages or ())]
    seen = [*thread.visible, *(step for name, other in state.threads.items() if name != THREAD for step in other.task)]
    if not (fresh or state.sources or any(step.results or "<data about=" in step.text for step in seen)):
        return ()
    workspace, sources = session.workspace, list(dict.fromkeys([*state.sources, *fresh]))
    prompts = [step for step in thread.visible if not step.reply]
    since = [step for step in prompts if step.purpose == "task"][-RECENT_TURNS:][0].opening.at
    asked, traced_by_runs = prompt.asked(state, turn), state.traced

    def work() -> tuple[str, ...]:
        from engine.tracing.trace import Claims  # here, since its patterns would slow every start

        material = [*_material(seen), *((0.0, f"{source.name}\n{source.text}") for source in sources)]
        # Nothing can be found in a photo, a scan or a refused file, so "not found" would say nothing of the reply.
        blank = tuple(one.name + end for one in sources if not _has_text(one) for end in (", file ", '">', "\n"))
        material = [(at, text) for at, text in material if not text.startswith(blank)]
        is_about_it = any(map(_has_text, fresh)) or _draws_on(material, since, asked, reply)
        if not (is_about_it and (claims := Claims([reply]))):
            return ()
        # A run's answer, the agent's replies and its summary of them are a model's words.
        told = "\n\n".join([thread.system, *(_REPORT.sub("", step.text) for step in prompts)])
        evidence = [
            *grounds.of_sources(workspace, sources, session.meter.mask),
            Evidence("this conversation", told),
            *grounds.of_earlier_runs(traced_by_runs),
            *grounds.of_tools(workspace, calls_in(seen), Origins()),
        ]
        [findings] = claims.trace(evidence)
        return tuple(dict.fromkeys(shortened(one.text, 80) for one in findings if not one.traced))

    return await asyncio.to_thread(work)


def _has_text(source: Source) -> bool:
    is_refused = bool(source.notes) and not source.path
    return source.kind != "image" and bool(source.text.strip()) and not is_refused


def _material(steps: Sequence[Exchange]) -> Iterator[tuple[float, str]]:
    """The sources, runs' answers and tool results that the agent can still see, each with the time when it came."""
    for step in steps:
        yield from ((step.opening.at, text) for text in (() if step.reply else _MATERIAL.findall(step.text)))
    for call in calls_in(steps):
        if call.result.status in ("ok", "said") and call.provenance.kind != "typed":
            yield call.result.at, call.result.text


def _draws_on(material: Sequence[tuple[float, str]], since: float, asked: str, reply: str) -> bool:
    """Whether a message may be about the material. A reply from general knowledge would only get a false alarm."""
    everything = "\n".join(text for _, text in material).casefold()
    if topics.shares_a_word(asked, everything):
        return True
    is_recent = any(at >= since for at, _ in material)
    return is_recent and (not topics.has_own_subject(asked) or topics.shares_a_word(reply, everything))
