"""The Matrix channel and a real Synapse, behind a proxy and a private authority."""

import asyncio
from urllib.parse import urlsplit

import pytest
from aiohttp import web

from channels.errors import Unavailable
from channels.matrix.channel import MatrixChannel
from channels.matrix.interview import find_homeserver
from channels.matrix.settings import MatrixSettings
from channels.messages import Address, Attachment, File, Outgoing


@pytest.fixture
async def channel(network, homeserver):
    public = await network.publish(urlsplit(homeserver.url).port)
    made = MatrixChannel(MatrixSettings(**homeserver.settings(homeserver=public)))
    yield made
    await made.stop()


async def test_a_file_goes_each_way(proxied, homeserver, channel, tmp_path):
    ada, file = await homeserver.register("Ada"), File(name="tides.txt", path=tmp_path / "tides.txt")
    await asyncio.to_thread(file.path.write_bytes, b"tides")
    await channel.send(Address(channel="matrix", chat=ada.id), Outgoing(files=(file,)))
    shown = await ada.sees(await ada.accept_invitation(), file.name)
    assert await channel.download(Attachment(name=file.name, reference=shown.content["url"]), 100) == b"tides"


async def test_a_broken_way_out_is_named(complaint, homeserver, channel):
    with pytest.raises(Unavailable, match=complaint) as failed:
        await channel.check()
    assert homeserver.bot.token not in str(failed.value)


async def test_a_server_name_leads_to_the_address_that_it_publishes(proxied, homeserver, aiohttp_server):
    async def published(request):
        return web.json_response({"m.homeserver": {"base_url": f"{public}/"}})

    (site := web.Application()).router.add_get("/.well-known/matrix/client", published)
    public = await proxied.publish(urlsplit(homeserver.url).port)
    for port in ((await aiohttp_server(site)).port, urlsplit(homeserver.url).port):
        name = (await proxied.publish(port)).removeprefix("https://")
        # The second publishes nothing, and is the homeserver itself.
        assert await find_homeserver(name) == (f"https://{name}" if port == urlsplit(homeserver.url).port else public)
