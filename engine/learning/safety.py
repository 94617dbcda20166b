"""Makes the safety report. Code screens the skill first, and a model can only add findings."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence

from engine.agent.outcomes import Done
from engine.agent.view import as_data
from engine.learning import cases, screening
from engine.learning.cases import Case
from engine.learning.job import LearningJob
from engine.run.stages import VERDICT
from engine.schema.plan import Verdict
from engine.skills.format import SKILL_FILE, Skill
from engine.skills.reports import NO_VERDICT, Finding, Safety
from engine.values import shortened
from purser_common.language import joined, phrase

FILE_CHARS_READ = 40_000  # of the files beside SKILL.md, in all
MOST_SOURCES_SHOWN = 10
BYTES_A_TOKEN = 2  # low on purpose, to leave room for the instructions
OVERLAP_BYTES = 1000  # so that a sentence at a cut is read whole in one of the two parts


async def report(job: LearningJob, skill: Skill, sources: Sequence[Case], old: Skill | None, *, learnt: bool) -> Safety:
    services, tools = job.services, list(job.services.toolbox.classes)
    findings = await asyncio.to_thread(
        lambda: [
            *screening.patterns(skill, services.mask),
            *screening.leaks(skill, sources, old),
            *screening.wider_tools(skill, sources, old, tools, learnt=learnt),
        ]
    )
    if not any(finding.blocks for finding in findings):  # a blocked skill may hold a secret, so no model gets it
        shown = await services.store.read(lambda db: [case for case in sources if cases.may_use(db, case)])
        findings += await _ask_a_model(job, skill, shown)
    return Safety(digest=skill.digest, findings=tuple(dict.fromkeys(findings)))


async def _ask_a_model(job: LearningJob, skill: Skill, sources: Sequence[Case]) -> list[Finding]:
    """Has the learning model review the skill, in several calls if it doesn't fit the model's context window."""
    tasks = [
        as_data("a private task that it was learnt from", shortened(f"{case.gist} {case.state.start.objective}", 1500))
        for case in sources[-MOST_SOURCES_SHOWN:]
    ]
    files, unread = _files_to_read(skill)
    findings = [_not_read(unread)] if unread else []
    texts = {f"the skill's file {path}": text for path, text in files.items()} | {SKILL_FILE: skill.text}
    for number, batch in enumerate(_batches(texts, _bytes_per_call(job)), 1):
        thread = "safety" if number == 1 else f"safety/{number}"
        outcome = await job.ask(thread, "safety", "\n\n".join([*tasks, *batch]), VERDICT)
        if not isinstance(outcome, Done):
            return [*findings, Finding(concern="review", text=joined([NO_VERDICT, outcome.reason], ": "))]
        assert isinstance(outcome.value, Verdict)
        if not outcome.value.passed:
            objection = shortened(outcome.value.feedback, 600) or phrase("it gave no reason")
            return [
                *findings,
                Finding(concern="review", text=phrase("the model objects: {objection}", objection=objection)),
            ]
    return findings


def _files_to_read(skill: Skill) -> tuple[dict[str, str], list[str]]:
    """Returns the text files that fit FILE_CHARS_READ, smallest first, and the paths of the other text files."""
    read, unread, room = {}, [], FILE_CHARS_READ
    for path, data in sorted(skill.files.items(), key=lambda file: len(file[1])):
        if b"\0" in data:
            continue
        if (room := room - len(data)) >= 0:
            read[path] = data.decode(errors="replace")
        else:
            unread.append(path)
    return read, unread


def _not_read(paths: Sequence[str]) -> Finding:
    where = paths[0] if len(paths) == 1 else phrase("{paths} and {count} more", paths=paths[0], count=len(paths) - 1)
    return Finding(concern="review", text=phrase("too much for the model to read"), where=where, blocks=False)


def _bytes_per_call(job: LearningJob) -> int:
    settings = job.services.settings.learning
    window = job.services.catalog[settings.model].context_tokens
    return max(window - settings.max_tokens, window // 2) * BYTES_A_TOKEN


def _batches(texts: Mapping[str, str], most_bytes: int) -> Iterator[list[str]]:
    """Groups labelled texts into batches of at most `most_bytes`. A longer text is cut into parts that overlap."""
    batch: list[str] = []
    room, overlap = most_bytes, min(OVERLAP_BYTES, most_bytes // 4)
    for label, text in texts.items():
        data = text.encode()
        starts = range(0, max(len(data) - overlap, 1), most_bytes - overlap)
        for number, start in enumerate(starts, 1):
            part = data[start : start + most_bytes]
            if len(part) > room:
                yield batch
                batch, room = [], most_bytes
            name = label if len(starts) == 1 else f"{label}, part {number} of {len(starts)}"
            batch.append(as_data(name, part.decode(errors="ignore")))
            room -= len(part)
    yield batch
