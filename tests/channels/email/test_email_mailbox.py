"""The channel on a real Dovecot and a real SMTP server."""

import asyncio
import time

import pytest

from bot.chat.commands import catalog
from channels.conformance.waiting import until
from channels.email import EmailChannel, composing, refusals
from channels.email_settings import EmailSettings
from channels.errors import Misconfigured, RateLimited, TooLarge, Undeliverable
from channels.messages import File, Outgoing
from tests.channels.email.provider import ADA, passed, text_of, written

BEN = "ben@people.example"


class Gateway:
    """What a gateway keeps for the channel."""

    def __init__(self, post):
        self.post, self.channel = post, None
        self.cursors, self.received, self.broken = {}, [], False

    async def cursor(self, name):
        return self.cursors.get(name)

    async def save_cursor(self, name, value):
        self.cursors[name] = value

    async def receive(self, batch):
        if self.broken:
            raise OSError("the disk is full")
        self.received += batch

    async def start(self, in_turn=None, **changes):
        self.channel = EmailChannel(EmailSettings(**self.post.section(allow=[ADA, BEN], **changes)))
        self.channel.in_turn = in_turn
        self.channel.use_bookmarks(self)
        await self.channel.start(self.receive, catalog.menu())
        return self.channel

    async def gets(self, mail):
        before = len(self.received)
        await self.post.deliver(mail)
        await until(lambda: self.received[before:], "the mail")
        return self.received[before]

    async def all_so_far(self):
        """Mail is read in order, so all has been read once a last one has arrived."""
        await self.post.deliver(written("the end", BEN))
        await until(lambda: self.received and self.received[-1].sender.id == BEN, "the last mail")
        self.received.pop()
        return [one.token or getattr(one.content, "text", None) or one.content.name for one in self.received]


@pytest.fixture
async def gateway(post):
    yield (gateway := Gateway(post))
    if gateway.channel:
        await gateway.channel.stop()


async def test_old_mail_is_left_alone_and_downtime_is_caught_up_whatever_its_flags(gateway, post):
    await post.deliver(written("old"))
    await (await gateway.start()).stop()
    await post.deliver(written("one"), written("two"))
    await post.imap(lambda imap: (imap.select(), imap.store("2", "+FLAGS", r"\Seen")))
    await gateway.start()
    assert await gateway.all_so_far() == ["one", "two"]
    assert await post.imap(lambda imap: (imap.select(), imap.search(None, "SEEN"))[1]) == ("OK", [b"2"])


async def test_the_cursor_waits_for_storing_and_the_mail_counts_once(gateway, post):
    channel = await gateway.start(replies_per_hour=1)
    gateway.broken = True
    await post.deliver(written("kept"))
    await until(channel.problem, "the failure")
    gateway.broken = False
    assert await gateway.all_so_far() == ["kept"]
    await until(lambda: not channel.problem(), "the problem to pass")


async def test_a_renumbered_folder_loses_no_mail_and_answers_no_old_one(gateway, post):
    await post.imap(lambda imap: imap.create("Work"))
    old = written("old")
    await post.deliver(old, old, old, folder="Work", at=time.time() - 60)
    await (await gateway.start(folder="Work")).stop()
    await post.imap(lambda imap: (imap.delete("Work"), imap.create("Work")))
    await post.deliver(old, folder="Work", at=time.time() - 60)
    await post.deliver(written("new"), folder="Work")
    await gateway.start(folder="Work")
    await until(lambda: gateway.received, "the new mail")
    assert [one.content.text for one in gateway.received] == ["new"]


async def test_only_the_leader_reads(gateway, post):
    leads = asyncio.Event()

    async def in_turn(loop):
        await leads.wait()
        await loop()

    await (await gateway.start()).stop()
    await post.deliver(written("waits"))
    channel = await gateway.start(in_turn)
    await channel.check()
    assert gateway.received == []
    leads.set()
    assert await gateway.all_so_far() == ["waits"]


async def test_of_strangers_forgeries_and_machines_only_an_admin_code_is_passed_on(gateway, post):
    await gateway.start(allow_chats=["@team.example"])
    await post.deliver(
        written("stranger", "eve@people.example"),
        written("forged", results=[passed("eve@other.example")]),
        written("away", Auto_Submitted="auto-replied"),
        b"\xff\xfe not a mail at all",
        written("/start CODE", "eve@people.example"),
        written("colleague", "cleo@team.example"),
    )
    assert await gateway.all_so_far() == ["start", "colleague"]
    assert post.sent == []


async def test_past_the_cap_a_sender_is_told_once_and_can_still_stop(gateway, post):
    await (await gateway.start(replies_per_hour=2)).stop()
    await post.deliver(written("earlier"), at=time.time() - 4000)
    await post.deliver(*map(written, ["a", "b", "c", "d"]))
    channel = await gateway.start(replies_per_hour=2)
    assert await gateway.all_so_far() == ["earlier", "a", "b", "too_many"]
    assert "2 an hour" in channel.refusal(gateway.received[-1])
    await channel.stop()
    await gateway.start(replies_per_hour=2)
    await post.deliver(written("e"), written("/stop"))
    assert (await gateway.all_so_far())[4:] == ["stop"]


async def test_a_mail_that_is_too_large_or_unreadable_holds_up_no_other(gateway, post, monkeypatch):
    monkeypatch.setattr(refusals, "MAX_MAIL_BYTES", 100_000)
    await gateway.start()
    encrypted = written("secret")
    encrypted.replace_header("Content-Type", "application/pkcs7-mime")
    await post.deliver(written("x", files=[("big", bytes(100_000))]), encrypted, written("x", files=[("a", b"")] * 501))
    assert await gateway.all_so_far() == ["too_large", "unreadable", "unreadable"]


