import asyncio
import io
import os
import re

import pytest

from channels.messages import Button, Command, File, Outgoing, Press, Text
from channels.terminal.channel import TerminalChannel
from channels.terminal.keyboard import Keyboard
from channels.terminal.screen import Screen

STOP = Button(label="Stop", payload="stop:1")
APPROVE = Button(label="Approve +$0.50", payload="approve")
HOSTILE = "a\x1b]0;title\x07 b\x9b2J c\rd &#27;[31m e&#13;f&#12; [red]g[/red] [/nothing] :smile: <b>h</b>"


class Stream(io.StringIO):
    def __init__(self, terminal=False):
        super().__init__()
        self.terminal = terminal

    def isatty(self):
        return self.terminal

    def taken(self):
        text = self.getvalue()
        self.seek(0)
        self.truncate()
        return re.sub(r"\x1b\[[\d;]*m", "", text)


class Desk:
    def __init__(self, terminal=False, **options):
        self.stream = Stream(terminal)
        self.channel = TerminalChannel("here", Screen(self.stream), **options)

    async def send(self, markdown="", **fields):
        return await self.channel.send(self.channel.address, Outgoing(markdown=markdown, **fields))

    async def edit(self, message_id, markdown, **fields):
        self.stream.taken()
        await self.channel.edit(self.channel.address, message_id, Outgoing(markdown=markdown, **fields))
        return self.stream.taken()


@pytest.fixture(autouse=True)
def capable_terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "100")


def test_it_serves_only_its_own_chat():
    channel = Desk().channel
    assert channel.serves(channel.address)
    assert not channel.serves(channel.address.model_copy(update={"chat": "another"}))


@pytest.mark.parametrize("terminal", [False, True])
async def test_markdown_is_rendered_with_its_line_breaks(terminal):
    desk = Desk(terminal)
    await desk.send("**one**\ntwo [a link](https://example.com/x)")
    assert ("\x1b[1m" in desk.stream.getvalue()) == terminal
    assert desk.stream.taken().strip().splitlines() == ["one", "two a link (https://example.com/x)"]


@pytest.mark.parametrize("terminal", [False, True])
@pytest.mark.parametrize("answer", [False, True])
@pytest.mark.parametrize("form", ["{}", "```\n{}\n```", "# {}"])
async def test_text_stays_text(terminal, answer, form):
    desk = Desk(terminal)
    await desk.send(form.format(HOSTILE), answer=answer, buttons=(Button(label=HOSTILE, payload="x"),))
    sent = desk.stream.taken()
    for shown in (sent, await desk.edit(await desk.send("Before"), form.format(HOSTILE), answer=answer)):
        assert not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", shown)
        assert all(words in shown for words in ("[red]g[/red]", "[/nothing]", ":smile:", "<b>h</b>"))


async def test_an_answer_can_have_a_stream_to_itself():
    answers, text = Stream(), "# Title\n\n*  odd   spacing\t\r\n| a | b |\n" + "long " * 100
    desk = Desk(answers=Screen(answers))
    await desk.send("Working")
    await desk.send(text, answer=True)
    assert answers.getvalue() == text + "\n"
    assert desk.stream.taken().strip() == "Working"


@pytest.mark.skipif(not os.access("/dev/full", os.W_OK), reason="needs a device that is always full")
async def test_an_answer_that_cannot_be_written_is_reported():
    with open("/dev/full", "w") as full:  # noqa: PTH123
        desk = Desk(answers=Screen(full))
        await desk.send("The answer", answer=True)
    assert desk.channel.lost_something
    assert "Can't write the answer" in desk.stream.taken()


async def test_a_cards_edits_print_only_news():
    desk, card = Desk(), {"quiet": True, "buttons": (STOP,)}
    message = await desk.send("⏳ Job\n○ a · waiting\n○ b · waiting\n▱▱▱▱ $0 · 0 s", **card)
    assert "[1]" not in desk.stream.taken()
    assert await desk.edit(message, "⏸ Job\n○ a · waiting\n○ b · waiting\n▰▱▱▱ $1 · 15 s", **card) == ""
    news = await desk.edit(message, "⏳ Job\n✓ a · verified\n○ b · waiting\n▰▰▱▱ $2 · 30 s", **card)
    assert news == "  ✓ a · verified\n  ▰▰▱▱ $2 · 30 s\n"


async def test_news_of_another_card_says_whose_it_is():
    desk = Desk()
    first = await desk.send("First job\nwaiting", quiet=True)
    await desk.send("Second job\nwaiting", quiet=True)
    assert await desk.edit(first, "First job\nworking", quiet=True) == "First job\n  working\n"


