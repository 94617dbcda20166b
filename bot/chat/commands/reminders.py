"""The `remind` command, and a reminder's buttons."""

from sqlalchemy import Connection

from bot.actions.schedules import reminders, views
from bot.cards import schedules as cards
from bot.chat.request import DEAD_BUTTON, Effect, Request
from channels.messages import Outgoing
from engine.run.lifecycle import require_short
from engine.values import Refusal, id_for
from purser_common.language import gettext, phrase


async def remind(request: Request) -> Effect:
    require_short(request.services, request.text)
    if request.incoming.files:
        raise Refusal(phrase("A reminder can't keep files. Send it without them."))
    if request.text.lower() in ("", "list"):
        return lambda connection: _listed(request, connection)
    return lambda connection: request.do(connection, reminders.set_from_text, id_for(request.key), request.text)


async def pressed(request: Request, argument: str) -> Effect:
    match argument.split(":"):
        case ["undo", reminder_id]:
            return lambda connection: request.do(connection, reminders.undo, reminder_id)
        case ["snooze", reminder_id, occasion, length]:
            return lambda connection: request.do(connection, reminders.snooze, reminder_id, occasion, length)
    raise Refusal(DEAD_BUTTON)


def _listed(request: Request, connection: Connection) -> Outgoing:
    found = request.do(connection, views.statuses, request.services.periods.zone)
    how = gettext("Set a reminder as in {command}.", command=request.command("remind in 20 minutes take the bread out"))
    return cards.statuses([status for status in found if status.schedule.kind == "reminder"], how)
