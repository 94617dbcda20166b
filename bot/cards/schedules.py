"""What a chat is shown about schedules."""

from collections.abc import Sequence
from datetime import datetime
from itertools import islice
from typing import Literal

from bot.cards.text import lines, paragraphs, quoted
from bot.records.schedule_status import Status
from bot.records.schedules import Schedule
from bot.schedule_parser.timing import Once
from channels.markdown import escape
from channels.messages import Button, Outgoing
from engine.blueprints.library import Revision
from engine.money import cost_in_words, dollars
from engine.questions import name_of
from engine.requester import Requester
from engine.schema.limit import Limit

TIMES_SHOWN = 3
MOST_WITH_BUTTONS = 5
_HOW_A_WATCH_WORKS = "I have read the page. A look costs nothing, and only a change starts a run."
_VERBS = {"active": ("pause", "delete"), "paused": ("resume", "delete")}


def slot_prefix(schedule_id: str) -> str:
    return f"schedule:{schedule_id}:"


def proposal_slot(schedule_id: str) -> str:
    return f"{slot_prefix(schedule_id)}proposal"


def proposal(
    schedule: Schedule, blueprint: Revision, notes: Sequence[str], limits: Sequence[Limit], now: float
) -> Outgoing:
    """Asks whether to save a schedule. The objective shows in full, since a model may have written it."""
    return Outgoing(
        markdown=paragraphs(
            f"🗓 **Save this {'change' if schedule.replaces else 'watch' if schedule.link else 'schedule'}?**",
            escape(schedule.objective),
            lines(_when(schedule), _HOW_A_WATCH_WORKS if schedule.link else None, *map(escape, notes)),
            _coming(schedule, now),
            lines(
                f"**{at_most(schedule)}.**",
                _lower_limit(schedule, limits),
                f"Each run uses the blueprint {quoted(blueprint.name)}, with a cap of"
                f" {dollars(blueprint.blueprint.budget.cap)}.",
            ),
        ),
        buttons=(_button("Save", "save", schedule, style="primary"), _button("Discard", "discard", schedule)),
    )


def saved(schedule: Schedule, now: float) -> Outgoing:
    return Outgoing(
        markdown=paragraphs(
            lines(f"🗓 **Scheduled:** {quoted(schedule.objective, 300)}", _when(schedule)),
            _coming(schedule, now),
            f"{at_most(schedule)} · `{schedule.id}`",
        )
    )


def discarded(schedule: Schedule) -> Outgoing:
    return Outgoing(markdown=f"Not scheduled: {quoted(schedule.objective, 120)}")


def statuses(found: Sequence[Status], footer: str | None = None) -> Outgoing:
    """Lists schedules. A short list has buttons to change them."""
    buttons = [
        _button(f"{verb.title()} {schedule.id}" if len(found) > 1 else verb.title(), verb, schedule)
        for schedule in (status.schedule for status in found if len(found) <= MOST_WITH_BUTTONS)
        for verb in _VERBS.get(schedule.state, ())
    ]
    return Outgoing(markdown=paragraphs(*map(_entry, found), footer), buttons=tuple(buttons))


def deleted(schedule: Schedule) -> Outgoing:
    return Outgoing(
        markdown=f"Deleted the schedule `{schedule.id}`: {quoted(schedule.objective, 1000)}",
        buttons=(_button("Undo", "restore", schedule),) if schedule.deleted_while in _VERBS else (),
    )


def moved(before: Schedule, status: Status, notes: Sequence[str]) -> Outgoing:
    """Shows a changed schedule with its old timing, so that a mistake can be seen and put right."""
    was = f"on {local_time(before, before.timing.at)}" if isinstance(before.timing, Once) else before.timing.words
    unmoved = (before.timing, before.ends_at) == (status.schedule.timing, status.schedule.ends_at)
    return statuses([status], lines(None if unmoved else escape(f"Before, it was {was}."), *map(escape, notes)))


def firing_now(schedule: Schedule) -> Outgoing:
    doing = "Looking at the page now" if schedule.link else "Running it now"
    return Outgoing(markdown=f"🗓 {doing}. `{schedule.id}` speaks up only if it has something to say.", quiet=True)


def cannot_look(schedule: Schedule) -> Outgoing:
    return Outgoing(
        markdown=lines(
            f"⚠ **A watch can't read its page:** {_named(schedule)}",
            f"{escape(schedule.link_problem)} It keeps trying, and won't say this again until a look has worked.",
        ),
        buttons=(_button("Pause", "pause", schedule), _button("Delete", "delete", schedule)),
    )


def reached_its_end(schedule: Schedule) -> Outgoing:
    return Outgoing(markdown=f"🗓 This schedule ends with this slot: {_named(schedule)}", quiet=True)


