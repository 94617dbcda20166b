import io

import pytest
from PIL import Image

from bot.actions.privacy import pruning
from engine.conversation import lifecycle
from engine.events import Asked, Checkpoint, TurnEnded
from engine.model.messages import ModelError
from engine.model.scripted import calling
from engine.run import lifecycle as run_lifecycle
from engine.run import listing
from engine.schema.messages import Reply, Usage
from engine.schema.source import Source
from engine.store import jobs
from engine.store.base import StoreUnavailable
from engine.values import Refusal
from tests.engine.harness import ADMIN, ALICE, BOB, DAY, Gate, cut_off, reject, results_in, text_of, tools_of, until
from tests.fakes.provider.seen import without_time

pytestmark = pytest.mark.slow

IN_GROUP = {person.name: person.model_copy(update={"private": False}) for person in (ALICE, BOB)}


def said_last(request):
    return without_time(request.messages[-1]["content"])


def uploaded(rig, name, data, **details):
    (rig.workspace("talk") / "sources").mkdir(exist_ok=True)
    (rig.workspace("talk") / "sources" / name).write_bytes(data)
    return (Source(name=name, path=f"sources/{name}", **details),)


async def last_run(rig):
    [newest] = await rig.read(lambda db: listing.search(db, limit=1))
    return await rig.settled(newest.id)


async def stop(rig, by):
    return await rig.write(lambda db: lifecycle.stop(db, "talk", by))


async def test_small_talk_is_one_metered_call_and_is_remembered_across_a_restart(rig):
    await rig.open()
    assert (await rig.say("I am Alice")).text == "Hello"
    await rig.open(adopts=False)
    await rig.say("Who am I?")

    second = rig.model["chat"][1]
    assert [without_time(message["content"]) for message in second.messages[1:]] == ["I am Alice", "Hello", "Who am I?"]
    assert tools_of(second) == {"start_task", "memory", "search_past", *rig.services.settings.chat.tools}
    assert [call.stage for call in await rig.calls()] == ["chat", "chat"]
    with pytest.raises(Refusal, match="limit is 32,000"):
        await rig.hear("x" * 32_001)


async def test_waiting_messages_are_answered_in_order_one_speakers_at_a_time(rig):
    await rig.open()
    rig.model.on("chat", first := Gate("Hi"), "Next")
    await rig.hear("one", IN_GROUP["Alice"])
    await first.reached.wait()
    for text, name in (("two", "Alice"), ("three", "Alice"), ("four", "Bob"), ("five", "Alice")):
        await rig.hear(text, IN_GROUP[name])
    first.opened.set()

    assert [turn.speaker.name for turn in await rig.turns()] == ["Alice", "Alice", "Bob", "Alice"]
    prompts = ["Alice: one", "Alice: two\n\nAlice: three", "Bob: four", "Alice: five"]
    assert [said_last(request) for request in rig.model["chat"]] == prompts
    assert [call.person for call in await rig.calls()] == [ALICE.person, ALICE.person, BOB.person, ALICE.person]


async def test_a_cut_off_reply_is_streamed_and_delivered_whole(rig):
    await rig.open()
    drafts = []
    rig.host(on_draft=lambda draft: drafts.append(draft.text))
    rig.model.on("chat", cut_off("Once up"), lambda request: request.on_text("on") or "on a time")
    assert ((await rig.say("A story")).text, drafts) == ("Once upon a time", ["Once upon"])


async def test_start_task_hands_over_the_files_and_its_answer_joins_the_conversation(rig):
    await rig.open()
    starting = Reply(text="On it.", calls=calling("start_task", objective="Add up the table").calls)
    rig.model.on("chat", starting, "You're welcome", "Again", calling("start_task", objective="Shorten that"))
    rig.model.on("compose", "The total is 3", "3")
    turn = await rig.say("Sum this", sources=uploaded(rig, "t.csv", b"n\n1\n2\n", text="n\n1\n2\n"))
    run = await last_run(rig)
    assert (turn.text, run.start.objective, run.start.requester) == ("On it.", "Add up the table", ALICE)
    assert ((rig.workspace(run.id) / "sources/t.csv").read_text(), len(rig.model["chat"])) == ("n\n1\n2\n", 1)

    await rig.say("Thanks")
    await rig.say("And again")
    assert text_of(rig.model["chat"][-1]).count("The total is 3") == 1

    await rig.say("Shorten that")
    follow_up = await last_run(rig)
    assert "The total is 3" in text_of(rig.model["execute"][-1])
    assert [source.path for source in follow_up.sources] == [
        "sources/earlier/previous-answer.md",
        "sources/earlier/t.csv",
    ]
    assert (rig.workspace(follow_up.id) / "sources/earlier/t.csv").read_text() == "n\n1\n2\n"
    assert (await rig.run(conversation_id="another")).sources == ()


