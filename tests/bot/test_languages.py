"""Which language a chat has, and the words that work in every one."""

from functools import partial

import pytest

from bot.chat import access
from bot.chat.commands import catalog
from bot.records import chats
from channels.messages import Address, Command
from engine.conversation.links import KnownLinks
from purser_common.language import current
from tests.fakes.provider import call

TIGHT = {"default": {"budget": {"cap_usd": 0.001}}}
NOTHING_SPENT = {"en": "$0.00", "de": "0,00\xa0$", "es": "0,00\xa0US$", "zh": "US$0.00"}


def send(person, text, platform_language):
    sender = {"id": person.id, "is_bot": False, "first_name": person.name, "language_code": platform_language}
    person.user.say(text, **{"from": sender})


async def language_shown(person, platform_language="fr"):
    """Tells the language by the form of an amount, which no catalogue's wording changes."""
    before = len(person.messages)
    send(person, "/usage", platform_language)
    await person.server.until(lambda: len(person.messages) > before)
    return max((code for code, zero in NOTHING_SPENT.items() if zero in person.texts[-1]), key=_length_of_zero)


def _length_of_zero(code):
    return len(NOTHING_SPENT[code])


async def choose(person, name):
    before = len(person.messages)
    await person.command(f"language {name}")
    await person.server.until(lambda: len(person.messages) > before)


async def test_a_choice_comes_before_the_platforms_setting_and_that_before_the_config(purser, ada):
    await purser.start(language="es")
    assert await language_shown(ada, "fr") == "es"
    assert await language_shown(ada, "de-AT") == "de"
    await choose(ada, "zh")
    assert await language_shown(ada, "de-AT") == "zh"
    await choose(ada, "auto")
    assert await language_shown(ada, "de-AT") == "de"


async def test_a_group_has_one_language_and_its_threads_follow_it(purser, ada):
    ada_here, ben_here = ada.in_group(), ada.other("Ben").in_group()
    await purser.start()
    assert await language_shown(ada_here, "es") == "en"
    await choose(ben_here, "Deutsch")
    assert await language_shown(ada_here, "es") == "de"
    assert await language_shown(ada, "es") == "es"
    thread = Address(channel="telegram", chat=str(ada_here.user.chat), thread="7")
    assert await purser.read(partial(chats.language, default=purser.gateway.context.config, address=thread)) == "de"
    await choose(ada.in_group(topic=7), "zh")
    assert await language_shown(ben_here) == "zh"


async def test_a_language_that_purser_lacks_is_refused_and_changes_nothing(purser, ada):
    await purser.start()
    await choose(ada, "de")
    await choose(ada, "klingon")
    assert "klingon" in ada.texts[-1]
    assert "en, de, es, ru, zh" in ada.texts[-1]
    assert await language_shown(ada) == "de"


async def test_a_stranger_is_paired_in_their_platforms_language(purser, ada, monkeypatch):
    spoken, request_pairing = [], access.request_pairing
    monkeypatch.setattr(access, "request_pairing", lambda *args: spoken.append(current()) or request_pairing(*args))
    await purser.start(language="es")
    send(eve := ada.other("Eve"), "привет", "ru")
    await eve.server.until(lambda: eve.messages)
    assert spoken == ["ru"]


@pytest.mark.parametrize("text", ["Stop!", "Stopp.", "¡Para!", "СТОП!", "/стоп", "停止。", "停！"])
def test_stop_needs_no_mention_in_any_language(text):
    assert catalog.menu().in_message(text, mentioned=False, private=False) == Command(name="stop")


@pytest.mark.parametrize(
    "text", ["para 2025", "halt mal die Zahlen fest", "停止日期是哪天", "alto", "language matters"]
)
def test_a_sentence_that_begins_like_a_command_is_none(text):
    assert catalog.menu().in_message(text, mentioned=True, private=True) is None


def test_the_language_can_be_chosen_by_a_mention():
    assert catalog.menu().in_message("language de", mentioned=True, private=False) == Command(
        name="language", argument="de"
    )


@pytest.mark.parametrize("word", ["Abbrechen!", "¡Alto!", "Стоп", "取消。"])
async def test_a_lone_word_of_any_language_stops_ones_own_run(purser, provider, anyone, word):
    provider.hold(stage="plan")
    await purser.start()
    await anyone.command("run compare X and Y")
    await provider.arrival()
    await anyone.say(word)
    await anyone.sees("Ada stopped it.")
    assert not provider.seen(stage="chat")


async def test_a_typed_yes_approves_nothing_in_any_language(purser, provider, ada):
    await purser.start(blueprints=TIGHT)
    await ada.command("run compare X and Y")
    question = await ada.sees("The next step could pass the cap")
    for word in ("Ja!", "¡Sí!", "Да.", "好的。"):
        await ada.say(word, reply_to=question)
    for word in ("Genehmigen", "aprobar", "Разрешить", "批准！"):
        await ada.say(word)
    await ada.server.until(lambda: len(ada.showing("press a button on the question")) == 8)
    assert [run.state for run in await purser.runs()] == ["waiting"]
    assert not provider.requests


async def test_the_chat_agent_may_keep_words_that_were_written_without_spaces(purser, provider, ada):
    await purser.start()
    provider.next(call("memory", action="add", target="user", text="我对花生过敏"), stage="chat")
    await ada.upload("menu.txt", b"satay", "请记住我对花生过敏。")
    await provider.arrival(2, stage="chat")
    assert "Done. USER.md" in provider.seen(stage="chat")[1].last


def test_the_chat_agent_may_fetch_an_address_from_inside_a_chinese_sentence():
    known = KnownLinks()
    known.add_from_person("看看example.org/prices的价格")
    assert known.allowed("example.org/prices") == "https://example.org/prices"
