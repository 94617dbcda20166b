"""What a chat is shown about schedules. What the command line, the console or a model also reads is a phrase."""

from collections.abc import Sequence
from itertools import islice

from bot.cards.text import escaped, lines, moment, paragraphs, quoted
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
from purser_common.language import gettext, joined, pgettext, phrase, translated

TIMES_SHOWN = 3
MOST_WITH_BUTTONS = 5
_VERBS = {"active": ("pause", "delete"), "paused": ("resume", "delete")}


def slot_prefix(schedule_id: str) -> str:
    return f"schedule:{schedule_id}:"


def proposal_slot(schedule_id: str) -> str:
    return f"{slot_prefix(schedule_id)}proposal"


def proposal(
    schedule: Schedule, blueprint: Revision, notes: Sequence[str], limits: Sequence[Limit], now: float
) -> Outgoing:
    """Asks whether to save a schedule. The objective shows in full, since a model may have written it."""
    if schedule.replaces:
        heading = gettext("Save this change?")
    else:
        # Translators: a watch is a schedule that looks at a web page for changes.
        heading = gettext("Save this watch?") if schedule.link else gettext("Save this schedule?")
    how_a_watch_works = gettext("I have read the page. A look costs nothing, and only a change starts a run.")
    return Outgoing(
        markdown=paragraphs(
            f"🗓 **{heading}**",
            escape(schedule.objective),
            lines(_when(schedule), how_a_watch_works if schedule.link else None, *map(escaped, notes)),
            _coming(schedule, now),
            lines(
                f"**{translated(at_most(schedule))}.**",
                _lower_limit(schedule, limits),
                gettext(
                    "Each run uses the blueprint {blueprint}, with a cap of {cap}.",
                    blueprint=quoted(blueprint.name),
                    cap=dollars(blueprint.blueprint.budget.cap),
                ),
            ),
        ),
        buttons=(_button("save", schedule), _button("discard", schedule)),
    )


def saved(schedule: Schedule, now: float) -> Outgoing:
    heading = gettext("Scheduled:")
    return Outgoing(
        markdown=paragraphs(
            lines(f"🗓 **{heading}** {quoted(schedule.objective, 300)}", _when(schedule)),
            _coming(schedule, now),
            f"{translated(at_most(schedule))} · `{schedule.id}`",
        )
    )


def discarded(schedule: Schedule) -> Outgoing:
    return Outgoing(markdown=gettext("Not scheduled: {objective}", objective=quoted(schedule.objective, 120)))


def statuses(found: Sequence[Status], footer: str | None = None) -> Outgoing:
    """Lists schedules. A short list has buttons to change them."""
    buttons = [
        _button(verb, schedule, with_id=len(found) > 1)
        for schedule in (status.schedule for status in found if len(found) <= MOST_WITH_BUTTONS)
        for verb in _VERBS.get(schedule.state, ())
    ]
    return Outgoing(markdown=paragraphs(*map(_entry, found), footer), buttons=tuple(buttons))


def deleted(schedule: Schedule) -> Outgoing:
    return Outgoing(
        markdown=gettext(
            "Deleted the schedule `{id}`: {objective}", id=schedule.id, objective=quoted(schedule.objective, 1000)
        ),
        buttons=(_button("restore", schedule),) if schedule.deleted_while in _VERBS else (),
    )


def moved(before: Schedule, status: Status, notes: Sequence[str]) -> Outgoing:
    """Shows a changed schedule with its old timing, so that a mistake can be seen and put right."""
    if isinstance(before.timing, Once):
        was = gettext("Before, it was on {when}.", when=local_time(before, before.timing.at))
    else:
        # Translators: {timing} is such as "every day at 09:00".
        was = gettext("Before, it was {timing}.", timing=before.timing.words)
    unmoved = (before.timing, before.ends_at) == (status.schedule.timing, status.schedule.ends_at)
    return statuses([status], lines(None if unmoved else escape(was), *map(escaped, notes)))


