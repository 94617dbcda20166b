"""What each stage is told. The objective comes last, nearest to where the model begins to write."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date

from engine.agent.view import as_data
from engine.memory.prompt import as_recalled
from engine.money import dollars
from engine.prompts import instructions
from engine.run.evidence import tool_results
from engine.run.state import NodeState, RunState
from engine.schema.blueprint import Stage
from engine.schema.source import MOST_PAGES_SHOWN, Source
from engine.values import shortened

PLANNER_READS = 1500  # characters of each source
EARLIER_RESULTS = 24_000  # characters of its earlier tries' tool results that a repeat gets
SILENCE = "(Nothing. It chose to stay silent, as having no news for the person.)"


def system(state: RunState, name: str, stage: Stage, today: date, notes: Sequence[str]) -> str:
    """A stage's system prompt.

    What changes least comes first, so that a provider's cache also serves other nodes, runs and days.
    """
    blueprint = state.blueprint
    criteria = "\n".join(f"- {criterion}" for criterion in blueprint.criteria)
    return _joined(
        instructions("direct" if name == "execute" and blueprint.is_direct else name),
        instructions("scheduled") if state.scheduled else "",
        instructions("strict") if state.rejects_untraced and name in ("execute", "compose") else "",
        instructions("data"),
        blueprint.context,
        stage.context,
        criteria and f"Criteria that the work must meet:\n{criteria}",
        "\n".join(notes),
        f"Today is {today:%A}, {today.isoformat()}.",
        state.memory.curated if state.memory else "",
    )


def with_recall(state: RunState, brief: str) -> str:
    return _joined(as_recalled(state.memory.recalled if state.memory else ()), brief)


def plan(state: RunState, tools: Sequence[str], skills: Mapping[str, str]) -> str:
    blueprint, budget = state.blueprint, state.blueprint.budget
    return _joined(
        *sources((*state.sources, *state.background, *state.last_answers), PLANNER_READS),
        f"Use at most {blueprint.max_concurrent_nodes} nodes. The whole run may cost at most "
        f"{dollars(budget.cap)}, and should cost less than {dollars(min(budget.hint, budget.cap))}.",
        f"The workers' tools: {', '.join(tools)}." if tools else "The workers have no tools.",
        _skills(skills),
        *_earlier_plan(state),
        _objective(state, PLANNER_READS),
    )


def execute(state: RunState, node: NodeState) -> str:
    sent = ", ".join(file.name for file in node.files)
    again = node.attempt > 1 and _joined(
        *tool_results(state, node, EARLIER_RESULTS),
        as_data("your last output, which was rejected", node.output or SILENCE),
        f"The reviewer said: {node.feedback or 'nothing more'}\nFix that, and give the whole output again.",
        f"These files go out as you sent them, unless you send others; then send all that should go: {sent}."
        if sent
        else "",
    )
    return _joined(
        *sources((*state.sources, *state.background, *state.last_answers)),
        *_inputs(state, node),
        _method(state, node),
        _objective(state),
        _task(state, node),
        again or "",
    )


def verify(state: RunState, node: NodeState, evidence: Sequence[str]) -> str:
    return _joined(
        *sources((*state.sources, *state.background, *state.last_answers)),
        *_inputs(state, node),
        *(evidence or ["The worker used no tools."]),
        as_data("the output to review", node.output or SILENCE),
        _objective(state),
        _task(state, node),
    )


def compose(state: RunState) -> str:
    last = state.compositions[-1] if state.compositions else None
    again = (
        last
        and last.verdict
        and _joined(
            as_data("your last answer, which was rejected", last.text or SILENCE),
            f"The checker said: {last.verdict.feedback or 'nothing more'}\nFix that, and give the whole answer again.",
        )
    )
    return _joined(*_results(state), _earlier_answer(state), again or "", _objective(state, PLANNER_READS))


def check(state: RunState) -> str:
    answer = as_data("the answer to check", state.compositions[-1].text or SILENCE)
    return _joined(*_results(state), _earlier_answer(state), answer, _objective(state, PLANNER_READS))


def correction(text: str) -> str:
    return (
        f"The person has added this to the objective, and it overrides what it contradicts:\n{text}\n\n"
        "If you had already given your result, give the whole of it again."
    )


def sources(given: Iterable[Source], length: int | None = None) -> list[str]:
    given, shown = list(given), []
    seen = images(given)
    for source in given:
        text = source.text[:length]
        label = f"source {source.name}" + (f", file {source.path}" if source.path else "")
        if source.kind != "image" and not (source.complete and text == source.text):
            file = source.text_path or source.path
            text += f"\n[There is more: the whole of it is in {file}]" if file else "\n[There is more]"
        notes = list(source.notes)
        if source.earlier and source.images:
            notes.append(f"read_file shows its pictures: {', '.join(source.images)}.")
        elif unseen := [image for image in source.images if image not in seen]:
            notes.append(f"There are too many images to show at once. Not shown: {', '.join(unseen)}.")
        about = f"\nAbout that source: {' '.join(notes)} Tell the person where this matters." if notes else ""
        shown.append(as_data(label, text.strip()) + about)
    return shown


def images(given: Iterable[Source]) -> tuple[str, ...]:
    given = [source for source in given if not source.earlier]  # or every later run would pay for them
    photos = [one.path for one in given if one.kind == "image" and one.complete and one.path and not one.images]
    pages = [image for source in given for image in source.images]
    return (*photos, *pages[:MOST_PAGES_SHOWN])


def _skills(skills: Mapping[str, str]) -> str:
    listed = "\n".join(f"- {name}: {shortened(description, 400)}" for name, description in skills.items())
    how = "Skills are reviewed instructions for a worker. Where one fits a node, give its name as that node's skill."
    return listed and f"{how}\n{as_data('the skills', listed)}"


def _method(state: RunState, node: NodeState) -> str:
    if not (skill := state.skills.get(node.node.skill)):
        return node.node.guidance and f"The planner's advice on method: {node.node.guidance}"
    files = f" The files that it names are in {skill.folder}/." if skill.folder else ""
    return f"Follow the skill {skill.name} where it fits the task.{files}\n<skill>\n{skill.instructions}\n</skill>"


def _earlier_plan(state: RunState) -> list[str]:
    if not (revises := state.start.revises) or not revises.nodes:
        return []
    shown = [
        as_data(
            f"an earlier node, {'verified' if earlier.verified else 'not verified'}",
            f"{earlier.node.model_dump_json(exclude_defaults=True, exclude={'reuse'})}\n"
            f"Its output began: {earlier.output[:PLANNER_READS] or '(none)'}",
        )
        for earlier in revises.nodes
    ]
    return [*shown, instructions("revise")]


def _earlier_answer(state: RunState) -> str:
    earlier = state.start.revises.answer if state.start.revises else ""
    return earlier and as_data("the earlier answer, which the person wants changed; it is not evidence", earlier)


def _results(state: RunState) -> list[str]:
    parts = [*sources(state.last_answers), *map(_output, state.verified)]
    if missing := [node.node.title for node in state.unverified]:
        parts.append(f"These parts of the work are missing: {'; '.join(missing)}.")
    if files := [file.name for file in state.files]:
        parts.append(f"These files are sent with the answer: {', '.join(files)}.")
    return parts


def _inputs(state: RunState, node: NodeState) -> list[str]:
    if state.blueprint.is_direct:
        return [_earlier_answer(state)]
    return [_output(state.nodes[name]) for name in dict.fromkeys(node.node.depends_on)]


def _output(node: NodeState) -> str:
    return as_data(f"verified output: {node.node.title}", node.output or SILENCE)


def _task(state: RunState, node: NodeState) -> str:
    if state.blueprint.is_direct:
        return "There is only this one node. Its output is the answer that the person gets, and must meet all of that."
    return f"This node: {node.node.title}\nIts task: {node.node.task}\nIt must produce: {node.node.produces}"


def _own_words(state: RunState, length: int | None) -> str:
    messages = [
        text if text[:length] == text else f"{text[:length]}\n[There is more]" for text in state.start.own_words
    ]
    heading = "An assistant wrote the objective below. These are the person's own messages, the newest last:"
    return _joined(heading, *(f"<message>\n{text}\n</message>" for text in messages)) if messages else ""


def _objective(state: RunState, length: int | None = None) -> str:
    """`length` cuts each of the person's messages, for a stage that doesn't work on what they pasted."""
    changes = "\n".join(f"- {text}" for text in state.start.revises.comments) if state.start.revises else ""
    return _joined(
        _own_words(state, length),
        f"The objective of the whole run:\n{state.start.objective}",
        changes and f"The person has since asked for this, and a later wish overrides what it contradicts:\n{changes}",
    )


def _joined(*parts: str) -> str:
    return "\n\n".join(part for part in parts if part)