async def test_a_card_keeps_still_while_its_question_is_open():
    desk, card = Desk(), {"quiet": True, "buttons": (STOP,)}
    message = await desk.send("Job\nplanning", **card)
    question = await desk.send("Go on?", buttons=(APPROVE, STOP))
    assert await desk.edit(message, "Job\nworking", **card) == ""
    assert await desk.edit(question, "Go on?\n\nAda said yes.") == "Ada said yes.\n"
    assert await desk.edit(message, "Job\nworking", **card) == "  working\n"


async def test_open_questions_never_share_a_number():
    desk, allow = Desk(), Button(label="Allow", payload="allow")
    choices = desk.channel.choices
    first = await desk.send("Go on?", buttons=(APPROVE, STOP))
    await desk.send("May I?", buttons=(allow,))
    assert re.findall(r"\[\d\].*", desk.stream.taken()) == ["[1] Approve +$0.50", "[2] Stop", "[3] Allow"]
    assert [choices.find(typed).button for typed in (" 1 ", "APPROVE", "3")] == [APPROVE, APPROVE, allow]
    await desk.edit(first, "Settled")
    assert [choices.find(typed) for typed in ("1", "", "0", "a")] == [None] * 4
    assert choices.find("3").button == allow


@pytest.mark.parametrize("terminal", [False, True])
async def test_a_streamed_reply_leaves_one_text(terminal):
    desk = Desk(terminal)
    message = await desk.send("Hello …", answer=True, draft=True)
    for text, draft in (("Hello\nthere …", True), ("Hello there, Ada", False)):
        await desk.channel.edit(desk.channel.address, message, Outgoing(markdown=text, answer=True, draft=draft))
    left = [line.rpartition("\r\x1b[2K")[2] for line in desk.stream.taken().split("\n")]
    assert [line for line in left if line] == ["Hello there, Ada"]


async def test_files_are_named_or_copied_without_overwriting(tmp_path):
    (made := tmp_path / "report.csv").write_text("new")
    (output := tmp_path / "out").mkdir()
    (output / "report.csv").write_text("old")
    naming, copying, failing = Desk(), Desk(output=output), Desk(output=tmp_path / "gone")
    for desk in (naming, copying, failing):
        await desk.send("Here", answer=True, files=(File(name="../report.csv", path=made),))
    assert {file.name: file.read_text() for file in output.iterdir()} == {"report.csv": "old", "report-2.csv": "new"}
    assert str(output / "report-2.csv") in copying.stream.taken()
    assert str(made) in naming.stream.taken()
    assert str(made) in failing.stream.taken()
    assert (copying.channel.lost_something, failing.channel.lost_something) == (False, True)


async def test_typed_lines_become_messages():
    desk, received = Desk(), []

    async def receive(batch):
        received.extend(batch)

    await desk.channel.start(receive, {})
    await desk.send("Go on?", buttons=(APPROVE,))
    for typed in ("hello", "/RUN two\nlines", "/etc/hosts is what?"):
        await desk.channel.say(typed)
    await desk.channel.press(desk.channel.choices.find("1"))
    assert [incoming.content for incoming in received] == [
        Text(text="hello"),
        Command(name="run", argument="two\nlines"),
        Text(text="/etc/hosts is what?"),
        Press(payload="approve"),
    ]
    assert len({incoming.key for incoming in received}) == 4


async def test_the_keyboard_leaves_the_rest_of_a_pipe():
    reading, writing = os.pipe()
    os.write(writing, "é\r\n".encode() + b"\xff\nthe rest")
    os.close(writing)
    with os.fdopen(reading, encoding="utf-8") as stream:
        keyboard = Keyboard(stream)
        for expected in ("é", "\ufffd"):
            assert await keyboard.listen() == keyboard.take() == expected
        assert stream.read() == "the rest"
        assert await keyboard.listen() is None


async def test_what_was_typed_before_a_question_is_no_answer():
    ours, theirs = pytest.importorskip("pty").openpty()
    with os.fdopen(theirs) as stream, os.fdopen(ours, "r+b", 0) as person:
        keyboard = Keyboard(stream)
        person.write(b"1\n")
        echo = b""
        while b"\n" not in echo:
            echo += await asyncio.to_thread(person.read, 10)
        keyboard.forget_typed_ahead()
        person.write(b"2\n")
        assert await keyboard.listen() == "2"
