"""Fires a schedule. One transaction counts its last run, and then pauses it, skips its slot or does its work."""

from bot.actions.context import EngineContext
from bot.actions.runs import start_in_chat
from bot.actions.schedules.watching import Look
from bot.cards import reminders as reminder_cards
from bot.cards import schedules as cards
from bot.cards.text import moment
from bot.records import chats, outbox, people, schedule_caps, schedules, watched_pages
from bot.records.schedules import Schedule
from bot.schedule_parser.timing import Once
from engine.blueprints import library
from engine.budget import ledger
from engine.money import cost_in_words, dollars
from engine.run import listing
from engine.run.lifecycle import Order
from engine.run.listing import Run
from engine.run.state import RunState
from engine.values import Refusal, id_for, shortened
from purser_common.language import phrase, plural_phrase

PAUSE_AFTER_FAILURES = 3
ONE_OFF_RETRY_SECONDS = 60


def run_id_of(schedule: Schedule) -> str:
    """Returns the id of the run that the next slot starts."""
    return id_for(f"schedule {schedule.id} {schedule.asked_at or schedule.next_at}")


def fire(context: EngineContext, schedule_id: str, vouched_for: bool | None, look: Look | None = None) -> None:
    """Does what is due for a schedule. It acts for the owner, whose role it checks anew.

    `vouched_for` says whether the owner's channel admits them, and is None if the channel was not asked.
    A watch that is due needs a `look` at its page, and stays due without one.
    """
    schedule = schedules.find(context.connection, schedule_id)
    if schedule and (schedule.state == "active" or schedule.asked_at):
        with chats.speaking_in(context.connection, context, schedule.address):
            _Firing(context, schedule, look if look and look.run_id == run_id_of(schedule) else None).run(vouched_for)


