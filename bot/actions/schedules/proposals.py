"""A schedule begins as a stored proposal, which does nothing until a person saves it."""

from dataclasses import dataclass

from bot.actions.context import Context, EngineContext
from bot.actions.schedules import time_zones
from bot.actions.schedules.watching import Page
from bot.cards import schedules as cards
from bot.errors import Forbidden
from bot.records import audit, chats, outbox, people, schedule_caps, schedules, watched_pages
from bot.records.schedules import Schedule
from bot.schedule_parser import parse, zones
from bot.schedule_parser.resolve import ParsedTiming
from engine.blueprints import library
from engine.links import links
from engine.requester import Requester
from engine.run.lifecycle import require_short
from engine.schema.limit import Spender
from engine.store.locks import lock
from engine.values import Refusal
from purser_common.language import joined, phrase, plural_phrase

MOST_FOR_ONE_PERSON = 20
MOST_REMINDERS = 100


@dataclass(frozen=True)
class NewSchedule:
    id: str  # proposing the same id again changes nothing
    objective: str
    when: ParsedTiming
    zone_name: str
    blueprint_id: str | None
    parsed_at: float
    page: Page | None = None  # for a watch
    replaces: Schedule | None = None


def propose_from_text(
    context: EngineContext,
    by: Requester,
    schedule_id: str,
    text: str,
    blueprint_id: str | None,
    when: str | None = None,
    page: Page | None = None,
) -> None:
    """Parses a proposal in the person's time zone. `text` begins with the timing, unless `when` gives that."""
    if schedules.find(context.connection, schedule_id):
        return  # a repeat after a crash, by when the timing may lie in the past
    now, zone_name, text = context.now, time_zones.name_for(context, by.person), context.mask(text)
    zone = zones.named(zone_name)
    timing, objective = parse.split(text, now, zone) if when is None else (parse.read(when, now, zone), text)
    propose(context, by, NewSchedule(schedule_id, objective, timing, zone_name, blueprint_id, now, page))


def propose_rewording(context: EngineContext, by: Requester, proposal_id: str, old: Schedule, objective: str) -> None:
    """Proposes another objective for a saved schedule. What a schedule spends money on is for a person to agree to."""
    timing = ParsedTiming(old.timing, ends_at=old.ends_at)
    new = NewSchedule(proposal_id, objective, timing, old.zone_name, old.blueprint_id, context.now, replaces=old)
    propose(context, by, new)


def propose(context: EngineContext, by: Requester, new: NewSchedule) -> None:
    """Stores a proposal, and shows it in the requester's chat with Save and Discard."""
    connection, services, objective = context.connection, context.services, context.mask(new.objective.strip())
    if schedules.find(connection, new.id):
        return
    require_chat(by)
    if link := new.page.link if new.page else new.replaces.link if new.replaces else "":
        objective = _about_page(link, objective)
    if not objective:
        raise Refusal(
            phrase(
                "After the time, say what you want done, as in: {example}.",
                example="every weekday at 9 sum up the news on batteries",
            ),
            code="no_objective",
        )
    require_short(services, objective)
    blueprint = library.usable(library.current(connection, new.blueprint_id))
    if link and not blueprint.blueprint.fetch_links:
        raise Refusal(
            phrase("The blueprint {blueprint} fetches no links, so it can't watch a page.", blueprint=blueprint.name),
            code="no_links",
        )
    schedule = Schedule(
        id=new.id,
        kind="watch" if link else "run",
        link=link,
        replaces=new.replaces.id if new.replaces else None,
        ends_at=new.when.ends_at,
        person=by.person,
        place=by.place,
        created_at=new.parsed_at,
        objective=objective,
        timing=new.when.timing,
        zone_name=new.zone_name,
        blueprint_id=blueprint.id,
        monthly_cap=0,
        made_by=by,
    )
    if new.replaces:
        cap = new.replaces.monthly_cap
    else:
        require_room(context, schedule)
        cap = schedule_caps.usual(schedule, blueprint.blueprint.budget.cap, services.periods, new.parsed_at)
    schedule = schedule.changed(monthly_cap=cap)
    schedules.add(connection, schedule)
    if new.page:
        watched_pages.store(connection, schedule, new.page.text)
    limits = services.periods.limits_of(
        connection, Spender(by.person, place=by.place, blueprint=blueprint.name), new.parsed_at
    )
    with chats.speaking_in(connection, context, schedule.address):
        card = cards.proposal(schedule, blueprint, new.when.notes, limits, new.parsed_at)
    outbox.put_once(connection, schedule.address, card, cards.proposal_slot(schedule.id))