async def test_after_a_failed_run_the_chat_knows_why_and_a_new_try_has_the_files(rig):
    await rig.open(max_repeat_passes=0)
    rig.model.on("chat", calling("start_task", objective="Add up the table"))
    rig.model.on("verify", reject("Wrong total"))
    await rig.say("Sum this", sources=uploaded(rig, "t.csv", b"1"))
    await last_run(rig)
    await rig.say("Try again")

    assert "Wrong total" in said_last(rig.model["chat"][1])
    assert [source.path for source in (await last_run(rig)).sources] == ["sources/earlier/t.csv"]


async def test_a_run_is_told_which_earlier_files_it_did_not_inherit(rig):
    await rig.open()
    rig.model.on("chat", calling("start_task", objective="Work"))
    files = [uploaded(rig, f"{name}.pdf", b"1")[0] for name in "abcdefghijk"]
    texts = [uploaded(rig, f"{name}.pdf.txt", b"1")[0].path for name in "abcdefghijk"]
    sources = tuple(file.model_copy(update={"text_path": text}) for file, text in zip(files, texts, strict=True))
    for some in (sources[:6], sources[6:]):
        await rig.say("Read these", sources=some)
        await last_run(rig)
    await rig.say("Try again")
    *inherited, note = (await last_run(rig)).sources
    assert (len(inherited), note.text.split()) == (11, ["f.pdf"])


async def test_a_refused_run_is_explained_by_the_model(rig):
    await rig.open(execute={"charge": "personal"})
    rig.model.on("chat", calling("start_task", objective="Work"), "You need a key")
    assert (await rig.say("Work")).text == "You need a key"
    assert "none is stored" in results_in(rig.model["chat"][1])[0]


async def test_a_failed_turn_says_why_and_the_next_one_works(rig):
    await rig.open(config={"chat": {"cap_usd": 0.05}})
    turn = await rig.say("Hi")
    assert (turn.state, "cap_usd under [chat]" in turn.text, rig.model.requests) == ("failed", True, [])

    await rig.open(config={"chat": {"cap_usd": 0.5}})
    rig.model.on("chat", ModelError("The key was refused."), KeyError("a bug"), "Hello")
    assert (await rig.say("Hi")).text == "The key was refused."
    assert "internal error" in (await rig.say("Hi")).text
    assert (await rig.say("Hi")).text == "Hello"


async def test_at_a_daily_limit_a_turn_ends_and_an_admin_can_raise_it(rig):
    await rig.open(config={"limits": {"user_daily_usd": 0.05}})
    assert (await rig.say("Hi")).state == "failed"
    [asked] = await rig.events("talk", Asked)
    await rig.decide(asked.question, "approve", ADMIN)
    assert ((await rig.say("Hi again")).text, len(rig.model.requests)) == ("Hello", 1)


async def test_stop_ends_ones_own_turn_and_messages_but_not_those_of_others(rig):
    await rig.open()
    rig.model.on("chat", held := Gate("never"), "For Bob")
    await rig.hear("one")
    await held.reached.wait()
    await rig.hear("from Bob", BOB)
    await rig.hear("two")

    assert (await stop(rig, BOB), await stop(rig, ALICE)) == (False, True)
    assert [(turn.state, turn.text) for turn in await rig.turns()] == [("stopped", ""), ("answered", "For Bob")]
    assert (held.dropped.is_set(), await stop(rig, ADMIN)) == (True, False)


async def test_a_call_that_a_stop_cut_off_gets_an_interrupted_result(rig):
    await rig.open(config={"chat": {"tools": ["poke"], "confirm": "never"}})
    rig.model.on("chat", calling("poke", hang_once=True), "Still here")
    await rig.hear("Poke it")
    await until(lambda: rig.uses("talk"))
    await stop(rig, ALICE)

    assert (await rig.say("Well?")).text == "Still here"
    assert "interrupted" in results_in(rig.model["chat"][1])[0]


async def test_a_turn_waits_for_consent(rig):
    await rig.open(config={"chat": {"tools": ["poke"]}})
    rig.model.on("chat", calling("poke"), "Poked")
    assert await rig.say("Poke it") is None
    await rig.open()
    await rig.decide(*await rig.open_questions("talk"), "allow")
    assert ([turn.text for turn in await rig.turns()], rig.uses("talk")) == (["Poked"], ["ok"])