def changed_by_admin(schedule: Schedule, admin: Requester, verb: str, detail: str = "") -> Outgoing:
    """Tells an owner what an admin did. A deleted schedule is quoted at length, so that it can be made again."""
    what = f"{verb} {schedule.made_by.label}'s schedule{detail and f' to {detail}'}"
    objective = quoted(schedule.objective, 1000 if schedule.state == "deleted" else 120)
    return Outgoing(
        markdown=lines(f"🗓 **{quoted(done_by(admin, what))}**", f"`{schedule.id}` {objective}", _when(schedule)),
        buttons=(_button("Resume", "resume", schedule),) if schedule.state == "paused" else (),
    )


def done_by(by: Requester, what: str) -> str:
    """A sentence that names who did something. An operator's login name would mean nothing in a chat."""
    return f"An admin {what} from the command line." if by.place == "terminal" else f"{by.label} {what}."


def paused_itself(schedule: Schedule) -> Outgoing:
    return Outgoing(
        markdown=lines(f"⏸ **This schedule has paused itself:** {_named(schedule)}", escape(schedule.paused_because)),
        buttons=(_button("Resume", "resume", schedule), _button("Delete", "delete", schedule)),
    )


def held_back(schedule: Schedule, why: str) -> Outgoing:
    return Outgoing(markdown=lines(f"🕓 **A scheduled run did not start:** {_named(schedule)}", why))


def outlook(status: Status) -> str:
    """Says when the schedule runs next, or why it does not."""
    schedule = status.schedule
    if status.held_until:
        following = f" Next: {local_time(schedule, status.next_run_at)}." if status.next_run_at else ""
        until = local_time(schedule, status.held_until)
        return f"Held until {until}, or until its cap is raised: too little of the cap is left for a run.{following}"
    if status.held_by == "runs":
        return "Held until one of its owner's unfinished runs has ended: they are at the limit."
    return "Held until its last run, which is waiting, has ended." if status.held_by else standing(schedule)


def timing_and_outlook(status: Status) -> str:
    return f"{timing_of(status.schedule)} {outlook(status)}"


def standing(schedule: Schedule) -> str:
    if schedule.next_at is not None:
        return f"Next: {local_time(schedule, schedule.next_at)}.{_last_look(schedule)}"
    return f"Paused. {schedule.paused_because}" if schedule.state == "paused" else "It has no more runs to come."


def timing_of(schedule: Schedule) -> str:
    verb = {"run": "Runs", "reminder": "Reminds", "watch": "Looks"}[schedule.kind]
    until = f", until {local_time(schedule, schedule.ends_at - 1)}" if schedule.ends_at else ""
    return f"{verb} {schedule.timing.words}{until}, in the time zone {schedule.zone_name}."


def local_time(schedule: Schedule, timestamp: float) -> str:
    when = datetime.fromtimestamp(timestamp, schedule.zone)
    return f"{when:%a} {when.day} {when:%b %Y, %H:%M %Z}"


def at_most(schedule: Schedule) -> str:
    return f"At most {dollars(schedule.monthly_cap)}{'' if isinstance(schedule.timing, Once) else ' a month'}"


def _entry(status: Status) -> str:
    schedule, is_free = status.schedule, status.schedule.kind == "reminder"
    sign = "⏸" if schedule.state == "paused" else "🕓" if status.held_by else "⏰" if is_free else "🗓"
    spent = cost_in_words(status.spent, status.assumed, schedule.monthly_cap)
    return lines(
        f"{sign} `{schedule.id}` **{quoted(schedule.objective, 120)}**",
        _when(schedule),
        escape(outlook(status)),
        f"{'' if is_free else f'{spent} this month · '}{quoted(schedule.made_by.label, 40)}",
    )


def _lower_limit(schedule: Schedule, limits: Sequence[Limit]) -> str | None:
    monthly = [
        (limit.ceiling, name_of(limit))
        for limit in limits
        if limit.ceiling is not None and limit.scope.endswith("monthly")
    ]
    if not monthly or min(monthly)[0] >= schedule.monthly_cap:
        return None
    ceiling, name = min(monthly)
    return f"It also counts towards the {escape(name)} limit of {dollars(ceiling)}, and waits when that is reached."


def _when(schedule: Schedule) -> str:
    return escape(timing_of(schedule))


def _last_look(schedule: Schedule) -> str:
    if not (schedule.link and schedule.fired_at):
        return ""
    return f" Last look: {local_time(schedule, schedule.fired_at)}. {schedule.link_problem}".rstrip()


def _coming(schedule: Schedule, now: float) -> str:
    times = [f"- {local_time(schedule, slot)}" for slot in islice(schedule.slots(now), TIMES_SHOWN)]
    return lines("On:" if isinstance(schedule.timing, Once) else "Next:", *times)


def _named(schedule: Schedule) -> str:
    return f"`{schedule.id}` {quoted(schedule.objective, 120)}"


def _button(label: str, verb: str, schedule: Schedule, style: Literal["plain", "primary"] = "plain") -> Button:
    return Button(label=label, payload=f"schedule:{verb}:{schedule.id}", style=style)
