"""A provider's cache serves the part of a request that repeats an earlier one: first its tools, then its messages."""

import json
import re
import time
from itertools import pairwise

import pytest

from engine.prompts import instructions
from engine.services import DAY
from tests.fakes.provider import call, together, verdict

STAGES = ("plan", "execute", "verify", "compose", "check")
CONTEXT, CRITERION = "We sell kites.", "Uses metres"
BLUEPRINT = {"default": {"context": CONTEXT, "criteria": [CRITERION]}}


@pytest.fixture(params=["openai/fake", "anthropic/claude-fake"])
def models(request, provider):
    return {"default": provider.settings(request.param)}


def blocks(seen):
    """In the order that a cache reads them, without the marks that say where to cache."""

    def unmarked(found):
        return {key: value for key, value in found.items() if key != "cache_control"}

    def plain(part):
        return json.dumps(json.loads(json.dumps(part), object_hook=unmarked))

    head = [plain(seen.body.get(name)) for name in ("tools", "tool_choice", "system")]
    # Anthropic joins neighbouring messages of one role, so each part counts by itself.
    parts = [
        {**message, "content": part}
        for message in seen.messages
        for part in (message["content"] if isinstance(message.get("content"), list) else [message.get("content")])
    ]
    return [*head, *map(plain, parts)]


def without_clock(parts):
    return [*parts[:-1], re.sub(r"\d\d:\d\d", "", parts[-1])]


def system_text(seen):
    return seen.body["system"][0]["text"] if "system" in seen.body else seen.messages[0]["content"]


def assert_each_extends_the_last(requests):
    for earlier, later in pairwise(map(blocks, requests)):
        assert later[: len(earlier)] == earlier
        assert len(later) > len(earlier)


async def test_a_conversation_only_grows_across_tools_a_run_and_a_restart(purser, provider, models, ada):
    await purser.start(models=models)
    searching, starting = call("search_past", query="kites"), call("start_task", objective="Compare two kites")
    provider.next("Hello", searching, "Nothing yet", starting, stage="chat")
    for words in ("hi", "what did I say about kites?", "compare two", "thanks"):
        await ada.say(words)
        await purser.settle()
    await purser.restart()
    await ada.say("bye")
    await ada.other("Ben").say("hi")
    await purser.settle()

    [bens] = [seen for seen in provider.seen(stage="chat")[1:] if seen.last == "hi"]
    adas = [seen for seen in provider.seen(stage="chat") if seen is not bens]
    assert (len(adas), "The composed answer" in adas[-1].text) == (6, True)
    assert_each_extends_the_last(adas)
    # The two greetings are sent seconds apart, so their stamps may name different minutes.
    assert without_clock(blocks(bens)) == without_clock(blocks(adas[0]))


async def test_a_nodes_loop_only_grows_across_consent_a_correction_and_a_restart(purser, provider, models, ada):
    reading = together(call("read_file", path="notes.txt"), call("read_file", path="missing.txt"))
    writing = call("edit_file", action="create", path="notes.txt", text="Notes")
    provider.next(call("read_file", path="notes.txt"), writing, reading, stage="execute")
    await purser.start(models=models, blueprints={"default": {"permissions": {"everyone": {"edit_file": "ask"}}}})
    await ada.command("run Compare two kites")
    await ada.sees("May I call")
    await purser.restart()
    await ada.command("steer Use metres")
    await ada.press("Allow")
    await ada.sees("The composed answer")

    requests = provider.seen(stage="execute")
    assert (len(requests), "Use metres" in requests[-1].text) == (4, True)
    assert_each_extends_the_last(requests)


async def test_a_stage_begins_the_same_for_every_node_try_run_person_and_day(purser, provider, models, ada):
    provider.nodes = 2
    provider.next(verdict(False, "Too short"), stage="verify")
    provider.next(verdict(False, "Too long"), stage="check")
    await purser.start(models=models, blueprints=BLUEPRINT)
    await ada.command("run Compare two kites")
    await ada.sees("The composed answer")
    await ada.other("Ben").command("run Price a reel")
    await ada.other("Ben").sees("The composed answer")
    today = list(provider.requests)
    purser.clock = lambda: time.time() + DAY
    await ada.other("Olga").command("run Name a knot")
    await ada.other("Olga").sees("The composed answer")

    for stage in STAGES:
        requests = provider.seen(stage=stage)
        assert len({seen.run for seen in requests}) == 3
        assert len({json.dumps(seen.body.get("tools")) for seen in requests}) == 1
        assert len({system_text(seen) for seen in today if seen.stage == stage}) == 1
        [shared] = {system_text(seen).partition("Today is")[0] for seen in requests}
        assert all(words in shared for words in (instructions(stage), CONTEXT, CRITERION)), stage
