"""What `purser init` asks about Matrix. It signs in, since a token that is copied from a client may expire."""

import asyncio
from contextlib import suppress

from channels.base import Interview, Question
from channels.errors import ChannelError, RateLimited
from channels.matrix.api import QUICK_SECONDS, Api, Refused
from channels.matrix.diagnosis import is_in_the_clear
from channels.matrix.events import text_at
from channels.matrix.settings import homeserver_address

_TOKEN = Question("access_token", "Access token", secret=True, variable="MATRIX_ACCESS_TOKEN")


def ask_for_section(interview: Interview) -> None:
    interview.tell(
        "  1. Register an account for the bot on a homeserver. It can't be your own.\n"
        "  2. Name that homeserver, as example.org or by its address."
    )
    address = Question("homeserver", "Homeserver", parse=lambda typed: asyncio.run(find_homeserver(typed)))
    interview.section["homeserver"] = homeserver = interview.answer(address)
    if is_in_the_clear(homeserver):
        interview.tell("  That address begins with http://, so the password and all messages travel unencrypted.")
    interview.tell("  3. Purser signs in once, and keeps only an access token. If you have one, leave the name empty.")
    while user := interview.answer(Question("user", "The bot's user name", default="")):
        password = interview.answer(Question("password", "Its password", secret=True))
        try:
            interview.section["access_token"] = asyncio.run(_sign_in(homeserver, user, password))
        except ChannelError as error:
            interview.tell(f"  {_why_not(error)}")
        else:
            interview.ask()
            return
    interview.ask(_TOKEN)


async def find_homeserver(typed: str) -> str:
    """Returns the homeserver's address, which a server name such as example.org may publish as another host."""
    address = homeserver_address(typed if "://" in typed else f"https://{typed}")
    if "://" not in typed:
        site = Api(address, root="/.well-known/matrix/")
        with suppress(ChannelError, ValueError):
            async with site, site.request("GET", "client", seconds=QUICK_SECONDS, follow_redirects=True) as response:
                address = homeserver_address(text_at(await site.json_of(response), "m.homeserver", "base_url"))
    try:
        async with Api(address) as api:
            await api.call("GET", "client/versions", seconds=QUICK_SECONDS)
    except ChannelError as error:
        raise ValueError(str(error)) from None
    return address


async def _sign_in(homeserver: str, user: str, password: str) -> str:
    identifier = {"type": "m.id.user", "user": user if ":" in user else user.removeprefix("@")}
    asked = {"type": "m.login.password", "identifier": identifier, "password": password}
    async with Api(homeserver) as api:
        answer = await api.call("POST", "client/v3/login", asked | {"initial_device_display_name": "Purser"})
    return text_at(answer, "access_token")


def _why_not(error: ChannelError) -> str:
    if isinstance(error, RateLimited):
        return f"The homeserver allows the next try in {error.retry_after:.0f} seconds."
    if isinstance(error, Refused) and error.code == "M_FORBIDDEN":
        return "The homeserver refused that name and password."
    return f"Can't sign in: {error}. If this homeserver has no passwords, ask its admin for an access token."