class _Firing:
    def __init__(self, context: EngineContext, schedule: Schedule, look: Look | None) -> None:
        self._context, self._connection, self._now = context, context.connection, context.now
        self._schedule, self._look = schedule, look
        self._last = listing.get(context.connection, schedule.last_run_id) if schedule.last_run_id else None

    def run(self, vouched_for: bool | None) -> None:
        connection, address = self._connection, self._schedule.address
        if self._last and self._last.ended_at and not self._schedule.last_run_counted:
            self._count_result(self._last)
        schedule = self._schedule
        role = people.role(connection, self._context.config, schedule.person, address.chat)
        blueprint = library.current(connection, schedule.blueprint_id)
        if role == "removed" or (role is None and vouched_for is False):
            self._pause(phrase("{who}, who made it, is no longer allowed to use Purser.", who=schedule.made_by.label))
        elif blueprint.archived and schedule.kind != "reminder":
            self._pause(phrase("Its blueprint, {blueprint}, is archived.", blueprint=blueprint.name))
        elif self._last and schedule.failures >= PAUSE_AFTER_FAILURES and schedule.state == "active":
            ended = RunState.load(connection, self._last.id).end
            reason = shortened(ended.reason if ended else "", 400)
            self._pause(
                plural_phrase(
                    "{count} run in a row gave no answer. The last one: {reason}",
                    "{count} runs in a row gave no answer. The last one: {reason}",
                    schedule.failures,
                    reason=reason,
                )
            )
        elif schedule.is_due(self._now) and (role or vouched_for):
            self._take_slot(admin=role == "admin")

    def _count_result(self, run: Run) -> None:
        """Counts failures in a row. A stopped run is one too, since reaching a cap each time wastes money."""
        failures = 0 if run.state == "succeeded" else self._schedule.failures + 1
        self._save(failures=failures, last_run_counted=True)

    def _take_slot(self, *, admin: bool) -> None:
        if (channel := self._schedule.address.channel) not in self._context.channels:
            self._pause(phrase("The config has no [{channel}] section any more.", channel=channel))
        elif self._schedule.kind == "reminder":
            self._remind()
        elif self._look and not self._look.sources:
            self._note_no_change(self._look.problem)
        elif self._must_hold_back():
            self._skip()
        elif self._look or self._schedule.kind == "run":
            try:
                run_id = self._start(admin=admin)
            except Refusal as refusal:  # a missing model or key would stop the next slot too
                self._pause(phrase("Its run can't start: {why}", why=refusal))
            else:
                self._move_on(last_run_id=run_id, last_run_counted=False, link_problem="", run_limit=None)

    def _remind(self) -> None:
        reminder, occasion = self._schedule, run_id_of(self._schedule)
        message = reminder_cards.due(reminder, occasion, self._now)
        outbox.put_once(
            self._connection, reminder.address, message, reminder_cards.occasion_slot(reminder.id, occasion)
        )
        self._move_on()

    def _note_no_change(self, problem: str) -> None:
        """A page that can't be read is reported once, and again whenever someone asks for a look."""
        is_news = problem and (self._schedule.asked_at or not self._schedule.link_problem)
        self._move_on(link_problem=problem)
        if is_news:
            outbox.put(self._connection, self._schedule.address, cards.cannot_look(self._schedule))

    def _skip(self) -> None:
        if isinstance(self._schedule.timing, Once) and self._has_a_slot_due():
            self._save(asked_at=None, next_at=self._now + ONE_OFF_RETRY_SECONDS)  # it has no later slot
        else:
            self._move_on(fired_at=self._schedule.fired_at)

    def _move_on(self, **values: object) -> None:
        """Goes to the first slot after now, so that all missed slots merge into the one that was taken."""
        if self._has_a_slot_due():
            following = next(self._schedule.slots(self._now), None)
            values |= {"state": "active" if following else "done", "next_at": following}
            if not following and self._schedule.ends_at:
                outbox.put(self._connection, self._schedule.address, cards.reached_its_end(self._schedule))
        self._save(**{"asked_at": None, "fired_at": self._now} | values)

    def _has_a_slot_due(self) -> bool:
        """False if the schedule fires only because someone asked."""
        return self._schedule.next_at is not None and self._schedule.next_at <= self._now

    def _must_hold_back(self) -> bool:
        connection, services, last = self._connection, self._context.services, self._last
        if last and not last.ended_at:
            if last.state == "waiting":
                self._tell_once(
                    last.id,
                    phrase(
                        "Its last run, `{run}`, waits for an answer. Slots are skipped until that has ended.",
                        run=last.id,
                    ),
                )
            return True
        schedule = self._schedule
        limit, balance = schedule_caps.this_month(connection, services, schedule)
        assert limit.ends_at
        if schedule_caps.leaves_too_little(balance, last):
            command = f"{self._context.channels[schedule.address.channel].command_prefix}schedule cap {schedule.id} USD"
            spent = cost_in_words(balance.settled, ledger.assumed_in(connection, [limit])[0])
            self._tell_once(
                f"{limit.ends_at}:{balance.ceiling}",
                phrase(
                    "It has spent {spent} of its monthly cap of {ceiling}, which leaves too little. It goes on"
                    " after {when}, or after `{command}`.",
                    spent=spent,
                    ceiling=dollars(balance.ceiling),
                    when=moment(limit.ends_at, schedule.zone),
                    command=command,
                ),
            )
            return True
        most = services.settings.limits.max_runs_per_user
        if len(listing.search(connection, live=True, limit=most, person=schedule.person)) >= most:
            self._save(run_limit=most)
            self._tell_once(
                f"{limit.ends_at}:runs",
                phrase(
                    "Its owner is at the limit of {limit} unfinished runs. It goes on when one of them has ended.",
                    limit=most,
                ),
            )
            return True
        return False

    def _start(self, *, admin: bool) -> str:
        schedule, address, look = self._schedule, self._schedule.address, self._look
        requester = schedule.made_by.model_copy(
            update={"admin": admin, "place": schedule.place, "reply_to": address.model_dump_json()}
        )
        order = Order(
            schedule.objective,
            requester,
            run_id_of(schedule),
            blueprint_id=schedule.blueprint_id,
            sources=look.sources if look else (),
            allowance=schedule_caps.allowance(schedule),
            direct=look is not None,
        )
        start_in_chat(self._context, address, order)
        if look:
            watched_pages.store(self._connection, schedule, look.before, look.after)
        return order.id

    def _pause(self, because: str) -> None:
        stopped = {"state": "paused", "next_at": None, "asked_at": None, "paused_because": because}
        paused = schedules.save(self._connection, self._schedule.changed(**stopped))
        outbox.put(self._connection, paused.address, cards.paused_itself(paused))

    def _tell_once(self, occasion: str, why: str) -> None:
        schedule = self._schedule
        slot = f"{cards.slot_prefix(schedule.id)}held:{schedule.asked_at or occasion}"
        outbox.put_once(self._connection, schedule.address, cards.held_back(schedule, why), slot)

    def _save(self, **values: object) -> None:
        self._schedule = schedules.save(self._connection, self._schedule.changed(**values))
