"""Changes to a saved schedule. Its owner or an admin may make them, and the owner is told of an admin's."""

from pydantic import TypeAdapter, ValidationError

from bot.actions.context import Context, EngineContext
from bot.actions.schedules import proposals, time_zones, views
from bot.cards import schedules as cards
from bot.errors import Conflict, Forbidden
from bot.records import audit, chats, outbox, schedule_caps, schedules
from bot.records.schedules import Schedule
from bot.schedule_parser import parse, zones
from engine.money import PositiveUsd, dollars, micro
from engine.requester import Requester
from engine.run import listing
from engine.values import Refusal
from purser_common.language import phrase


def pause(context: Context, by: Requester, schedule_id: str) -> Schedule:
    because = cards.paused_by(by)
    paused = schedules.pause(context.connection, changeable(context, by, schedule_id), because)
    return recorded(context, by, paused, "paused")


def resume(context: Context, by: Requester, schedule_id: str) -> Schedule:
    resumed = schedules.resume(context.connection, changeable(context, by, schedule_id), context.now)
    return recorded(context, by, resumed, "resumed")


def delete(context: Context, by: Requester, schedule_id: str) -> Schedule:
    deleted = schedules.mark_deleted(context.connection, changeable(context, by, schedule_id))
    return recorded(context, by, deleted, "deleted")


def restore(context: Context, by: Requester, schedule_id: str) -> Schedule:
    """Undoes a deletion."""
    found = schedules.find(context.connection, schedule_id)
    if not (found and found.state == "deleted" and found.deleted_while in ("active", "paused")):
        raise Conflict(phrase("There is nothing to undo."), code="wrong_schedule_state")
    _require_owner(by, found)
    proposals.require_room(context, found)
    restored = schedules.save(context.connection, found.changed(state="paused", deleted_while=None))
    if found.deleted_while == "active":
        restored = schedules.resume(context.connection, restored, context.now)
    return recorded(context, by, restored, "restored")


def move(context: EngineContext, by: Requester, schedule_id: str, when: str) -> tuple[Schedule, tuple[str, ...]]:
    """Gives a schedule another timing, read in the person's time zone. Returns it with notes on what was assumed.

    Its cap stays, and so does its end date unless `when` has one.
    """
    found, zone_name = _standing(context, by, schedule_id), time_zones.name_for(context, by.person)
    parsed = parse.read(when, context.now, zones.named(zone_name))
    if parsed.timing.kind == "once" and found.timing.kind != "once":
        problem = phrase(
            "It repeats {timing}, and that names one time only. Give the whole timing, with its days.",
            timing=found.timing.words,
        )
        raise Refusal(problem, code="bad_timing")
    moved = schedules.retimed(found.changed(zone_name=zone_name), parsed.timing, parsed.ends_at, context.now)
    schedules.save(context.connection, moved)
    return recorded(context, by, moved, "changed", moved.timing.words), parsed.notes


def fire_now(context: Context, by: Requester, schedule_id: str) -> Schedule:
    """Asks the gateway to fire a schedule once, even a paused one. Its slots stay as they are."""
    found = _standing(context, by, schedule_id)
    if (last := listing.find(context.connection, found.last_run_id or "")) and not last.ended_at:
        raise Conflict(
            phrase("Its last run, {run}, has not ended yet.", run=last.id), code="run_unfinished", run=last.id
        )
    asked = schedules.save(context.connection, found.changed(asked_at=found.asked_at or context.now))
    return recorded(context, by, asked, "fired")


def set_cap(context: Context, by: Requester, schedule_id: str, usd: str) -> Schedule:
    """Sets the monthly cap to an amount as a person typed it."""
    found = changeable(context, by, schedule_id)
    if found.kind == "reminder":
        raise Refusal(phrase("A reminder costs nothing, so it has no cap."), code="bad_amount")
    try:
        cap = max(micro(TypeAdapter(PositiveUsd).validate_python(usd)), 1)
    except ValidationError:
        raise Refusal(
            phrase("A cap is an amount in dollars above zero, such as 5 or 0.50."), code="bad_amount"
        ) from None
    changed = schedule_caps.set_cap(context.connection, found, cap)
    return recorded(context, by, changed, "changed", phrase("{amount} a month", amount=dollars(cap)))


def changeable(context: Context, by: Requester, schedule_id: str) -> Schedule:
    _require_owner(by, found := views.find(context, by, schedule_id))
    return found


def _standing(context: Context, by: Requester, schedule_id: str) -> Schedule:
    if (found := changeable(context, by, schedule_id)).state == "done":
        raise Conflict(
            phrase("The schedule {name} has ended. Make a new one.", name=found.id), code="wrong_schedule_state"
        )
    return found


def _require_owner(by: Requester, schedule: Schedule) -> None:
    if not by.admin and by.person != schedule.person:
        raise Forbidden(phrase("Only the person who made this schedule, or an admin, can change it."))


def recorded(context: Context, by: Requester, schedule: Schedule, verb: str, detail: str = "") -> Schedule:
    audit.record(context.connection, by, f"{verb} a schedule", schedule.id, detail)
    if by.person != schedule.person:
        with chats.speaking_in(context.connection, context, schedule.address):
            outbox.put(context.connection, schedule.address, cards.changed_by_admin(schedule, by, verb, detail))
    return schedule
