"""Finds the schedules that a person may see."""

from datetime import tzinfo

from bot.actions.context import Context
from bot.errors import Missing
from bot.records import schedule_status, schedules
from bot.records.schedule_status import Status
from bot.records.schedules import Schedule
from engine.requester import Requester
from engine.values import NeedsAdmin
from purser_common.language import phrase


def find(context: Context, by: Requester, schedule_id: str) -> Schedule:
    """Returns a saved schedule. It is visible in its own chat, and in private to its owner and to admins."""
    found = schedules.find(context.connection, schedule_id)
    if not (found and found.state not in ("proposed", "deleted") and _may_see(by, found)):
        raise Missing(
            phrase("There is no schedule {schedule}.", schedule=schedule_id[:40]),
            code="no_such_schedule",
            id=schedule_id[:40],
        )
    return found


def status(context: Context, by: Requester, schedule_id: str, zone: tzinfo) -> Status:
    """Returns one schedule's status.

    `zone` is the installation's time zone. It is passed in, because a command may lack the secrets to load the config.
    """
    return schedule_status.of(context.connection, [find(context, by, schedule_id)], zone, context.now)[0]


def statuses(context: Context, by: Requester, zone: tzinfo, *, everyones: bool = False) -> list[Status]:
    """Lists a person's own schedules, or in a group that group's."""
    if everyones and not (by.admin and by.private):
        raise NeedsAdmin(phrase("Everyone's schedules show only to an admin, in a private chat."))
    whose = {} if everyones else {"person": by.person} if by.private else {"place": by.place}
    return schedule_status.of(context.connection, schedules.search(context.connection, **whose), zone, context.now)


def _may_see(by: Requester, schedule: Schedule) -> bool:
    return schedule.place == by.place or (by.private and (by.admin or by.person == schedule.person))
