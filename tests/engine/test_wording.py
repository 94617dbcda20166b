"""A phrase that the engine makes can still be translated when a chat shows it, whatever lay in between."""

import json
from gettext import NullTranslations

import pytest

from engine import events
from engine.agent.outcomes import Failed
from engine.capacity import UNLIMITED
from engine.files.sources.intake import add_source, text_and_notes
from engine.money import cost_in_words
from engine.requester import Requester
from engine.run import endings
from engine.run.state import NodeState, RunState
from engine.schema.messages import ToolCall
from engine.schema.plan import Node
from engine.schema.question import SignInQuestion
from engine.schema.trace import Finding, passed_on
from engine.secrets import Masker
from engine.store.text import mended
from engine.values import Refusal, did_you_mean, shortened
from purser_common.language import phrase, speaking, translated
from purser_common.language.locales import locale

ADA = Requester(person="telegram:1", name="Ada")
STOPPED = phrase("{who} stopped it.", who="Ada")


class Bracketing(NullTranslations):
    """Stands in for a catalogue, so that these tests don't depend on anyone's translation."""

    def gettext(self, message):
        return f"«{message}»"


@pytest.fixture(autouse=True)
def catalogue(monkeypatch):
    monkeypatch.setattr(locale("de"), "catalogue", Bracketing())


def said(text):
    with speaking("de"):
        return translated(text).replace("\xa0", " ")


def stored(event):
    return events.decode(type(event).__name__, event.VERSION, event.model_dump_json())


FOUND = Finding(text="5", kind="count", start=0, end=1, traced=True, where=STOPPED)
QUESTION = SignInQuestion(
    id="q", requester=ADA, expires_at=1, call=ToolCall(id="c", name="t", arguments="{}"), text=STOPPED
)
CHECKPOINT = events.Checkpoint(
    turns=1, system="", summary="", steps=(), sources=(), reports=(), traced=passed_on([FOUND])
)


@pytest.mark.parametrize(
    ("event", "text_of"),
    [
        (events.RunEnded(state="stopped", reason=STOPPED), lambda event: event.reason),
        (events.TurnEnded(turn=1, speaker=ADA).model_copy(update={"text": STOPPED}), lambda event: event.text),
        (events.WentOffline(reason=STOPPED), lambda event: event.reason),
        (events.NodeAbandoned(node="a", reason=STOPPED), lambda event: event.reason),
        (events.Gathered(sources=(), problems=("plain", STOPPED)), lambda event: event.problems[1]),
        (events.Gathered(sources=(), caveat=STOPPED), lambda event: event.caveat),
        (events.Traced(node=None, findings=(), documents={"a": (FOUND,)}), lambda event: event.everything[0][1].where),
        (events.Asked(question=QUESTION), lambda event: event.question.text),
        (CHECKPOINT, lambda event: event.traced[0].where),
    ],
)
def test_an_event_keeps_its_phrase_in_the_journal(event, text_of):
    for kept in (stored(event), stored(stored(event)), stored(mended(event))):
        assert kept == event
        assert (text_of(kept), said(text_of(kept))) == ("Ada stopped it.", "«Ada stopped it.»")


def test_an_event_of_an_older_release_reads_as_it_was_stored():
    ended = events.decode("RunEnded", 1, '{"at": 1, "state": "stopped", "reason": "Ada stopped it."}')
    assert said(ended.reason) == "Ada stopped it."


def test_what_is_shown_to_programs_has_no_wording():
    ended = events.RunEnded(state="stopped", reason=STOPPED)
    assert ended.model_dump(mode="json", include={"reason"}) == {"reason": "Ada stopped it."}
    assert "wording" not in FOUND.model_dump()


@pytest.mark.parametrize("change", [lambda text: "", lambda text: shortened(text, 20), Masker(["a-long-secret"])])
def test_text_that_is_taken_out_is_not_kept_in_the_wording(change):
    ended = events.RunEnded(state="failed", reason=phrase("The provider said {what}", what="a-long-secret"))
    assert "a-long-secret" not in ended.model_copy(update={"reason": change(ended.reason)}).model_dump_json()


def test_a_phrase_with_half_a_character_can_be_stored():
    ended = events.RunEnded(state="stopped").model_copy(update={"reason": phrase("{who} stopped it.", who="\ud83d")})
    assert json.loads(mended(ended).model_dump_json())["reason"] == "\ufffd stopped it."


def test_helpers_pass_phrases_on():
    assert said(shortened(STOPPED, 80)) == "«Ada stopped it.»"
    assert said(did_you_mean("halp", ["help"])) == " «Did you mean help?»"
    assert said(cost_in_words(300_000, 100_000, 500_000)) == (
        "«at most «0,30 $ of 0,50 $»» («0,20 $ billed, 0,10 $ assumed»)"
    )
    assert said(endings.stage_failed("plan", Failed(phrase("it broke"))).reason) == "«Planning failed: «it broke».»"


@pytest.mark.parametrize(
    ("reason", "english", "other"),
    [
        (phrase("it broke"), "it broke.", "«it broke»."),
        (phrase("It is down."), "It is down.", "«It is down.»"),
        (phrase("It is down. It said {what}.", what="private"), "It is down.", "It is down."),
    ],
)
def test_a_run_ends_with_the_phrase_of_its_abandoned_node(reason, english, other):
    state = RunState()
    state.nodes["a"] = NodeState(Node(id="a", title="Sum", task="Add", produces="text"))
    state.apply(stored(events.NodeAbandoned(node="a", reason=reason)))
    ended = stored(endings.node_lost(state))
    assert ended.reason == f"“Sum” could not be finished: {english}"
    assert said(ended.reason) == f"«“Sum” could not be finished: {other}»"
    assert "private" not in ended.model_dump_json()


async def test_the_readers_refusals_and_notes_come_out_of_its_process_as_phrases(tmp_path):
    with pytest.raises(Refusal) as refused:
        await add_source(tmp_path, "empty.txt", b"")
    assert said(str(refused.value)) == "«Can't read empty.txt. «It is empty.»»"
    _, [note] = await text_and_notes("old.txt", "Grüße aus Köln, schöne Straße".encode("cp1252"), UNLIMITED)
    assert said(note) == f"«{note}»"
