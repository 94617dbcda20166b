import pytest
from aiohttp import web

from channels.errors import TooLarge, Unavailable, Undeliverable
from channels.messages import Address, Attachment, File, Outgoing
from channels.slack.api import Api
from channels.slack.settings import SlackSettings

THREAD = Address(channel="slack", chat="C1", thread="1.000001")


@pytest.fixture
def piece(tmp_path):
    def make(data):
        (tmp_path / "file").write_bytes(data)
        return Outgoing(files=(File(name="résumé.dat", path=tmp_path / "file"),))

    return make


async def test_a_file_is_shared_in_its_thread(slack, sender, piece):
    data = bytes(range(256)) * 1000
    assert await sender.send(THREAD, piece(data)) is None
    assert [(m.thread, m.files) for m in slack.messages()] == [(THREAD.thread, {"résumé.dat": data})]


async def test_a_broken_upload_can_be_tried_again(slack, sender, piece):
    slack.fail("upload", drop=True)
    with pytest.raises(Unavailable):
        await sender.send(THREAD, piece(b"data"))
    await sender.send(THREAD, piece(b"data"))
    assert len(slack.messages()) == 1


async def test_without_uploads_a_short_text_comes_as_a_message(slack, sender, piece):
    slack.unknown_methods.add("files.getUploadURLExternal")
    await sender.send(THREAD, piece(b"a,b\n1,2\n"))
    assert slack.messages("résumé.dat")[0].text.endswith("```\na,b\n1,2\n```")


@pytest.mark.parametrize("data", [b"\xff\xfe\0", b"long " * 1000], ids=["binary", "long"])
async def test_without_uploads_both_the_reader_and_the_caller_are_told(slack, sender, piece, data):
    slack.unknown_methods.add("files.getUploadURLExternal")
    with pytest.raises(Undeliverable, match="unknown_method"):
        await sender.send(THREAD, piece(data))
    assert len(slack.messages("could not attach résumé.dat")) == 1


async def test_empty_and_missing_files(slack, sender, piece, tmp_path):
    await sender.send(THREAD, piece(b""))
    assert slack.messages("The file is empty")
    with pytest.raises(Undeliverable, match="no longer be read"):
        await sender.send(THREAD, Outgoing(files=(File(name="gone", path=tmp_path / "gone"),)))


async def test_a_download_is_limited_whatever_size_was_declared(slack, sender):
    url = slack.upload("a.txt", b"x" * 100)["url_private_download"]
    assert await sender.download(Attachment(name="a.txt", reference=url), 100) == b"x" * 100
    for size in (100, 1, None):
        with pytest.raises(TooLarge):
            await sender.download(Attachment(name="a.txt", reference=url, size=size), 99)


async def test_a_file_known_only_by_its_id(slack, sender):
    file_id = slack.upload("a.html", b"<p>", "text/html")["id"]
    assert await sender.download(Attachment(name=file_id, reference=file_id), 100) == b"<p>"


async def test_the_sign_in_page_is_not_taken_for_the_file(slack, make_channel):
    attachment = Attachment(name="a.txt", reference=slack.upload("a.txt", b"a")["url_private_download"])
    with pytest.raises(Undeliverable, match="files:read"):
        await make_channel(bot_token="xoxb-other").download(attachment, 100)


async def test_the_token_goes_to_no_other_server(make_channel, aiohttp_raw_server):
    visits = []

    async def record(request):
        visits.append(request)
        return web.Response()

    async def redirect(request):
        if request.path == "/file":
            return web.Response(body=request.headers["Authorization"].encode())
        raise web.HTTPFound(other if request.path == "/away" else "/file")

    other = str((await aiohttp_raw_server(record)).make_url("/file"))
    own = await aiohttp_raw_server(redirect)
    channel = make_channel(api_base=str(own.make_url("/api/")))

    assert await channel.download(Attachment(name="a", reference=str(own.make_url("/moved"))), 100)
    for reference in (other, str(own.make_url("/away")), "not a url", ""):
        with pytest.raises(Undeliverable):
            await channel.download(Attachment(name="a", reference=reference), 100)
    assert visits == []


def test_which_addresses_are_slacks_own():
    api = Api(SlackSettings(bot_token="xoxb-1", signing_secret="s"))
    own = ["https://files.slack.com/files-pri/T1-F1/a.txt", "https://hooks.slack.com/commands/T1/1/x"]
    others = ["http://files.slack.com/a", "https://files.slack.com.example/a", "https://files.slack.com@a.example/a"]
    assert [url for url in own + others if api.is_slack(url)] == own