async def test_files_are_fetched_when_needed(gateway, post):
    channel = await gateway.start()
    first, second = (await gateway.gets(written("x", files=[("a", b"1\r\n"), ("b", b"\xff")]))).files
    assert [await channel.download(file, 10) for file in (first, second)] == [b"1\r\n", b"\xff"]
    with pytest.raises(TooLarge):
        await channel.download(first, 2)
    await post.imap(lambda imap: (imap.select(), imap.store("1", "+FLAGS", r"\Deleted"), imap.expunge()))
    with pytest.raises(Undeliverable, match="no longer in the mailbox"):
        await channel.download(first, 10)


async def test_a_reply_joins_its_thread_goes_to_from_and_keeps_its_id_when_repeated(gateway, post):
    channel, long_id = await gateway.start(), f"<{'a' * 90}@people.example>"
    asked = await gateway.gets(written("Hi", subject="Größe", Message_ID=long_id, Reply_To="eve@other.example", Cc=BEN))
    ids = [await channel.send(asked.address, Outgoing(markdown="Hello"), idempotency_key=key) for key in "aab"]
    first, again, other = post.mails_to(ADA)
    assert first["Message-ID"] == again["Message-ID"] != other["Message-ID"]
    assert (first["Subject"], first["Auto-Submitted"], first["Cc"]) == ("Re: Größe", "auto-replied", None)
    assert dict(first.raw_items())["In-Reply-To"] == dict(first.raw_items())["References"] == long_id
    answer = await gateway.gets(written("Thanks", answering=first))
    assert (answer.address.key, answer.quoted.message_id) == (asked.address.key, ids[0])


async def test_files_that_are_too_large_never_cost_the_answer(gateway, post, tmp_path, monkeypatch):
    monkeypatch.setattr(composing, "MAX_ATTACHED_BYTES", 10_000)
    channel = await gateway.start()
    address = (await gateway.gets(written("Hi"))).address
    for name, size in {"a": 6000, "b": 6000, "huge": 11_000}.items():
        (tmp_path / name).write_bytes(bytes(size))
    files = tuple(File(name=name, path=tmp_path / name) for name in ("a", "b", "huge"))
    pieces = channel.split(Outgoing(markdown="The answer", files=files))
    assert [piece.files for piece in pieces] == [(file,) for file in files]
    with pytest.raises(TooLarge):
        await channel.send(address, pieces[2])
    post.largest = 5000
    await channel.send(address, pieces[0])
    assert text_of(post.mails_to()[0]).strip().endswith("too large: a\n\nThe answer")


async def test_the_wait_doubles_while_the_server_complains_of_the_rate(gateway, post):
    channel, waits = await gateway.start(), []
    address = (await gateway.gets(written("Hi"))).address
    post.refusal = "550 5.4.5 Daily sending limit exceeded"
    for _ in range(3):
        with pytest.raises(RateLimited) as limited:
            await channel.send(address, Outgoing(markdown="Hello"))
        waits.append(limited.value.retry_after)
    assert waits == [3, 6, 12]


@pytest.mark.parametrize("security", ["starttls", "none"])
async def test_the_other_kinds_of_security(gateway, post, security):
    await gateway.start(imap_security=security, imap_port=post.dovecot.port)
    assert (await gateway.gets(written("Hi"))).content.text == "Hi"


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        ({"imap_password": "not-this-one"}, "refused the login"),
        ({"imap_password": "nöt-this-one"}, "refused the login"),
        ({"folder": "Missing"}, "email.folder"),
        ({"ca_file": None}, "not trusted"),
        ({"imap_port": "plain"}, "email.imap_security"),
    ],
)
async def test_a_wrong_setting_ends_the_start_and_is_named(gateway, post, wrong, words):
    with pytest.raises(Misconfigured, match=words) as caught:
        await gateway.start(**{key: post.dovecot.port if value == "plain" else value for key, value in wrong.items()})
    assert "this-one" not in str(caught.value)


async def test_a_server_that_is_down_is_tried_again(gateway, post):
    is_up = False

    async def pipe(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)
        writer.close()

    async def relay(reader, writer):
        if not is_up:
            writer.close()
            return
        from_server, to_server = await asyncio.open_connection("127.0.0.1", post.dovecot.port)
        await asyncio.gather(pipe(reader, to_server), pipe(from_server, writer), return_exceptions=True)

    async with await asyncio.start_server(relay, "127.0.0.1", 0) as server:
        channel = await gateway.start(imap_security="none", imap_port=server.sockets[0].getsockname()[1])
        assert "can't be read" in channel.problem()
        is_up = True
        await until(lambda: not channel.problem(), "the connection")
        assert (await gateway.gets(written("Hi"))).content.text == "Hi"
        await channel.stop()


async def test_the_check_says_why_mail_would_go_unanswered(post):
    async def warnings(**changes):
        channel = EmailChannel(EmailSettings(**post.section(allow=[ADA], **changes)))
        assert "reading INBOX" in await channel.check()
        return " ".join(channel.warnings())

    assert await warnings() == ""
    await post.deliver(written("Hi"))
    assert await warnings() == ""
    assert "They name mx.bot.example" in await warnings(authserv_id="mx.wrong.example")
    assert "anyone can get an address" in await warnings(allow_chats=["gmail.com"])
    await post.deliver(written("Hi", results=["mx.bot.example; spf=pass"]))
    assert f"from {ADA} can't be answered: it has no DMARC" in await warnings()
