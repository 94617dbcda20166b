"""What a chat is shown about skills. The functions that give phrases also serve the command line."""

from functools import partial
from typing import TYPE_CHECKING, Literal

from sqlalchemy import Connection

from bot.cards.text import counted, escaped, lines, paragraphs, quoted, visible
from bot.cards.wording import for_each_chat
from bot.config.schema import Config
from bot.records import outbox, people
from channels.markdown import code_block, escape
from channels.messages import Button, File, Outgoing
from engine.money import dollars
from engine.requester import Requester
from engine.run.skill_uses import Figures
from engine.services import Services
from engine.skills import library, review
from engine.skills.library import PENDING, Version
from engine.skills.reports import Attempt, Evaluation, Reports, Safety, SafetyResult
from engine.skills.review import Dossier
from purser_common.language import gettext, joined, pgettext, phrase, plural_phrase, translated

if TYPE_CHECKING:
    from engine.learning.learner import Learnt

LONGEST_SHOWN_DIFF = 1800  # characters; the whole of a longer one comes as a file
MOST_FINDINGS = 12
UNDER_WAY = phrase("A pass of learning is under way. It makes the reports of every draft.")
ALREADY_UNDER_WAY = phrase(
    "A pass of learning is already under way, and makes every draft's reports. No other was started."
)
_SAFETY = {
    # Translators: the results of a skill's safety report.
    "passed": phrase("passed"),
    "failed": phrase("failed, so it can not be published"),
    "unreadable": phrase("unreadable, so it can not be published until its reports are made again"),
}


def slot(version: Version) -> str:
    """Returns the prefix of the outbox slots of every card that offers a decision on this version."""
    return f"skill:{version.job_id}:"


def announce(connection: Connection, config: Config, services: Services) -> None:
    """Shows each version that is in review to each admin, once."""
    library.lock_skills(connection)  # a card that came after the decision would keep its buttons
    for version in library.search(connection, states=["in_review"]):
        admins = people.admins(connection, config)
        if untold := [admin for admin in admins if not outbox.in_slot(connection, slot(version) + admin.chat_key)]:
            reader = Requester(person=untold[0].chat_key, admin=True)
            dossier = review.dossier(connection, reader, version.name, version.number)
            card = for_each_chat(connection, config, partial(for_review, dossier, services))
            for admin in untold:
                outbox.put_once(connection, admin, card(admin), slot(version) + admin.chat_key)


def for_review(dossier: Dossier, services: Services) -> Outgoing:
    # `visible` is slow on megabytes, and few lines need it.
    checked = (line if line.isprintable() else visible(line) for line in dossier.diff.split("\n"))
    version, diff = dossier.version, services.mask("\n".join(checked))
    shown, files = code_block(diff[:LONGEST_SHOWN_DIFF]), []
    if len(diff) > LONGEST_SHOWN_DIFF:
        whole = services.workspaces.store(version.job_id, f"{version.name}.diff.txt", diff.encode())
        files.append(File(name=whole.name, path=services.workspaces.path(whole)))
        shown += "\n\n" + gettext(
            "**That is only its beginning.** The whole change is in {file}.", file=escape(whole.name)
        )
    choices = []
    if version.state in PENDING:
        first = ["retry"] if dossier.reports.can_be_retried else [] if dossier.reports.obstacle else ["publish"]
        choices = [*first, "edit", "reject"]
    labels = {
        "retry": pgettext("button", "Retry"),
        "publish": pgettext("button", "Publish"),
        "edit": pgettext("button", "Edit"),
        "reject": pgettext("button", "Reject"),
    }
    findings = map(translated, report_lines(dossier.reports, MOST_FINDINGS))
    return Outgoing(
        markdown=paragraphs(f"📘 **{escaped(heading(dossier))}**", shown, escape(services.mask("\n".join(findings)))),
        buttons=tuple(Button(label=labels[verb], payload=f"skill:{verb}:{version.job_id}") for verb in choices),
        files=tuple(files),
    )


def decided(version: Version) -> str:
    # Translators: such as "invoices v2 is published, by Ada."
    said = phrase("{skill} is {state}, by {who}.", skill=version.label, state=version.standing, who=version.decided_by)
    return joined([said, version.note.rstrip()])