@pytest.mark.parametrize(("speaker", "seconds"), [(ALICE, 0), (BOB, 121), (None, 7 * DAY + 1)])
async def test_an_unanswered_question_does_not_hold_up_the_conversation(rig, speaker, seconds):
    await rig.open(config={"chat": {"tools": ["poke"]}})
    rig.model.on("chat", Reply(text="Poking now", calls=calling("poke").calls), "Next")
    await rig.say("Poke it")
    [question] = await rig.open_questions("talk")
    if speaker:
        assert (await rig.say("Something else", speaker) is None) == bool(seconds)
    rig.travel(seconds)
    await rig.turns()
    await rig.say("And now?")

    assert ((await rig.turns())[0].text, rig.uses("talk")) == ("", [])
    assert results_in(rig.model["chat"][-1])[0].startswith("Not run")
    with pytest.raises(Refusal):
        await rig.decide(question, "allow")


async def test_a_helpers_file_goes_out_with_its_turn_only(rig):
    await rig.open(config={"chat": {"tools": ["send_file", "delegate"]}})
    (rig.workspace("talk") / "a.txt").write_text("a")
    rig.model.on("chat", calling("delegate", task="Send it"), calling("send_file", path="a.txt"), "Sent")
    assert [file.name for file in (await rig.say("The file, please")).files] == ["a.txt"]
    assert (await rig.say("Thanks")).files == ()


@pytest.mark.parametrize("condenser", ["summary", "recent"])
async def test_a_long_conversation_stays_small_to_send_and_to_load(rig, condenser):
    await rig.open(config={"chat": {"condenser": condenser, "tools": ["peek"]}})
    rig.model.on("chat", lambda request: "Noted" if request.messages[-1]["role"] == "tool" else calling("peek"))
    for number in range(40):
        await rig.say(f"message {number}: " + "words " * 700)
    await rig.say("thanks")

    assert max(call.input_tokens for call in await rig.calls()) < 13_500
    last = text_of(rig.model["chat"][-1])
    assert ("message 39:" in last, "message 0:" in last, "The summary" in last) == (True, False, condenser == "summary")
    assert "interrupted" not in "".join(map(text_of, rig.model["chat"]))
    loaded = await rig.read(lambda db: jobs.read(db, "talk", jobs.find(db, "talk").base_seq))
    assert (type(loaded[0][1]), len(loaded) < 100) == (Checkpoint, True)
    assert [turn.turn for turn in await rig.events("talk", TurnEnded)] == list(range(1, 42))


async def test_pictures_go_only_to_a_model_that_sees_and_old_ones_are_condensed(rig):
    def pictures(request):
        return text_of(request).count("data:image/png")

    await rig.open(config={"models": {"default": {"supports_vision": True}}})
    rig.model.on("chat", lambda r: Reply(text="Nice", usage=Usage(input_tokens=1500 * pictures(r), output_tokens=1)))
    Image.new("RGB", (4, 4)).save(png := io.BytesIO(), "PNG")
    for number in range(12):
        await rig.say("Look", sources=uploaded(rig, f"{number}.png", png.getvalue(), kind="image"))

    assert (pictures(rig.model["chat"][0]), max(map(pictures, rig.model["chat"])) <= 8) == (1, True)

    await rig.open(config={"models": {"default": {"supports_vision": False}}})
    await rig.say("And now?")
    assert (pictures(rig.model["chat"][-1]), "You can't see" in text_of(rig.model["chat"][-1])) == (0, True)


async def test_a_full_disk_inside_a_tool_delays_the_turn_and_is_not_the_tools_result(rig, monkeypatch):
    monkeypatch.setattr("engine.runners.advancing.STORE_RETRY_SECONDS", 0)
    monkeypatch.setattr("engine.runners.local.SWEEP_SECONDS", 0.05)
    await rig.open()
    refused, start = [], run_lifecycle.start

    def on_a_full_disk_at_first(*arguments):
        if not refused:
            refused.append(True)
            raise StoreUnavailable("The disk is full.")
        return start(*arguments)

    monkeypatch.setattr(run_lifecycle, "start", on_a_full_disk_at_first)
    rig.model.on("chat", calling("start_task", objective="Compare them"), "It failed")
    await rig.say("Compare them")
    assert (refused, len(rig.model["chat"]), (await last_run(rig)).end.state) == ([True], 1, "succeeded")


async def test_a_recent_conversation_is_not_read_again_unless_it_was_erased_meanwhile(rig, monkeypatch):
    await rig.open(adopts=False)
    await rig.say("one")
    decoded, decode = [], jobs.decode
    monkeypatch.setattr(jobs, "decode", lambda kind, *stored: decoded.append(kind) or decode(kind, *stored))
    await rig.hear("two")
    await rig.rested("talk")
    assert decoded == ["Heard"]

    await rig.write(lambda db: pruning.to_outline(db, jobs.find(db, "talk"), "erased:1"))
    await rig.say("three")
    assert [
        [without_time(message["content"]) for message in request.messages[1:]] for request in rig.model["chat"][1:]
    ] == [
        ["one", "Hello", "two"],
        ["three"],
    ]
