"""The round trip that connects an account at an MCP server, and disconnecting one. The Account page lists them."""

from urllib.parse import urlsplit

from aiohttp import web

from bot.actions import connected_accounts
from bot.config import addresses
from bot.web.console.visit import SCRIPTED, Route, Visit
from engine.tools.mcp.grants import SHARED
from engine.values import Refusal


async def show(visit: Visit) -> web.Response:
    return await _page(visit, "ask")


async def begin(visit: Visit) -> web.Response:
    config, own = visit.gateway.config, addresses.origin(visit.gateway.config.web)
    if visit.request.headers.get("Origin", own) != own:  # the browser would come back without its session's cookie
        raise Refusal(f"The service will send you back to {own}. Open the console at that address, and try again.")
    assert visit.holder
    url = await connected_accounts.begin(
        config, visit.services, visit.viewer, visit["server"], visit.holder.credential.id
    )
    # The content security policy lets no form lead to another site, even by a redirect. A script or a refresh may.
    if SCRIPTED in visit.request.headers:
        return web.Response(status=204, headers={"Location": url})
    page = await _page(visit, "leave", host=urlsplit(url).hostname)
    page.headers["Refresh"] = f"0; url={url}"  # in the page itself, the server's address inside it would be masked
    return page


async def come_back(visit: Visit) -> web.Response:
    config, server = visit.gateway.config, visit["server"]
    connected_accounts.owner_for(config, visit.viewer, server)
    assert visit.holder
    session_id, url = visit.holder.credential.id, addresses.origin(config.web) + visit.request.raw_path
    try:
        grant = await connected_accounts.prepare(config, visit.services, visit.viewer, server, session_id, url)
    except Refusal as refusal:
        return await _page(visit, "failed", status=400, reason=str(refusal))
    return await _page(visit, "done", woken=await visit.do(connected_accounts.connect, grant) if grant else 0)


async def disconnect(visit: Visit) -> web.Response:
    owner = await visit.do(connected_accounts.disconnect, visit["server"], visit["owner"] or None)
    return visit.go("/account", await connected_accounts.revoke(visit.services, visit["server"], owner))


async def _page(visit: Visit, step: str, *, status: int = 200, **values: object) -> web.Response:
    config, server = visit.gateway.config, visit["server"]
    shared = connected_accounts.owner_for(config, visit.viewer, server) == SHARED
    note = "" if config.web.public_url else connected_accounts.ONLY_HERE
    about = {"step": step, "server": server, "shared": shared, "note": note}
    return await visit.page("connect.html", status=status, **about, **values)


ROUTES = (
    Route("GET", "/account/connect", show, "member"),
    Route("POST", "/account/connect", begin, "member"),
    Route("GET", "/account/connect/{server}/{issuer}", come_back, "member"),
    Route("POST", "/account/disconnect", disconnect, "member"),
)