def firing_now(schedule: Schedule) -> Outgoing:
    doing = gettext("Looking at the page now.") if schedule.link else gettext("Running it now.")
    then = gettext("`{id}` speaks up only if it has something to say.", id=schedule.id)
    return Outgoing(markdown=f"🗓 {doing} {then}", quiet=True)


def cannot_look(schedule: Schedule) -> Outgoing:
    heading = gettext("A watch can't read its page:")
    plan = gettext("It keeps trying, and won't say this again until a look has worked.")
    return Outgoing(
        markdown=lines(f"⚠ **{heading}** {_named(schedule)}", f"{escaped(schedule.link_problem)} {plan}"),
        buttons=(_button("pause", schedule), _button("delete", schedule)),
    )


def reached_its_end(schedule: Schedule) -> Outgoing:
    heading = gettext("This schedule ends with this slot:")
    return Outgoing(markdown=f"🗓 {heading} {_named(schedule)}", quiet=True)


def changed_by_admin(schedule: Schedule, admin: Requester, verb: str, detail: str = "") -> Outgoing:
    """Tells an owner what an admin did. A deleted schedule is quoted at length, so that it can be made again."""
    what = _what_was_done(admin, verb, owner=schedule.made_by.label, detail=detail)
    objective = quoted(schedule.objective, 1000 if schedule.state == "deleted" else 120)
    return Outgoing(
        markdown=lines(f"🗓 **{quoted(what)}**", f"`{schedule.id}` {objective}", _when(schedule)),
        buttons=(_button("resume", schedule),) if schedule.state == "paused" else (),
    )


def _what_was_done(by: Requester, verb: str, **values: str) -> str:
    if by.place == "terminal":  # an operator's login name would mean nothing in a chat
        return {
            "paused": gettext("An admin paused {owner}'s schedule from the command line.", **values),
            "resumed": gettext("An admin resumed {owner}'s schedule from the command line.", **values),
            "deleted": gettext("An admin deleted {owner}'s schedule from the command line.", **values),
            "restored": gettext("An admin restored {owner}'s schedule from the command line.", **values),
            "fired": gettext("An admin fired {owner}'s schedule from the command line.", **values),
            "changed": gettext("An admin changed {owner}'s schedule to {detail} from the command line.", **values),
        }[verb]
    values["who"] = by.label
    return {
        "paused": gettext("{who} paused {owner}'s schedule.", **values),
        "resumed": gettext("{who} resumed {owner}'s schedule.", **values),
        "deleted": gettext("{who} deleted {owner}'s schedule.", **values),
        "restored": gettext("{who} restored {owner}'s schedule.", **values),
        # Translators: to fire a schedule is to have it run once, now.
        "fired": gettext("{who} fired {owner}'s schedule.", **values),
        # Translators: {detail} is a timing, such as "every day at 09:00", or a cap, such as "$5.00 a month".
        "changed": gettext("{who} changed {owner}'s schedule to {detail}.", **values),
    }[verb]


def paused_by(by: Requester) -> str:
    if by.place == "terminal":
        return phrase("An admin paused it from the command line.")
    # Translators: "it" is a schedule.
    return phrase("{who} paused it.", who=by.label)


def paused_itself(schedule: Schedule) -> Outgoing:
    heading = gettext("This schedule has paused itself:")
    return Outgoing(
        markdown=lines(f"⏸ **{heading}** {_named(schedule)}", escaped(schedule.paused_because)),
        buttons=(_button("resume", schedule), _button("delete", schedule)),
    )


def held_back(schedule: Schedule, why: str) -> Outgoing:
    heading = gettext("A scheduled run did not start:")
    return Outgoing(markdown=lines(f"🕓 **{heading}** {_named(schedule)}", translated(why)))


def outlook(status: Status) -> str:
    """Says when the schedule runs next, or why it does not."""
    schedule = status.schedule
    if status.held_until:
        held = phrase(
            "Held until {when}, or until its cap is raised: too little of the cap is left for a run.",
            when=local_time(schedule, status.held_until),
        )
        return joined([held, _next(schedule, status.next_run_at) if status.next_run_at else None])
    if status.held_by == "runs":
        return phrase("Held until one of its owner's unfinished runs has ended: they are at the limit.")
    return phrase("Held until its last run, which is waiting, has ended.") if status.held_by else standing(schedule)


