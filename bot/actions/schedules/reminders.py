"""Reminders. They cost nothing, so they are set at once, and can be undone or snoozed."""

from datetime import datetime, timedelta

from bot.actions.context import Context, EngineContext
from bot.actions.schedules import changes, proposals, time_zones, views
from bot.cards import reminders as cards
from bot.errors import Conflict, Forbidden
from bot.records import audit, chats, outbox, schedules
from bot.records.schedules import Schedule
from bot.schedule_parser import parse, zones
from bot.schedule_parser import reminders as wording
from bot.schedule_parser.timing import Once, instant
from engine.requester import Requester
from engine.values import Refusal, id_for
from purser_common.language import phrase

LONGEST = 1000  # characters; it has to be one message, which Snooze can edit


def set_from_text(context: EngineContext, by: Requester, reminder_id: str, text: str, when: str | None = None) -> None:
    """Sets a reminder and confirms it in the chat. `text` holds the timing too, unless `when` gives that."""
    if schedules.find(context.connection, reminder_id):
        return  # a repeat after a crash
    proposals.require_chat(by)
    now, zone_name, text = context.now, time_zones.name_for(context, by.person), context.mask(text)
    zone = zones.named(zone_name)
    timing, what = wording.read(text, now, zone) if when is None else (parse.read(when, now, zone), text)
    reminder = Schedule(
        id=reminder_id,
        kind="reminder",
        person=by.person,
        place=by.place,
        created_at=now,
        objective=_checked(what),
        timing=timing.timing,
        ends_at=timing.ends_at,
        zone_name=zone_name,
        blueprint_id="",
        monthly_cap=0,
        made_by=by,
    )
    reminder = _activate(context, by, reminder)
    with chats.speaking_in(context.connection, context, reminder.address):
        confirmation = cards.confirmed(reminder, timing.notes)
    outbox.put_once(context.connection, reminder.address, confirmation, cards.confirmation_slot(reminder.id))


def reword(context: Context, by: Requester, reminder_id: str, text: str) -> Schedule:
    reminder = changes.changeable(context, by, reminder_id).changed(objective=_checked(context.mask(text)))
    return changes.recorded(context, by, schedules.save(context.connection, reminder), "changed", phrase("other words"))


def undo(context: Context, by: Requester, reminder_id: str) -> None:
    if views.find(context, by, reminder_id).state == "done":
        raise Conflict(phrase("That reminder has already gone off."), code="wrong_schedule_state")
    removed = changes.delete(context, by, reminder_id)
    with chats.speaking_in(context.connection, context, removed.address):
        outbox.revise(context.connection, cards.confirmation_slot(removed.id), cards.undone(removed))


def snooze(context: Context, by: Requester, reminder_id: str, occasion: str, length: str) -> None:
    """Sets a one-off copy of a reminder that has gone off. Each `occasion` of it can be snoozed once."""
    connection, original = context.connection, schedules.find(context.connection, reminder_id)
    slot = cards.occasion_slot(reminder_id, occasion)
    if not (original and length in cards.SNOOZES and outbox.in_slot(connection, slot)):
        raise Refusal(phrase("This has expired. Set a new reminder."), code="expired")
    if by.person != original.person:
        raise Forbidden(phrase("Only the person who set this reminder can snooze it."))
    if schedules.find(connection, copy_id := id_for(f"snooze {slot}")):
        raise Conflict(phrase("This has already been snoozed."), code="already_decided")
    at = context.now + int(length) * 60 if length.isdecimal() else _tomorrow(original, context.now)
    fresh = {"id": copy_id, "created_at": context.now, "ends_at": None, "asked_at": None, "fired_at": None}
    copy = _activate(context, by, original.changed(timing=Once(at=at), **fresh))
    with chats.speaking_in(connection, context, copy.address):
        outbox.revise(connection, slot, cards.snoozed(copy))


def _tomorrow(reminder: Schedule, now: float) -> float:
    """The same time on the clock, which is not always 24 hours later."""
    wall = datetime.fromtimestamp(now, reminder.zone).replace(tzinfo=None, second=0, microsecond=0)
    return instant(wall + timedelta(1), reminder.zone)


def _checked(text: str) -> str:
    if not (text := text.strip()):
        raise Refusal(
            phrase("Say what to remind you of, as in: {example}.", example="in 20 minutes take the bread out"),
            code="no_objective",
        )
    if len(text) > LONGEST:
        problem = phrase(
            "That is {count} characters, and a reminder takes at most {limit}.", count=len(text), limit=LONGEST
        )
        raise Refusal(problem, code="text_too_long", length=len(text), limit=LONGEST)
    return text


def _activate(context: Context, by: Requester, reminder: Schedule) -> Schedule:
    proposals.require_room(context, reminder)
    reminder = reminder.changed(state="active", next_at=next(reminder.slots(reminder.created_at)))
    schedules.add(context.connection, reminder)
    audit.record(context.connection, by, "set a reminder", reminder.id)
    return reminder
