"""One pass of learning: reports for the drafts that lack them, then drafts and reports from the candidates."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from sqlalchemy import Connection

from engine.learning import cases, drafting, replay, safety
from engine.learning.cases import Case
from engine.learning.job import LEARNER, Halted, LearningJob, Postponed
from engine.run import learning_candidates
from engine.run.learning_candidates import Candidate
from engine.run.state import RunState
from engine.services import Services
from engine.skills import library, reports
from engine.skills.format import Skill
from engine.skills.library import PENDING, Version
from engine.skills.matching import likeness
from engine.skills.reports import Evaluation
from engine.store.jobs import Fenced
from engine.store.locks import with_locks
from engine.values import id_for
from purser_common.language import joined, phrase

SAME_KIND = 0.45  # the likeness at which two tasks go into one draft
MOST_SHOWN = 5  # how many of a draft's tasks the model that writes it is shown


@dataclass
class Learnt:
    """What one pass achieved."""

    for_review: list[Version] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)  # why a candidate gave no draft
    problems: list[str] = field(default_factory=list)  # why work is left for another pass


async def learn(services: Services, *, drafting: bool = True) -> Learnt:
    """Makes one pass. Without `drafting` it only makes reports. Raises Refusal if the learning model is missing."""
    learner = _Learner(services)
    try:
        await learner.report_on_drafts()
        if drafting:
            await learner.draft_from_candidates()
            await learner.report_on_drafts()
    except* Halted as halted:
        learner.learnt.problems.append(str(halted.exceptions[0]))
    except* Fenced:
        learner.learnt.problems.append(phrase("Another process has taken over the learning."))
    return learner.learnt


class _Learner:
    def __init__(self, services: Services) -> None:
        self._services, self._store, self.learnt = services, services.store, Learnt()
        self._tried: set[str] = set()  # the jobs of this pass

    async def report_on_drafts(self) -> None:
        """Makes the reports of every draft, including drafts that are added meanwhile."""
        while drafts := await self._untried_drafts():
            for version in drafts:
                await self._in_job(version.job_id, version.label, partial(self._report, version))

    async def _untried_drafts(self) -> list[Version]:
        drafts = await self._store.read(partial(library.search, states=["draft"]))
        return [version for version in drafts if version.job_id not in self._tried]

    async def draft_from_candidates(self) -> None:
        for group in await self._store.read(_groups):
            first = group[0]
            # The same id at every try, so that all the tries share one cap and nothing is paid for twice.
            job_id = id_for(f"learn {first.run_id} {first.node}")
            await self._in_job(job_id, phrase("Run {run}", run=first.run_id), partial(self._draft, group))

    async def _in_job(self, job_id: str, subject: str, work: Callable[[LearningJob], Awaitable[None]]) -> None:
        self._tried.add(job_id)
        async with LearningJob.taken(self._services, job_id) as job:
            try:
                await work(job)
            except Postponed as reason:
                self.learnt.problems.append(joined([subject, str(reason)], ": "))

    async def _draft(self, group: Sequence[Candidate], job: LearningJob) -> None:
        first = group[0]

        def material(connection: Connection) -> tuple[list[Case], Skill | None, dict[str, str]] | None:
            # A skill that already has a draft waits for the decision on that.
            if not _still_new(connection, group) or (first.skill and library.search(connection, first.skill, PENDING)):
                return None
            found = [cases.load(connection, member.run_id, member.node) for member in group[-MOST_SHOWN:]]
            live = library.published(connection, first.skill) if first.skill else None
            usable = [case for case in found if cases.may_use(connection, case) and _was_bound_to(case, live)]
            known = library.descriptions(connection, (*PENDING, "published", "retired", "rejected"))
            return usable, library.content(connection, live) if live else None, known

        if not (read := await self._store.read(material)):
            return
        skill = await drafting.draft(job, *read) if read[0] else phrase("it is out of date, or may not be used")

        def keep(connection: Connection) -> Version | None:
            wanted = _still_new(connection, group)  # an Accept may have been taken back meanwhile
            if wanted and isinstance(skill, Skill):
                learning_candidates.close(connection, group, skill.name)
                return library.add_draft(connection, skill, "learnt", LEARNER.label, job.id)
            job.erase_steps(connection)
            if wanted:
                learning_candidates.close(connection, group, None)
            return None

        if version := await self._store.write(with_locks(keep)):
            await self._report(version, job)
        elif isinstance(skill, str):
            self.learnt.dropped.append(phrase("Run {run} gave no draft: {why}.", run=first.run_id, why=skill))

    async def _report(self, version: Version, job: LearningJob) -> None:
        read, name = self._store.read, version.name
        if version not in await read(partial(library.search, name=name)):  # decided since this pass began
            return
        skill = await read(partial(library.content, version=version))
        live = await read(partial(library.published, name=name))
        old = (await read(partial(library.content, version=live)), live.number) if live else None
        sources = await read(partial(cases.learnt_from, name=name))

        judged = await safety.report(job, skill, sources, old[0] if old else None, learnt=version.origin == "learnt")
        evaluation = Evaluation(
            digest=skill.digest, note=phrase("A draft that fails its safety report is not replayed.")
        )
        if judged.passed:
            most = self._services.settings.learning.cases
            tasks = await read(lambda connection: cases.to_replay(connection, skill, sources, most))
            evaluation = await replay.report(job, (skill, version.number), old, tasks, {c.key for c in sources})

        def record(connection: Connection) -> None:
            job.erase_steps(connection)
            reports.record(connection, version, judged)
            reports.record(connection, version, evaluation)

        await self._store.write(with_locks(record))
        in_review = await read(partial(library.search, name=name, states=["in_review"]))
        self.learnt.for_review += [found for found in in_review if found.number == version.number]


def _groups(connection: Connection) -> list[list[Candidate]]:
    """Groups the new candidates by kind of task."""
    groups: list[tuple[str, list[Candidate]]] = []
    for candidate in learning_candidates.search(connection, state="new"):
        state = RunState.load(connection, candidate.run_id)
        gist = Case(candidate.run_id, state, state.nodes[candidate.node]).gist
        for first_gist, members in groups:
            if members[0].skill == candidate.skill and (candidate.skill or likeness(first_gist, gist) >= SAME_KIND):
                members.append(candidate)
                break
        else:
            groups.append((gist, [candidate]))
    return [members for _, members in groups]


def _still_new(connection: Connection, group: Sequence[Candidate]) -> bool:
    return set(group) <= set(learning_candidates.search(connection, state="new"))


def _was_bound_to(case: Case, live: Version | None) -> bool:
    """Whether the task used the published version. Its rejections say nothing about any other version."""
    bound = case.state.skills.get(case.node.node.skill)
    return (bound.version if bound else None) == (live.number if live else None)
