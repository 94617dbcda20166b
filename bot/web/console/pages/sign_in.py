"""Signing in and out."""

import re

from aiohttp import web

from bot.actions import credentials
from bot.config.addresses import PREFIX
from bot.web.console.visit import SESSION_COOKIE, Route, Visit

# A sign-in link arrives through a chat, so only a cookie can carry the page that was asked for across to it.
DESTINATION_COOKIE = "purser_destination"
DESTINATION_SECONDS = 3600
_CONSOLE_PATH = re.compile(r"(/[\w-][\w.~%:@+-]*)+(\?[!-~]*)?", re.ASCII)  # no part of it can be empty or ".."
LONGEST_DESTINATION = 2000


async def ask_for_link(visit: Visit) -> web.Response:
    """Tells someone who is signed out how to get a link, and remembers the page that they wanted."""
    response = await visit.page("sign_in.html", status=401, guest=None, stale=False)
    request = visit.request
    is_page = request.method == "GET" and request.headers.get("Sec-Fetch-Mode", "navigate") == "navigate"
    if is_page and "text/event-stream" not in request.headers.get("Accept", ""):
        wanted = request.rel_url.raw_path_qs.removeprefix(PREFIX)
        visit.set_cookie(response, DESTINATION_COOKIE, wanted if _is_console_path(wanted) else "", DESTINATION_SECONDS)
    return response


async def show_link(visit: Visit) -> web.Response:
    """Shows the Sign in button. Opening a link doesn't use it up, because chats open links to preview them."""
    guest = await visit.identify("link", visit["code"])
    if guest is None and visit.holder:
        return _go_to_destination(visit)
    link = {"code": visit["code"], "then": visit["then"]}
    return await visit.page("sign_in.html", status=200 if guest else 401, guest=guest, stale=True, link=link)


async def sign_in(visit: Visit) -> web.Response:
    if (guest := await visit.identify("link", visit["code"])) is None:
        return await visit.page("sign_in.html", status=401, guest=None, stale=True)
    earlier = visit.holder.credential.id if visit.holder else None
    secret, seconds = await visit.gateway.do(
        credentials.sign_in, guest.requester, guest.credential, by_chat=guest.by_chat, ends=earlier
    )
    response = _go_to_destination(visit)
    visit.set_cookie(response, SESSION_COOKIE, secret, seconds)
    return response


async def sign_out(visit: Visit) -> web.Response:
    assert visit.holder
    await visit.do(credentials.sign_out, visit.holder.credential, everywhere=bool(visit["everywhere"]))
    response = visit.go("/")
    response.del_cookie(SESSION_COOKIE, path=PREFIX)
    return response


async def home(visit: Visit) -> web.Response:
    return visit.go("/runs")


def _go_to_destination(visit: Visit) -> web.Response:
    # The cookie is checked again, since any other service on this host name can set it.
    wanted = visit["then"] or visit.request.cookies.get(DESTINATION_COOKIE, "")
    response = visit.go(wanted if _is_console_path(wanted) else "/runs")
    if DESTINATION_COOKIE in visit.request.cookies:
        response.del_cookie(DESTINATION_COOKIE, path=PREFIX)
    return response


def _is_console_path(path: str) -> bool:
    return len(path) <= LONGEST_DESTINATION and _CONSOLE_PATH.fullmatch(path) is not None


ROUTES = (
    Route("GET", "", home, "member"),
    Route("GET", "/", home, "member"),
    Route("GET", "/enter", show_link, "anyone"),
    Route("POST", "/enter", sign_in, "anyone"),
    Route("POST", "/leave", sign_out, "member"),
)
