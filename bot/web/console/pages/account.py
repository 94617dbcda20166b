"""A person's connected accounts, own provider keys and API tokens."""

from aiohttp import web

from bot.actions import connected_accounts, credentials
from bot.config.addresses import origin
from bot.web.console.visit import Route, Visit


async def show(visit: Visit, new_token: str = "") -> web.Response:
    offers = await connected_accounts.offers(visit.services, visit.viewer)
    shown = [offer.grant.id for offer in offers if offer.grant]
    others = [grant for grant in await visit.ask(connected_accounts.listed) if grant.id not in shown]
    return await visit.page(
        "account.html",
        offers=offers,
        other_grants=[grant for grant in others if visit.viewer.admin or grant.owner == visit.viewer.person],
        models=[model for model in visit.services.catalog.models.values() if model.price],
        keyed={model for person, model in await visit.ask(credentials.key_holders) if person == visit.viewer.person},
        tokens=await visit.ask(credentials.tokens),
        new_token=new_token,
        by_chat=_by_chat(visit),
        names=await visit.names(),
        origin=origin(visit.gateway.config.web),
    )


async def set_key(visit: Visit) -> web.Response:
    person, model = visit.viewer.person, visit["model"]
    if visit["do"] == "remove":
        await visit.do(credentials.remove_key, person, model)
        return visit.go("/account", f"Your key for {model} is removed.")
    await visit.do(credentials.set_key, person, model, visit["key"])
    return visit.go("/account", f"Your key for {model} is stored.")


async def make_token(visit: Visit) -> web.Response:
    return await show(visit, await visit.do(credentials.make_token, visit["label"], by_chat=_by_chat(visit)))


async def revoke_token(visit: Visit) -> web.Response:
    token = await visit.do(credentials.revoke_token, visit["token"])
    return visit.go("/account", f"The token {token.label} is revoked.")


def _by_chat(visit: Visit) -> bool:
    return visit.holder is not None and visit.holder.by_chat


ROUTES = (
    Route("GET", "/account", show, "member"),
    Route("POST", "/account/keys", set_key, "member"),
    Route("POST", "/account/tokens", make_token, "member"),
    Route("POST", "/account/tokens/{token}/revoke", revoke_token, "member"),
)
