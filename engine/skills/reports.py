"""The safety and evaluation reports that a draft needs. Each holds the digest of the content that it judged."""

from dataclasses import dataclass
from typing import Literal

from sqlalchemy import Connection, delete, insert, select, update

from engine.requester import Requester
from engine.schema.worded import Worded
from engine.skills.library import Version, lock_skills, search
from engine.store.tables import skill_reports, skill_versions
from engine.values import Value
from purser_common.language import phrase

Concern = Literal["secret", "personal", "injection", "command", "tools", "review"]
SafetyResult = Literal["passed", "failed", "unreadable"]

NO_VERDICT = phrase("the model's review failed")  # how the finding begins, in stored reports too


class Finding(Worded):
    concern: Concern
    text: str  # never the secret itself
    where: str = ""  # a file and a line
    blocks: bool = True


class Safety(Value):
    digest: str
    findings: tuple[Finding, ...] = ()

    @property
    def passed(self) -> bool:
        return not any(finding.blocks for finding in self.findings)

    @property
    def result(self) -> SafetyResult:
        """The outcome. "unreadable" means that only the lack of a verdict blocks the skill."""
        blocking = [finding for finding in self.findings if finding.blocks]
        if not blocking:
            return "passed"
        return "unreadable" if all(finding.text.startswith(NO_VERDICT) for finding in blocking) else "failed"


class Attempt(Value):
    passed: bool
    cost: int
    feedback: str = ""


class Replay(Value):
    run_id: str
    node: str
    title: str
    learnt_from: bool  # the draft was written from this task, so doing well on it says less
    without: Attempt
    with_draft: Attempt


class Evaluation(Worded):
    digest: str
    replays: tuple[Replay, ...] = ()
    note: str = ""  # why there are fewer cases than were asked for

    def totals(self, side: Literal["without", "with_draft"]) -> tuple[int, int]:
        """Returns how many of one side's attempts passed, and their total cost."""
        attempts: list[Attempt] = [getattr(replay, side) for replay in self.replays]
        return sum(attempt.passed for attempt in attempts), sum(attempt.cost for attempt in attempts)


@dataclass(frozen=True)
class Reports:
    digest: str  # of the version that they are shown with
    safety: Safety | None
    evaluation: Evaluation | None

    def is_stale(self, report: Safety | Evaluation) -> bool:
        return report.digest != self.digest

    @property
    def complete(self) -> bool:
        return all(report and not self.is_stale(report) for report in (self.safety, self.evaluation))

    @property
    def obstacle(self) -> str | None:
        """Why the version can't be published."""
        if not (self.safety and self.evaluation):
            return phrase("its reports have not been made yet")
        if not self.complete:
            return phrase("its reports are stale: they judged the text before the edit")
        if self.can_be_retried:
            return phrase("the model gave no readable verdict for its safety report")
        return None if self.safety.passed else phrase("it failed its safety report")

    @property
    def can_be_retried(self) -> bool:
        return self.safety is not None and not self.is_stale(self.safety) and self.safety.result == "unreadable"


def of(connection: Connection, by: Requester, version: Version) -> Reports:
    """Returns a version's reports. They are for admins only, since the replayed tasks are other people's work."""
    by.require_admin()
    return _stored(connection, version)


def safety_results(connection: Connection, by: Requester) -> dict[tuple[str, int], SafetyResult]:
    """Maps the name and number of each version in review to how its safety report came out. Members get none."""
    if not by.admin:
        return {}
    report, version = skill_reports.c, skill_versions.c
    query = select(skill_reports).join(
        skill_versions, (version.name == report.name) & (version.number == report.number)
    )
    rows = connection.execute(query.where(report.kind == "safety", version.state == "in_review"))
    return {(row.name, row.number): Safety.model_validate_json(row.data).result for row in rows}


def reopen_unreadable(connection: Connection) -> list[Version]:
    """Makes a draft again of each version whose safety review gave no verdict, so that it gets new reports."""
    lock_skills(connection)
    reopened = [v for v in search(connection, states=["in_review"]) if _stored(connection, v).can_be_retried]
    for version in reopened:
        key = {"name": version.name, "number": version.number}
        connection.execute(delete(skill_reports).filter_by(**key))
        connection.execute(update(skill_versions).filter_by(**key).values(state="draft"))
    return reopened


def record(connection: Connection, version: Version, report: Safety | Evaluation) -> None:
    """Stores a report. Once a draft has both of its reports, it is in review."""
    key = {"name": version.name, "number": version.number}
    lock_skills(connection)
    kind = "safety" if isinstance(report, Safety) else "evaluation"
    connection.execute(delete(skill_reports).filter_by(**key, kind=kind))
    connection.execute(insert(skill_reports).values(**key, kind=kind, data=report.model_dump_json()))
    if _stored(connection, version).complete:
        connection.execute(update(skill_versions).filter_by(**key, state="draft").values(state="in_review"))


def _stored(connection: Connection, version: Version) -> Reports:
    rows = connection.execute(select(skill_reports).filter_by(name=version.name, number=version.number))
    data = {row.kind: row.data for row in rows}
    return Reports(
        version.digest,
        Safety.model_validate_json(data["safety"]) if "safety" in data else None,
        Evaluation.model_validate_json(data["evaluation"]) if "evaluation" in data else None,
    )
