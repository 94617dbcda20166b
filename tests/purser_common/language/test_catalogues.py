"""Each catalogue has every phrase of the code, in a form that can be shown."""

import re
from string import Formatter

import pytest

from purser_common.language import gettext, ngettext, speaking
from tests.purser_common.language.catalogues import (
    TRANSLATED,
    catalogue,
    forms,
    in_the_code,
    is_translated,
    marked_calls,
)

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("catalogues")]
each_language = pytest.mark.parametrize("language", TRANSLATED)

LONGEST_LABEL = 30  # Slack takes 75 characters and Discord 80, but Slack cuts a label off at about 30
LONGEST_MENU_ENTRY = 100  # on Discord; Telegram takes 256
A_VALUE = "1 000,00 US$"


def names(template):
    return {field[1:] for field in Formatter().parse(template) if field[1] is not None}


def translations(language):
    return [(message, text) for message in catalogue(language) if message.id for text in forms(message.string) if text]


@each_language
def test_no_phrase_is_missing_or_left_over(language):
    ours = {(message.context, message.id) for message in in_the_code() if message.id}
    theirs = {(message.context, message.id) for message in catalogue(language) if message.id and is_translated(message)}
    assert ours
    assert (ours - theirs, theirs - ours) == (set(), set()), "Run scripts/phrases, and translate what it adds."


@each_language
def test_placeholders_and_markdown_are_kept(language):
    broken = []
    for message, text in translations(language):
        english = forms(message.id)[-1]
        # A plural's form may do without its number, as "once" does, or show it where the English doesn't.
        optional = names("{count}") if message.pluralizable else set()
        marks = [text.count(mark) == english.count(mark) for mark in ("**", "`", "](")]
        if names(text) - optional != names(english) - optional or not all(marks):
            broken.append(text)
    assert not broken


@each_language
def test_labels_and_menu_entries_fit_every_platform(language):
    labels = [text for message, text in translations(language) if message.context == "button"]
    menu = [text for message, text in translations(language) if "menu" in " ".join(message.auto_comments).lower()]
    assert labels
    assert menu
    assert not [text for text in labels if len(re.sub(r"{\w+}", A_VALUE, text)) > LONGEST_LABEL]
    assert not [text for text in menu if len(text) > LONGEST_MENU_ENTRY]


@each_language
def test_the_catalogue_is_used_with_its_plural_rule(language):
    with speaking(language):
        assert "language" not in gettext("The language here is now {name}.", name="")
        kinds = {re.sub(r"\d", "", ngettext("{count} day", "{count} days", count)) for count in (1, 2, 5, 21)}
    assert len(kinds) == {"ru": 3, "zh": 1}.get(language, 2)


def test_each_call_gives_the_values_that_its_text_names():
    """A missing value would be an error only when someone is to be told."""
    wrong = []
    for file, texts, _, call in marked_calls():
        given = {keyword.arg for keyword in call.keywords} | ({"count"} if "many" in texts else set())
        needed = {name for role in ("one", "many") for name, _, _ in names(texts.get(role, ""))}
        if None not in given and not needed <= given:
            wrong.append(f"{file}:{call.lineno}")
    assert not wrong
