"""Signs people in to the test's MCP server as a browser would."""

import re
from urllib.parse import urlsplit

from yarl import URL

from tests.bot.web.console.support import client
from tests.fakes.provider import call
from tests.fakes.slack import until

CONNECT, WHOAMI = call("tracker__connect_account"), call("tracker__whoami")
FILE = call("tracker__file_ticket", title="Printer on fire")


def configure(purser, tracker, **server):
    """Gives the chat and every `quick` run the tracker's tools."""
    tools = {"tools": ["mcp:tracker", "ask_user"]}
    purser.write_config(
        mcp={"tracker": {"url": tracker.url, "read_only": ["whoami"], "safe": ["*"], **server}},
        chat=tools,
        blueprints={"quick": {"execute": tools}, "default": {"execute": tools}},
    )


def links(person):
    return [link for text in person.texts for link in re.findall(r"http://\S+/console/enter[^\s>|]+", text)]


async def link_after(person, asking):
    """Awaits `asking`, and returns the link that then arrives in `person`'s chat."""
    before = len(links(person))
    await asking
    return (await until(lambda: links(person)[before:], f"a link in {person.name}'s chat"))[0]


async def to_service_and_back(browser, user):
    """Returns the path at which the service sends the browser back. An empty `user` denies access."""
    begun = await browser.send(
        "POST", "/console/account/connect", {"Purser-Scripted": "1"}, data={"csrf": browser.csrf, "server": "tracker"}
    )
    assert begun.status == 204, begun.text
    async with browser.session.get(URL(begun.headers["Location"], encoded=True)) as login:
        assert login.status == 200, await login.text()
    async with browser.session.post(login.url, data={"user": user}, allow_redirects=False) as back:
        parts = urlsplit(back.headers["Location"])
    return f"{parts.path}?{parts.query}"


async def open_link(purser, link, user):
    """Follows a link from a chat to its end, and returns the last page."""
    async with client(purser) as browser:
        entered = await browser.follow(link)
        assert entered.headers["Location"] == "/console/account/connect?server=tracker"
        return await browser.send("GET", await to_service_and_back(browser, user))


async def connect(purser, person, user):
    page = await open_link(purser, await link_after(person, person.command("accounts connect tracker")), user)
    assert "Connected to tracker" in page.text
