"""`/users`, the Admit and Refuse buttons, and each person's home page."""

from sqlalchemy import Connection

from bot.actions import people
from bot.cards import run as cards
from bot.cards.text import lines, paragraphs, quoted
from bot.chat.commands.spending import report
from bot.chat.request import Effect, Request
from bot.records.people import Person
from channels.markdown.escaping import code_span
from channels.messages import Home
from engine.budget.usage import first_day
from engine.money import dollars
from engine.run import listing
from purser_common.language import gettext, phrase, translated

MOST_LISTED = 40
_ROLES = {
    # Translators: this and the next five are a person's standing with Purser, in a list of people.
    "admin": phrase("admin"),
    "member": phrase("member"),
    "pending": phrase("pending"),
    "removed": phrase("removed"),
    "by chat or workspace": phrase("by chat or workspace"),
    "not seen": phrase("not seen"),
}


async def users(request: Request) -> Effect:
    request.requester.require_admin()

    def effect(connection: Connection) -> str:
        verb, *arguments = request.text.split() or ["list"]
        match verb.lower(), arguments:
            case "admit" | "add", [who]:
                return quoted(request.do(connection, people.admit, who))
            case "remove", [who]:
                return quoted(request.do(connection, people.remove, who))
            case "cap", [who, _, *_]:
                return quoted(request.do(connection, people.set_daily_cap, who, " ".join(arguments[1:])))
            case "admit" | "add" | "remove", [_, second, *_] if "admin" not in second.lower():
                return gettext("Nothing was changed. Name one person at a time.")
        ways = ", ".join(request.command(f"users {way}") for way in ("admit CODE", "remove PERSON", "cap PERSON USD"))
        if arguments or verb.lower() != "list":
            return gettext(
                "Nothing was changed. Use {ways}. Make an admin in {console}. To export or erase someone's data, "
                "use `purser users` on Purser's machine.",
                ways=ways,
                console=request.command("console"),
            )
        if not request.requester.private:
            return gettext("Use {ways}. The list shows only in a private chat.", ways=ways)
        everyone = request.do(connection, people.listed)
        known = [_line(found, role) for found, role in everyone[:MOST_LISTED]]
        more = gettext("… and {count} more. `purser users` lists them all.", count=len(everyone) - len(known))
        return paragraphs(lines(*known), more if everyone[MOST_LISTED:] else None, gettext("Use {ways}.", ways=ways))

    return effect


def _line(person: Person, role: str) -> str:
    parts = [f"- {code_span(person.person)} {quoted(person.name, 40)}", translated(_ROLES.get(role, role))]
    if person.pairing_code:
        # Translators: the code with which an admin admits this person.
        parts.append(gettext("code {code}", code=f"`{person.pairing_code}`"))
    if person.daily_cap is not None:
        parts.append(gettext("{cap} a day", cap=dollars(person.daily_cap)))
    return " · ".join(parts)


async def admit_pressed(request: Request, code: str) -> Effect:
    return lambda connection: request.do(connection, people.decide_pairing, code, admitted=True)


async def refuse_pressed(request: Request, code: str) -> Effect:
    return lambda connection: request.do(connection, people.decide_pairing, code, admitted=False)


async def home(request: Request) -> Effect:
    services, viewer = request.services, request.requester.model_copy(update={"private": True})

    def page(connection: Connection) -> str:
        runs = listing.search(connection, limit=10, person=viewer.person)
        month = first_day("month", services.periods.today(services.clock()))
        return paragraphs(
            "**" + gettext("Your runs") + "**",
            lines(*map(cards.one_line, runs))
            or gettext("None yet. Start one with {command}.", command=request.command("run")),
            report(connection, services, viewer, month),
        )

    await request.gateway.cue(request.incoming, Home(markdown=await services.store.read(page)))
    return lambda _: None
