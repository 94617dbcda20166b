"""The cases of the conformance suite."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import ClassVar

import pytest

from channels.conformance import crashes
from channels.conformance.driver import Driver, Upload
from channels.conformance.model import call, new_mark, result_of
from channels.conformance.rig import ADMIN, FIRST_CAP_USD, STRANGER, Rig
from channels.conformance.waiting import until

PINGS = ("@everyone", "@here", "@channel", "@room", "@all", "<!channel>", "<!here>", "<!everyone>")
FLOOD_SECONDS = 2
LINES_OF_LOG = 40


@dataclass
class Session:
    """The rig and its event loop, which all the cases of one channel share, because a gateway is slow to start."""

    runner: asyncio.Runner
    rig: Rig
    outage: crashes.Outage | Exception | None = None

    async def after_outage(self) -> crashes.Outage:
        """Goes through the one outage that several cases look at."""
        if self.outage is None:
            try:
                self.outage = await crashes.outage(self.rig)
            except Exception as error:
                self.outage = error
        if isinstance(self.outage, Exception):
            raise self.outage
        return self.outage

    async def perform(self, steps: Awaitable[None]) -> None:
        """Runs one case on a serving gateway. If it fails, prints the chats and the end of the gateway's log."""
        rig, faults = self.rig, len(self.rig.driver.faults())
        try:
            await rig.gateway.start()
            await steps
            assert not rig.driver.faults()[faults:]
        except Exception:
            for name, person in rig.people.items():
                print(f"{name} ({person.id}) sees:", [message.text[:200] for message in await person.seen()])
            print(*rig.gateway.log().splitlines()[-LINES_OF_LOG:], sep="\n")
            raise


def case(steps: Callable[["Conformance", Session], Awaitable[None]]) -> Callable[["Conformance", Session], None]:
    """Makes a plain test of an async one, so that pytest needs no plug-in for it."""

    def test(self: "Conformance", conformance: Session) -> None:
        conformance.runner.run(conformance.perform(steps(self, conformance)))

    test.__name__, test.__doc__ = steps.__name__, steps.__doc__
    return test