def heading(dossier: Dossier) -> str:
    version = dossier.version
    origins = {
        "learnt": phrase("learnt from accepted runs"),
        "imported": phrase("imported by {who}", who=version.author),
        "edited": phrase("edited by {who}", who=version.author),
    }
    facts = [version.standing, origins[version.origin]]
    if dossier.replaces and version.state in PENDING:
        facts.append(phrase("in place of v{version}", version=str(dossier.replaces.number)))
    return joined([version.label, joined(facts, ", ")], ": ")


def report_lines(reports: Reports, most_findings: int | None = None) -> list[str]:
    def titled(name: str, report: Safety | Evaluation, text: str) -> str:
        if reports.is_stale(report):
            name = phrase("{report} (stale: it judged the text before the edit)", report=name)
        return joined([name, text], ": ")

    if not (reports.safety and reports.evaluation):
        return [phrase("Its reports have not been made yet.")]
    safety, evaluation = reports.safety, reports.evaluation
    findings = sorted(safety.findings, key=lambda finding: not finding.blocks)
    shown = [titled(phrase("Safety"), safety, _SAFETY[safety.result])]
    shown += [
        joined(["✗" if finding.blocks else "⚠", finding.text, finding.where and f"({finding.where})"])
        for finding in findings[:most_findings]
    ]
    if left := findings[len(findings[:most_findings]) :]:
        shown.append(joined(["…", plural_phrase("and {count} more", "and {count} more", len(left))]))
    cases = plural_phrase("{count} case.", "{count} cases.", len(evaluation.replays))
    shown.append(titled(phrase("Evaluation"), evaluation, joined([cases, evaluation.note])))
    return shown + _replay_lines(evaluation)


def _replay_lines(evaluation: Evaluation) -> list[str]:
    if not evaluation.replays:
        return []

    def totals(side: Literal["with_draft", "without"]) -> str:
        passed, cost = evaluation.totals(side)
        return phrase(
            "{passed} of {cases} passed, for {cost}", passed=passed, cases=len(evaluation.replays), cost=dollars(cost)
        )

    shown: list[str] = [
        # Translators: "it" is a skill, here and in the next lines.
        phrase("With it: {totals}", totals=totals("with_draft")),
        phrase("Without it: {totals}", totals=totals("without")),
    ]
    for replay in evaluation.replays:
        values = {
            "title": replay.title[:60],
            "run": replay.run_id,
            "helped": _outcome(replay.with_draft),
            "alone": _outcome(replay.without),
        }
        if replay.learnt_from:
            line = phrase("{title} (run {run}, a source of it): {helped} with it, {alone} without", **values)
        else:
            # Translators: {helped} and {alone} are "passed" or "rejected".
            line = phrase("{title} (run {run}): {helped} with it, {alone} without", **values)
        shown.append(joined(["•", line]))
    return shown


def pass_outcome(learnt: "Learnt") -> str:
    ready = [phrase("{skill} is in review.", skill=version.label) for version in learnt.for_review]
    return joined([*learnt.problems, *ready, *learnt.dropped]) or phrase("There was nothing to work on.")


def state_in_list(version: Version, safety: SafetyResult | None) -> str:
    state = version.standing
    if safety == "failed":
        return phrase("{state}, safety report failed", state=state)
    return phrase("{state}, safety report unreadable", state=state) if safety == "unreadable" else state


def one_version(version: Version, figures: Figures, safety: SafetyResult | None = None) -> str:
    used = [counted(figures.uses, "use")]
    if figures.judged:
        used += [
            gettext("{passed} of {judged} passed first time", passed=figures.passed_first_time, judged=figures.judged),
            counted(figures.repeats, "repeat"),
            # Translators: the mean cost of a use of a skill.
            gettext("{cost} each", cost=dollars(figures.mean_cost)),
        ]
    feedback = gettext(
        "{accepted} accepted, {revised} revised, {discarded} discarded",
        accepted=figures.accepted,
        revised=figures.revised,
        discarded=figures.discarded,
    )
    record = joined([joined(used, ", "), feedback if figures.uses else None], "; ")
    line = joined([f"**{escape(version.label)}**", state_in_list(version, safety), record], " · ")
    return lines(translated(line), quoted(version.description, 160))


def _outcome(attempt: Attempt) -> str:
    return phrase("passed") if attempt.passed else phrase("rejected")