def save(context: EngineContext, by: Requester, schedule_id: str) -> Schedule:
    connection, now, proposal = context.connection, context.now, _undecided(context, by, schedule_id)
    if now - proposal.created_at > context.services.question_seconds:
        raise Refusal(phrase("This has expired. Ask for it again."), code="expired")
    if proposal.replaces:
        saved = schedules.get(connection, proposal.replaces).changed(objective=proposal.objective)
        schedules.mark_deleted(connection, proposal)
        audit.record(connection, by, "changed a schedule", saved.id, "another objective")
    else:
        if (next_at := next(proposal.slots(now), None)) is None:
            raise Refusal(phrase("That time has passed. Ask again with a new one."), code="expired")
        require_room(context, proposal)
        library.usable(library.current(connection, proposal.blueprint_id))
        saved = proposal.changed(state="active", next_at=next_at)
        audit.record(connection, by, "saved a schedule", saved.id)
    with chats.speaking_in(connection, context, proposal.address):
        outbox.revise(connection, cards.proposal_slot(proposal.id), cards.saved(saved, now))
    return schedules.save(connection, saved)


def discard(context: Context, by: Requester, schedule_id: str) -> Schedule:
    discarded = schedules.mark_deleted(context.connection, _undecided(context, by, schedule_id))
    with chats.speaking_in(context.connection, context, discarded.address):
        outbox.revise(context.connection, cards.proposal_slot(discarded.id), cards.discarded(discarded))
    return discarded


def _undecided(context: Context, by: Requester, schedule_id: str) -> Schedule:
    if (proposal := schedules.find(context.connection, schedule_id)) is None:
        raise Refusal(phrase("This has expired."), code="expired")
    if not by.admin and by.person != proposal.person:
        raise Forbidden(phrase("Only the person who asked for this schedule, or an admin, can decide."))
    if proposal.state != "proposed":
        raise Refusal(phrase("This has already been settled."), code="already_decided")
    return proposal


def _about_page(link: str, objective: str) -> str:
    """A watch's objective names its page, and says what to look for."""
    if (named := links(objective)) and link not in named:
        raise Refusal(phrase("A watch keeps its page. For another page, make a new watch."), code="other_page")
    objective = objective if named else f"{link} {objective}".strip()
    return f"{link} tell me what has changed" if objective == link else objective


def require_chat(by: Requester) -> None:
    if people.private_chat(by.person).channel == "terminal" or not by.reply_to:
        raise Refusal(
            phrase("A schedule reports to the chat where it was made, so make it in a chat."), code="needs_chat"
        )


def require_room(context: Context, new: Schedule) -> None:
    is_reminder = new.kind == "reminder"
    most = MOST_REMINDERS if is_reminder else MOST_FOR_ONE_PERSON
    # The person's own lock would not do, since an admin may save or restore one of theirs.
    lock(context.connection, f"schedules of {new.person}")
    theirs = schedules.search(context.connection, person=new.person)
    if sum((one.kind == "reminder") == is_reminder for one in theirs) >= most:
        if is_reminder:
            problem = plural_phrase(
                "One person can have {count} reminder.", "One person can have {count} reminders.", most
            )
        else:
            problem = plural_phrase(
                "One person can have {count} schedule.", "One person can have {count} schedules.", most
            )
        raise Refusal(joined([problem, phrase("Delete one first.")]), code="too_many_schedules", limit=most)
