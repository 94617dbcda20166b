"""What a chat is shown about reminders."""

from collections.abc import Sequence

from bot.cards.schedules import local_time, slot_prefix, timing_of
from bot.cards.text import escaped, lines, quoted
from bot.records.schedules import Schedule
from bot.schedule_parser.timing import Once
from channels.markdown import escape
from channels.messages import Button, Outgoing
from purser_common.language import gettext, pgettext

SNOOZES = ("10", "60", "day")  # a number is minutes
LATE_SECONDS = 120


def confirmation_slot(reminder_id: str) -> str:
    return f"{slot_prefix(reminder_id)}set"


def occasion_slot(reminder_id: str, occasion: str) -> str:
    return f"{slot_prefix(reminder_id)}due:{occasion}:"


def confirmed(reminder: Schedule, notes: Sequence[str]) -> Outgoing:
    assert reminder.next_at
    first = escaped(local_time(reminder, reminder.next_at))
    when = f"{first}."
    if not isinstance(reminder.timing, Once):
        when = f"{escaped(timing_of(reminder))} " + gettext("Next: {when}.", when=first)
    heading = gettext("I'll remind you:")
    return Outgoing(
        markdown=lines(f"⏰ **{heading}** {escape(reminder.objective)}", when, *map(escaped, notes)),
        buttons=(Button(label=pgettext("button", "Undo"), payload=f"reminder:undo:{reminder.id}"),),
    )


def undone(reminder: Schedule) -> Outgoing:
    return Outgoing(markdown=gettext("No reminder: {text}", text=quoted(reminder.objective, 300)))


def due(reminder: Schedule, occasion: str, now: float) -> Outgoing:
    late = None
    if reminder.next_at and now - reminder.next_at > LATE_SECONDS:
        late = gettext("This was due on {when}.", when=escaped(local_time(reminder, reminder.next_at)))
    labels = pgettext("button", "Snooze 10 min"), pgettext("button", "1 hour"), pgettext("button", "Tomorrow")
    return Outgoing(
        markdown=lines(_text(reminder), late),
        buttons=tuple(
            Button(label=label, payload=f"reminder:snooze:{reminder.id}:{occasion}:{length}")
            for length, label in zip(SNOOZES, labels, strict=True)
        ),
    )


def snoozed(copy: Schedule) -> Outgoing:
    assert copy.next_at
    until = gettext("Snoozed until {when}.", when=escaped(local_time(copy, copy.next_at)))
    return Outgoing(markdown=lines(_text(copy), until))


def _text(reminder: Schedule) -> str:
    by = reminder.made_by
    heading = gettext("Reminder:") if by.private else gettext("Reminder for {who}:", who=quoted(by.label, 60))
    return f"⏰ **{heading}** {escape(reminder.objective)}"