def timing_and_outlook(status: Status) -> str:
    return joined([timing_of(status.schedule), outlook(status)])


def standing(schedule: Schedule) -> str:
    if schedule.next_at is not None:
        return joined([_next(schedule, schedule.next_at), _last_look(schedule)])
    if schedule.state == "paused":
        return joined([phrase("Paused."), schedule.paused_because])
    return phrase("It has no more runs to come.")


def timing_of(schedule: Schedule) -> str:
    timing = schedule.timing.words
    if schedule.ends_at:
        # Translators: {timing} is such as "every day at 09:00", here and in the next three.
        timing = phrase("{timing}, until {when}", timing=timing, when=local_time(schedule, schedule.ends_at - 1))
    return {
        "run": phrase("Runs {timing}, in the time zone {zone}.", timing=timing, zone=schedule.zone_name),
        "reminder": phrase("Reminds {timing}, in the time zone {zone}.", timing=timing, zone=schedule.zone_name),
        "watch": phrase("Looks {timing}, in the time zone {zone}.", timing=timing, zone=schedule.zone_name),
    }[schedule.kind]


def local_time(schedule: Schedule, timestamp: float) -> str:
    return moment(timestamp, schedule.zone, with_year=True)


def at_most(schedule: Schedule) -> str:
    if isinstance(schedule.timing, Once):
        return phrase("At most {cap}", cap=dollars(schedule.monthly_cap))
    return phrase("At most {cap} a month", cap=dollars(schedule.monthly_cap))


def _next(schedule: Schedule, timestamp: float) -> str:
    return phrase("Next: {when}.", when=local_time(schedule, timestamp))


def _entry(status: Status) -> str:
    schedule, is_free = status.schedule, status.schedule.kind == "reminder"
    sign = "⏸" if schedule.state == "paused" else "🕓" if status.held_by else "⏰" if is_free else "🗓"
    spent = gettext("{spent} this month", spent=cost_in_words(status.spent, status.assumed, schedule.monthly_cap))
    return lines(
        f"{sign} `{schedule.id}` **{quoted(schedule.objective, 120)}**",
        _when(schedule),
        escaped(outlook(status)),
        f"{'' if is_free else f'{spent} · '}{quoted(schedule.made_by.label, 40)}",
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
    return gettext(
        "It also counts towards the {limit} limit of {amount}, and waits when that is reached.",
        limit=escaped(name),
        amount=dollars(ceiling),
    )


def _when(schedule: Schedule) -> str:
    return escaped(timing_of(schedule))


def _last_look(schedule: Schedule) -> str:
    if not (schedule.link and schedule.fired_at):
        return ""
    return joined([phrase("Last look: {when}.", when=local_time(schedule, schedule.fired_at)), schedule.link_problem])


def _coming(schedule: Schedule, now: float) -> str:
    times = [f"- {translated(local_time(schedule, slot))}" for slot in islice(schedule.slots(now), TIMES_SHOWN)]
    # Translators: headings over the one date, or the next dates, on which a schedule runs.
    return lines(gettext("On:") if isinstance(schedule.timing, Once) else gettext("Next:"), *times)


def _named(schedule: Schedule) -> str:
    return f"`{schedule.id}` {quoted(schedule.objective, 120)}"


def _button(verb: str, schedule: Schedule, *, with_id: bool = False) -> Button:
    label = {
        "save": pgettext("button", "Save"),
        "discard": pgettext("button", "Discard"),
        "pause": pgettext("button", "Pause"),
        "resume": pgettext("button", "Resume"),
        "delete": pgettext("button", "Delete"),
        "restore": pgettext("button", "Undo"),
    }[verb]
    return Button(
        label=f"{label} {schedule.id}" if with_id else label,
        payload=f"schedule:{verb}:{schedule.id}",
        style="primary" if verb == "save" else "plain",
    )