class Conformance:
    """Subclass it under a name that begins with `Test`, and set `driver`."""

    driver: ClassVar[type[Driver]]

    @pytest.fixture(scope="class")
    @classmethod
    def conformance(cls, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Session]:
        folder, stack = tmp_path_factory.mktemp(cls.driver.channel.name), AsyncExitStack()
        # With a factory, the loop doesn't become the thread's own, which other tests may rely on.
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            try:
                yield Session(runner, runner.run(Rig.open(cls.driver, folder, stack)))
            finally:
                runner.run(stack.aclose())

    @case
    async def test_a_run_goes_on_after_one_approval_and_not_after_a_yes(self, session: Session) -> None:
        rig, ada, mark = session.rig, session.rig.people["ada"], new_mark()
        await rig.driver.command(ada.id, f"run look into {mark}")
        approve = await ada.offered("Approve")
        assert bool(approve.code) != rig.capabilities.buttons

        shown = len(await ada.seen())

        async def answered() -> bool:
            return len(await ada.seen()) > shown

        await rig.driver.say(ada.id, "yes")
        await until(answered, "a reply to the yes")
        if approve.code:  # a code is worth nothing outside its chat, even to an admin
            await (admin := rig.people[ADMIN]).choose(approve)
            await admin.catch_up()
        [run] = await rig.gateway.runs(mark)
        assert (run["state"], run["cap_usd"], rig.model.asked[mark]) == ("waiting", FIRST_CAP_USD, 0)

        await ada.choose(approve)
        await ada.choose(approve)
        await ada.sees(result_of(mark))
        await ada.catch_up()
        [run] = await rig.gateway.runs(mark)
        [amount] = re.findall(r"\$([\d.]+)", approve.label)
        assert (run["state"], run["cap_usd"]) == ("succeeded", pytest.approx(FIRST_CAP_USD + float(amount)))
        assert (await ada.text()).count(result_of(mark)) == 1

    @case
    async def test_a_long_answer_arrives_whole_and_in_order(self, session: Session) -> None:
        rig, ben, mark = session.rig, session.rig.people["ben"], new_mark()
        filler = "with **bold** words, ümlauts, 漢字 and a 🙂 to make it as long as real prose tends to be. " * 2
        lines = [f"Line{number}end" for number in range(rig.driver.long_answer // len(filler))]
        rig.model.script[mark] = ["\n\n".join(f"{line} {filler}" for line in lines)]
        await rig.driver.say(ben.id, f"tell me all {mark}")
        await ben.sees(lines[-1])
        await ben.catch_up()
        text = await ben.text()
        assert re.findall(r"Line\d+end", text) == lines
        assert text.count("漢字 and a 🙂") == 2 * len(lines)

    @case
    async def test_a_file_goes_each_way(self, session: Session) -> None:
        rig, cleo, mark = session.rig, session.rig.people["cleo"], new_mark()
        # Line ends and bytes outside ASCII are what a careless transfer changes.
        file = Upload("notes.txt", "Grüße from the file\r\nwith two kinds of\nline end".encode())
        rig.model.script[mark] = [call("send_file", path=f"sources/{file.name}")]
        prefix = rig.driver.channel.caption_prefix or rig.driver.channel.command_prefix
        await rig.driver.say(cleo.id, f"{prefix}run send this back {mark}", file)
        await cleo.choose(await cleo.offered("Approve"))

        async def files() -> list[tuple[str, bytes]]:
            return [pair for message in await cleo.seen() for pair in message.files.items()]

        await until(files, "the file to come back")
        await cleo.sees(result_of(mark))
        assert await files() == [(file.name, file.content)]
        assert any("Grüße from the file" in prompt for prompt in rig.model.prompts)

    @case
    async def test_a_stranger_reaches_no_model_and_gets_at_most_a_pairing_code(self, session: Session) -> None:
        rig, eve, mark = session.rig, session.rig.people[STRANGER], new_mark()
        await rig.driver.say(eve.id, f"hello {mark}")
        await rig.driver.command(eve.id, f"quick look into {mark}")
        await rig.driver.command(eve.id, "choose abcdef")
        if rig.capabilities.pairing:
            await eve.sees("This bot is private")
            await rig.people[ADMIN].offered("Admit")
        await rig.people["dan"].catch_up()
        assert not await rig.gateway.runs(mark)
        assert not any(mark in prompt for prompt in rig.model.prompts)
        assert len(await eve.seen()) == (1 if rig.capabilities.pairing else 0)

    @case
    async def test_no_text_pings_anyone(self, session: Session) -> None:
        rig, fay, in_chat, in_run = session.rig, session.rig.people["fay"], new_mark(), new_mark()
        pings = " ".join([*PINGS, *rig.driver.pings])
        text = f"{pings}\n\n**{pings}** and `{pings}`\n\n> {pings}\n\n```\n{pings}\n```\n\nThat was"
        rig.model.script |= {mark: [f"{text} {mark}done"] for mark in (in_chat, in_run)}
        await rig.driver.say(fay.id, f"call them all {in_chat}")
        await fay.sees(f"{in_chat}done")
        await rig.driver.command(fay.id, f"quick {in_run} {pings}")  # a card repeats its run's objective
        await fay.sees(f"{in_run}done")
        await fay.catch_up()
        assert [message.text for message in await fay.seen() if message.pings] == []
        assert "everyone" in await fay.text()  # made harmless, and not left out

    @case
    async def test_a_flood_wait_is_kept_and_loses_nothing(self, session: Session) -> None:
        rig, gus = session.rig, session.rig.people["gus"]
        before, last_unrefused = rig.driver.refusals(), time.monotonic()

        def refused() -> int:
            nonlocal last_unrefused
            now = time.monotonic()
            if not (count := rig.driver.refusals() - before):
                last_unrefused = now
            return count

        async with rig.flooded(FLOOD_SECONDS):
            first = await gus.say()
            await until(refused, "the reply to be refused")
            second = await gus.say()
            await until(lambda: refused() > 1, "another attempt")
        # The time is never less than that between the refusals, so a slow machine can't fail this.
        assert time.monotonic() - last_unrefused >= (refused() - 1) * FLOOD_SECONDS, "the wait was not kept"
        await gus.is_answered(second)
        assert re.findall(f"{first}|{second}", await gus.text()) == [first, second]

    @case
    async def test_a_message_that_is_delivered_twice_is_answered_once(self, session: Session) -> None:
        rig, hana = session.rig, session.rig.people["hana"]
        await hana.is_answered(mark := await hana.say())
        if not await rig.driver.redeliver(hana.id):
            pytest.skip("the driver can't deliver a message twice")
        await hana.catch_up()
        assert (rig.model.asked[mark], await hana.replies(mark)) == (1, 1)

    @case
    async def test_a_kill_before_storing_loses_nothing(self, session: Session) -> None:
        assert await _replies(said := (await session.after_outage()).not_stored) == 1
        assert session.rig.model.asked[said.mark] == 1

    @case
    async def test_a_kill_after_storing_loses_and_repeats_nothing(self, session: Session) -> None:
        assert await _replies((await session.after_outage()).stored) == 1

    @case
    async def test_a_kill_before_sending_loses_and_repeats_nothing(self, session: Session) -> None:
        assert await _replies(said := (await session.after_outage()).not_sent) == 1
        assert session.rig.model.asked[said.mark] == 1

    @case
    async def test_messages_sent_during_downtime_are_answered_once_and_in_order(self, session: Session) -> None:
        missed = (await session.after_outage()).while_down
        await _replies(missed[-1])
        marks = [said.mark for said in missed]
        assert re.findall("|".join(marks), await missed[-1].by.text()) == marks

    @case
    async def test_a_kill_after_sending_repeats_no_more_than_the_platform_must(self, session: Session) -> None:
        rig = session.rig
        said = await crashes.kill_after_sending(rig, rig.people["mia"])
        assert await _replies(said) in ((1,) if rig.driver.exactly_once else (1, 2))
        assert rig.model.asked[said.mark] == 1


async def _replies(said: crashes.Said) -> int:
    """Waits for a message's reply and for all that follows it, and counts how often that reply is shown."""
    await said.by.is_answered(said.mark)
    await said.by.catch_up()
    return await said.by.replies(said.mark)
