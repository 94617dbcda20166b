"""Walks every route of the console and the API as a stranger, as another member and as an admin."""

import re

import pytest

from bot.web.api import app as api
from bot.web.console import app as console
from tests.bot.web.console.support import ADA, BEN, OLGA, furnish, services_to_sign_in_to
from tests.fakes.provider import API_KEY

pytestmark = pytest.mark.on_both_databases

OPEN = {"GET /enter", "POST /enter"}
CALLBACK = "GET /account/connect/{server}/{issuer}"  # it refuses everyone who has begun no sign-in
# What Ben gets where the route is about something of Ada's, or an admin's. Anywhere else he is let through.
FORBIDDEN = {
    *("POST /blueprints", "POST /blueprints/{name}", "PUT /blueprints/{name}", "PATCH /blueprints/{name}"),
    *(f"POST /blueprints/{{name}}/{verb}" for verb in ("rename", "archive", "revisions")),
    *("POST /skills", "POST /learn", "POST /skills/check"),
    *(f"POST /skills/{{skill}}/{{number}}{verb}" for verb in ("", "/check", "/edit", "/decision")),
    *("GET /people", "POST /people", "GET /health", "POST /health", "GET /audit"),
    "POST /account/disconnect",
    *("GET /spending/write-off", "POST /spending/write-off", "POST /usage/write-offs"),
    *("GET /budgets/new", "POST /budgets", "GET /budgets/{budget}/edit"),
    *(f"POST /budgets/{{budget}}/{verb}" for verb in ("edit", "remove")),
}
HIDDEN = re.compile(r"{run}|{schedule}|{token}|{skill}|{budget}|/library|/memory")
BODIES = {
    "/library/search": {"owner": ADA, "query": "private"},
    "questions": {"choice": "approve"},
    "steer": {"text": "Shorter"},
    "raise": {"limit_usd": 300},
}


def in_order(routes):
    """What ends a run or a session comes last, and a stream is read from a run that has ended."""
    return sorted(
        routes,
        key=lambda route: (
            "/leave" in route.path,
            route.method != "GET",
            "/questions" in route.path or "/remove" in route.path,
        ),
    )


def filled(route, made):
    live = route.method != "GET" and "feedback" not in route.path
    names = vars(made) | {
        "run": made.waiting if live else made.run,
        "name": "data",
        "skill": "compare-costs",
        "number": 1,
        "server": "tracker",
        "issuer": "0",
    }
    return route.path.replace("{name:.+}", "report.html").format(**names)


async def on_console(who, route, made):
    path, about = filled(route, made), {"owner": ADA, "server": "tracker"}
    return await (who.get(path, **about) if route.method == "GET" else who.post(path, **about, revision="1"))


async def on_api(who, route, made):
    body = next((body for word, body in BODIES.items() if word in route.path), {})
    query = {"owner": ADA} if route.path == "/library" else {}
    return await who.api(
        route.method, filled(route, made), None if route.method == "GET" else body | query, params=query
    )


@pytest.mark.parametrize(
    ("routes", "ask"), [(console.ROUTES, on_console), (api.OPERATIONS, on_api)], ids=["console", "api"]
)
async def test_each_route_checks_who_is_asking(purser, ada, visitor, routes, ask):
    await purser.start(mcp=services_to_sign_in_to(purser))
    made = await furnish(purser, ada)
    stranger, ben, olga = await visitor(), await visitor(BEN), await visitor(OLGA)

    for route in in_order(routes):
        name = f"{route.method} {route.path}"
        answers = [await ask(who, route, made) for who in (stranger, ben, olga)]
        to_stranger, to_ben, to_olga = (answer.status for answer in answers)

        assert to_stranger == 401, name
        if name in FORBIDDEN:
            assert to_ben == 403, name
        elif HIDDEN.search(name):
            assert to_ben == 404, name
        elif name not in OPEN:
            assert to_ben in (200, 303, 400), name
        if name == CALLBACK:
            assert to_olga == 400
        elif route.method == "GET":
            assert to_olga in (200, 303), name
        elif name not in OPEN:  # an empty form may be refused, but never its sender
            assert to_olga in (200, 303, 400, 409), name
        assert not any("Ada's private" in answer.text for answer in answers[:2]), name
        for answer in answers:
            assert API_KEY not in answer.text, name
            assert purser.telegram.token not in answer.text, name
            assert "default-src 'none'" in answer.headers["Content-Security-Policy"], name


async def test_every_form_needs_its_token_and_its_origin(purser, visitor):
    await purser.start()
    olga = await visitor(OLGA)
    for route in (route for route in console.ROUTES if route.method == "POST"):
        path = "/console" + re.sub(r"{[^}]*}", "1", route.path)
        foreign = await olga.send("POST", path, {"Origin": "https://other.example"}, data={"csrf": olga.csrf})
        assert (foreign.status, "another site" in foreign.text) == (403, True), path
        if route.who != "anyone":
            for wrong in ({}, {"csrf": "é"}, {"csrf": "0" * 64}):
                assert (await olga.send("POST", path, data=wrong)).status == 403, path


async def test_a_session_is_no_token_and_a_token_is_no_session(purser, visitor):
    await purser.start()
    olga, other = await visitor(OLGA), await visitor()
    other.token, olga.token = olga.token, None

    assert (await olga.api("GET", "/runs")).status == 401
    assert (await other.get("/runs")).status == 401
    assert (await other.send("GET", "/console/runs", {"Cookie": f"purser_session={other.token}"})).status == 401
