import copy
import pickle
from datetime import datetime

import pytest

from engine.money import dollars
from engine.schema.worded import Worded
from engine.secrets import Masker
from engine.values import Refusal
from purser_common.language import (
    date_in_words,
    gettext,
    joined,
    language_of,
    phrase,
    plural_phrase,
    speaking,
    translated,
)


def said(text, language):
    with speaking(language):
        return translated(text).replace("\xa0", " ")


@pytest.mark.parametrize(
    ("language", "large", "small", "count", "day"),
    [
        ("en", "$12,345.50", "$0.0043", "12,345", "Tue 5 Jan"),
        ("de", "12.345,50 $", "0,0043 $", "12.345", "Di., 5. Jan."),
        ("es", "12.345,50 US$", "0,0043 US$", "12.345", "mar, 5 ene"),
        ("ru", "12 345,50 $", "0,0043 $", "12 345", "вт, 5 янв."),
        ("zh", "US$12,345.50", "US$0.0043", "12,345", "1月5日周二"),
    ],
)
def test_amounts_numbers_and_dates_take_the_locales_form(language, large, small, count, day):
    when = date_in_words(datetime.fromisoformat("2027-01-05T09:00+01:00"), "MMMEd", "Tue 5 Jan")
    text = phrase("{a}|{b}|{c}|{d}", a=dollars(12_345_500_000), b=dollars(4300), c=12345, d=when)
    assert said(text, language).split("|") == [large, small, count, day]


def test_a_phrase_is_english_whatever_is_being_spoken():
    with speaking("de"):
        assert phrase("Over {cap}", cap=dollars(500_000)) == "Over $0.50"
    assert [plural_phrase("{count} cog", "{count} cogs", count) for count in (1, 1200)] == ["1 cog", "1,200 cogs"]


def test_a_value_is_never_read_as_a_template():
    assert gettext("Got {text}", text="{text} {0.__class__} %s") == "Got {text} {0.__class__} %s"


def test_a_phrase_survives_an_error_a_copy_and_a_pickle():
    text = phrase("Over {cap}", cap=dollars(500_000))
    for kept in (
        str(Refusal(text)),
        copy.deepcopy(text),
        pickle.loads(pickle.dumps(text)),
        Masker(["unrelated"])(text),
    ):
        assert (kept, said(kept, "de")) == ("Over $0.50", "Over 0,50 $")


def test_a_masked_phrase_keeps_no_secret_for_later():
    masked = Masker(["a-long-secret"])(phrase("Refused {key}", key="a-long-secret"))
    assert said(masked, "de") == "Refused [secret]"


class Note(Worded):
    reason: str = ""
    problems: tuple[str, ...] = ()


def test_a_stored_phrase_is_translated_after_it_is_read():
    cap = dollars(500_000)
    note = Note.model_validate_json(Note(reason=joined(["Over", None, cap]), problems=("plain", cap)).model_dump_json())
    assert note == Note(reason="Over $0.50", problems=("plain", "$0.50"))
    assert [said(text, "de") for text in (note.reason, *note.problems)] == ["Over 0,50 $", "plain", "0,50 $"]
    assert note.model_copy(update={"reason": "", "problems": ()}).model_dump() == {"reason": "", "problems": ()}


def test_text_that_was_stored_without_a_phrase_shows_as_it_is():
    assert said(Note.model_validate_json('{"reason": "Over $0.50"}').reason, "de") == "Over $0.50"


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("de-AT", "de"),
        ("zh_Hans", "zh"),
        (" ES-419", "es"),
        ("Русский", "ru"),
        ("german", "de"),
        ("fr", None),
        ("", None),
    ],
)
def test_a_language_is_known_by_its_tag_or_name(text, code):
    assert language_of(text) == code
