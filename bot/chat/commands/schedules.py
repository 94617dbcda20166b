"""Making, listing and changing schedules, and each person's time zone."""

import asyncio
from datetime import datetime
from functools import partial

from sqlalchemy import Connection

from bot.actions.schedules import changes, proposals, time_zones, views, watching
from bot.cards import schedules as cards
from bot.cards.text import lines, paragraphs
from bot.chat.request import DEAD_BUTTON, Effect, Request
from bot.errors import Missing
from bot.records import chats
from bot.schedule_parser import zones
from bot.schedule_parser.resolve import EXAMPLES
from channels.markdown import escape
from channels.messages import Outgoing
from engine.links import links
from engine.run.lifecycle import require_short
from engine.values import Refusal, id_for
from purser_common.language import gettext, joined, phrase, translated

_CHANGES = {"pause": changes.pause, "resume": changes.resume, "delete": changes.delete, "run": changes.fire_now}
_KEEP_THEIR_ZONE = phrase("The schedules that you have keep the zone that they were saved with.")
_DECISIONS = {"save": proposals.save, "discard": proposals.discard}


async def schedule(request: Request) -> Effect:
    verb, *arguments = request.text.lower().split() or ["list"]
    match verb, arguments:
        case (("list" | "all"), []):
            return partial(_list, request, everyones=verb == "all")
        case "show", [schedule_id]:
            return partial(_on_one, request, verb, schedule_id)
        case "cap", [schedule_id, *amount] if amount:
            return partial(_on_one, request, verb, schedule_id, usd=" ".join(amount))
        case _, [schedule_id] if verb in _CHANGES:
            return partial(_on_one, request, verb, schedule_id)
        case _, [] if verb in (*_CHANGES, "show", "cap"):
            return lambda _: paragraphs(
                gettext("Which one? {command} lists them.", command=request.command("schedules")),
                _how_to_change(request),
            )
        case _ if verb in (*_CHANGES, "show", "cap", "help", "stop", "cancel", "remove", "edit"):
            return lambda _: paragraphs(_how_to_make(request), _how_to_change(request))
    if request.incoming.files:
        raise Refusal(phrase("A schedule can't keep files. Put what its runs need, or a link to it, in the objective."))
    require_short(request.services, request.text)
    return partial(_propose, request)


async def watch(request: Request) -> Effect:
    require_short(request.services, request.text)
    if not (found := links(request.text)) or request.text.startswith(found[0]):
        example = request.command("watch every day at 9: https://example.org/offer tell me when the price drops")
        return lambda _: gettext("Say when, which page and what matters, as in {example}.", example=example)
    if len(found) > 1:
        return lambda _: gettext("A watch looks at one page. Make one for each link.")
    page = await watching.first_look(request.services, request.requester.person, found[0])
    return partial(_propose, request, page=page)


async def pressed(request: Request, argument: str) -> Effect:
    verb, _, schedule_id = argument.partition(":")
    if verb in (*_CHANGES, "restore"):
        return partial(_on_one, request, verb, schedule_id)
    if verb not in _DECISIONS:
        raise Refusal(DEAD_BUTTON)

    def effect(connection: Connection) -> None:
        request.do(connection, _DECISIONS[verb], schedule_id)

    return effect


async def timezone(request: Request) -> Effect:
    chosen = None if request.text.lower() in ("", "default") else await asyncio.to_thread(zones.read, request.text)

    def effect(connection: Connection) -> str:
        own = (
            request.do(connection, time_zones.change, chosen)
            if request.text
            else request.do(connection, time_zones.show)
        )
        now = datetime.fromtimestamp(request.services.clock(), zones.named(own.name))
        is_offset = zones.ignores_summer_time(own.name)
        return lines(
            gettext("Your time zone is {zone}, where it is {time}.", zone=escape(own.name), time=f"{now:%H:%M}"),
            gettext("That is a fixed offset. To follow summer time, name a city.") if is_offset else None,
            translated(_KEEP_THEIR_ZONE) if own.has_schedules_elsewhere else None,
            None
            if request.text
            else gettext("Change it as in {command}.", command=request.command("timezone Europe/Berlin")),
        )

    return effect


def _propose(request: Request, connection: Connection, page: watching.Page | None = None) -> None:
    blueprint_id = chats.blueprint_id(connection, request.address)
    request.do(connection, proposals.propose_from_text, id_for(request.key), request.text, blueprint_id, page=page)


def _list(request: Request, connection: Connection, *, everyones: bool) -> Outgoing | str:
    if found := request.do(connection, views.statuses, request.services.periods.zone, everyones=everyones):
        return cards.statuses(found, _how_to_change(request))
    return paragraphs(gettext("Nothing is scheduled."), _how_to_make(request))


def _on_one(request: Request, verb: str, schedule_id: str, connection: Connection, *, usd: str = "") -> Outgoing | None:
    """Does what `verb` asks to one schedule, and shows the result."""
    try:
        if verb == "delete":
            return cards.deleted(request.do(connection, changes.delete, schedule_id))
        if verb == "run":
            fired = request.do(connection, changes.fire_now, schedule_id)
            return (
                None if fired.kind == "reminder" and fired.place == request.requester.place else cards.firing_now(fired)
            )
        if verb == "restore":
            request.do(connection, changes.restore, schedule_id)
        elif verb == "cap":
            request.do(connection, changes.set_cap, schedule_id, usd)
        elif verb != "show":
            request.do(connection, _CHANGES[verb], schedule_id)
        return cards.statuses([request.do(connection, views.status, schedule_id, request.services.periods.zone)])
    except Missing as missing:
        advice = phrase("{command} lists them.", command=f"{request.channel.command_prefix}schedules")
        raise Missing(joined([str(missing), advice]), code=missing.code) from None


def _how_to_make(request: Request) -> str:
    return lines(
        gettext(
            "Say when and what, as in {command}.",
            command=request.command("schedule every weekday at 9 sum up the news on batteries"),
        ),
        # Translators: the examples stay English, since the command reads only that.
        gettext("Times that work: {examples}.", examples=", ".join(f"`{example}`" for example in EXAMPLES)),
    )


def _how_to_change(request: Request) -> str:
    ways = (*(f"{verb} ID" for verb in _CHANGES), "cap ID USD")
    return gettext(
        "Change one with {commands}.", commands=", ".join(request.command(f"schedule {way}") for way in ways)
    )
