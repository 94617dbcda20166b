"""Who may use Purser."""

from aiohttp import web

from bot.actions import people
from bot.web.console.visit import Route, Visit
from engine.budget.usage import spending
from engine.money import micro
from engine.values import Refusal


async def show(visit: Visit) -> web.Response:
    config, month = visit.gateway.config, visit.services.periods.today(visit.services.clock()).replace(day=1)
    spent = await visit.read(lambda connection: spending(connection, "person", since=month.isoformat()))
    return await visit.page(
        "people.html",
        people=await visit.ask(people.listed),
        spent={row.key: row for row in spent},
        fixed={f"{name}:{admin}" for name in config.channel_settings for admin in config.allow_list(name).admins},
        usual_cap=None if (usual := config.limits.user_daily_usd) is None else micro(usual),
    )


async def change(visit: Visit) -> web.Response:
    who = visit["who"]
    match visit["do"]:
        case "admit":
            outcome = await visit.do(people.admit, who)
        case "promote":
            outcome = await visit.do(people.admit, who, "admin")
        case "demote":
            outcome = await visit.do(people.admit, who, "member")
        case "remove":
            outcome = await visit.do(people.remove, who)
        case "cap":
            outcome = await visit.do(people.set_daily_cap, who, visit["cap"].strip() or "default")
        case _:
            raise Refusal("Choose what to do: admit, promote, demote, remove or cap.")
    return visit.go("/people", outcome)


ROUTES = (Route("GET", "/people", show, "admin"), Route("POST", "/people", change, "admin"))
