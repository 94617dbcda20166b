"""Each message is worded for the chat that it goes to. Stand-in catalogues tag each phrase with a language."""

from dataclasses import replace
from gettext import NullTranslations

import pytest

from bot.cards import run as cards
from bot.records import chats
from channels.messages import Address
from engine.events import RunEnded
from engine.run.state import RunState
from purser_common.language import LANGUAGES, phrase, speaking
from purser_common.language.locales import ENGLISH, locale


class Tagging(NullTranslations):
    def __init__(self, language):
        super().__init__()
        self.language = language

    def gettext(self, message):
        return f"{self.language}→{message}"

    def pgettext(self, context, message):
        return self.gettext(message)

    def ngettext(self, one, many, count):
        return self.gettext(super().ngettext(one, many, count))


@pytest.fixture(autouse=True)
def _tagging_catalogues(monkeypatch):
    for language in LANGUAGES.keys() - {ENGLISH}:
        monkeypatch.setattr(locale(language), "catalogue", Tagging(language))


async def choose(purser, person, language):
    channel, _, chat = person.person.partition(":")
    await purser.write(lambda connection: chats.use_language(connection, Address(channel=channel, chat=chat), language))


async def test_a_question_and_its_outcome_are_in_the_language_of_each_chat_that_shows_them(purser, ada):
    notify = [{"via": "telegram", "on": ["approval", "finish"]}]
    await purser.start(language="de", blueprints={"default": {"budget": {"cap_usd": 0.001}, "notify": notify}})
    await choose(purser, ada, "ru")
    group = ada.in_group()
    await group.command("run compare X and Y")
    await group.sees("de→The next step could pass the cap")
    await ada.sees("ru→The next step could pass the cap")

    await ada.press("ru→Approve")
    await group.sees("de→Ada raised the cap")
    await ada.sees("ru→Ada raised the cap")
    assert not group.showing("ru→")
    assert not ada.showing("de→")


async def test_a_private_chat_has_its_persons_language_from_the_first_message(purser, ada, ada_on_slack):
    ada.user = replace(ada.user, language_code="zh-hans")
    purser.slack.users = {"UADA": {"locale": "es-ES"}}
    await purser.start()
    for person, language in ((ada, "zh"), (ada_on_slack, "es")):
        await person.command("run compare X and Y")
        await purser.settle()
        assert person.showing(f"{language}→Finished")
        assert all(f"{language}→" in text for text in person.texts if "The composed answer" not in text)


async def test_a_finish_line_translates_a_stored_phrase_and_shows_an_older_reason_as_it_is(purser, ada):
    await purser.start()
    await ada.command("run compare X and Y")
    await purser.settle()
    [run] = await purser.runs()
    state = await purser.read(lambda connection: RunState.load(connection, run.id))
    stored = state.end.model_dump(mode="json") | {"state": "failed"}

    def finish_line(reason):
        state.end = RunEnded.model_validate_json(RunEnded(**stored | {"reason": reason}).model_dump_json())
        with speaking("de"):
            return cards.finish(run, state).markdown.splitlines()

    assert "It broke" in finish_line("It broke")
    assert "de→It broke" in finish_line(phrase("It broke"))


async def test_telegram_gets_a_menu_for_each_language_and_the_configs_for_everyone_else(purser, telegram, monkeypatch):
    monkeypatch.setattr("channels.telegram.channel.TRANSLATED_MENUS_AFTER_SECONDS", 0)
    await purser.start(language="de")
    await telegram.until(lambda: telegram.menus.keys() == LANGUAGES.keys())
    english = telegram.menus["en"]["run"]
    assert telegram.commands["run"] == f"de→{english}"
    assert telegram.menus["zh"]["run"] == f"zh→{english}"


async def test_a_start_sets_the_default_menu_and_answers_before_the_other_menus(purser, ada, telegram, monkeypatch):
    monkeypatch.setattr("channels.telegram.channel.TRANSLATED_MENUS_AFTER_SECONDS", 3600)
    await purser.start()
    await telegram.until(lambda: telegram.commands)
    await ada.command("run compare X and Y")
    await ada.sees("Finished")
    assert not telegram.menus
