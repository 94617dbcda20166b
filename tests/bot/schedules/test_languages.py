"""Schedules for people who don't write English."""

from datetime import UTC

import pytest

from bot.records import schedules
from bot.schedule_parser import parse
from bot.schedule_parser.timing import Cron
from engine.values import Refusal
from purser_common.language import Phrase, phrase, speaking, translated
from tests.fakes.provider import call
from tests.fakes.slack import until

NOW = 1_800_000_000


@pytest.mark.parametrize(
    ("language", "reminder", "text", "schedule", "objective", "in_may"),
    [
        ("ru", "Напомни 3 мая полить цветы", "полить цветы", "По пятницам в 14 подводи итоги", "Подведи итоги", "мая"),
        ("zh", "5月3日提醒我浇花", "浇花", "每周五下午两点总结本周", "总结本周", "5月3日"),
        ("de", "Erinnere mich am 3. Mai ans Gießen", "Gießen", "Zieh freitags um 14 Bilanz", "Zieh Bilanz", "3. Mai"),
        ("es", "Recuérdame regar el 3 de mayo", "regar", "Resume la semana los viernes a las 14", "Resume", "3 may"),
    ],
    ids=["ru", "zh", "de", "es"],
)
async def test_a_request_in_any_language_makes_a_reminder_and_a_schedule(
    purser, provider, ada, language, reminder, text, schedule, objective, in_may
):
    await purser.start()
    await ada.command(f"language {language}")
    provider.next(call("remind", when="on 3 May at 8", text=text), stage="chat")
    await ada.say(reminder)
    assert in_may in (await ada.sees(text)).text

    provider.next(call("propose_schedule", when="every Friday at 14", objective=objective), stage="chat")
    await ada.say(schedule)
    card = await ada.sees(objective)
    await ada.press_payload(card, next(payload for payload in card.buttons.values() if ":save:" in payload))
    await until(lambda: not ada.showing(objective)[-1].buttons, "the schedule to be saved")
    made = {one.kind: one for one in await purser.read(schedules.search)}
    assert (made["reminder"].objective, made["run"].objective) == (text, objective)
    assert made["run"].timing == Cron(lines=("0 14 * * 5",))

    provider.next(call("schedules", action="list"), stage="chat")
    await ada.say("?")
    assert "Runs at 14:00 on Friday" in (await provider.arrival(4, stage="chat")).last


async def test_a_schedule_is_listed_in_the_language_that_the_chat_has_now(purser, calendar, ada):
    await purser.start()
    await calendar.save(ada, "every Thursday at 9:15 sum up the news")
    await ada.command("language ru")
    await ada.command("schedules")
    await until(lambda: any("чт" in text and "Thu" not in text for text in ada.texts), "the list in Russian")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("0 9 * * *", "every day at 09:00"),
        ("30 9,17 * * 1-5", "from Monday to Friday at 09:30, 17:30"),
        ("0 9 * * 1,7", "every Mon, Sun at 09:00"),
        ("*/15 * * * *", "every 15 minutes"),
        ("0 * * * *", "every hour"),
        ("0 */6 * * 6", "every 6 hours, every Sat"),
        ("0 9 1,15,L * *", "on day 1, 15 of every month, on the last day of every month at 09:00"),
        ("0 9 * * 2#2", "on Tue number 2 of every month at 09:00"),
        ("0 9 * * 5L", "on the last Fri of every month at 09:00"),
        ("0 9 29 2 *", "every year on 29 February at 09:00"),
        ("0 */7 * * *", "by the cron line 0 */7 * * *"),
        ("30 9-17 * jan mon", "by the cron line 30 9-17 * jan mon"),
        ("0 9 1 * 1", "by the cron line 0 9 1 * 1"),
    ],
)
def test_a_cron_line_has_words_that_can_be_translated(line, words):
    assert Phrase(Cron(lines=(line,)).words.recipe["otherwise"]) == words


def test_inside_a_sentence_english_keeps_cronsims_words():
    assert phrase("<{timing}>", timing=Cron(lines=("0 9 * * 1-5",)).words) == "<at 09:00 on Monday through Friday>"


def test_a_refusal_is_english_until_it_is_translated():
    with speaking("ru"), pytest.raises(Refusal, match="there is no 31 February in 2028") as refused:
        parse.read("on 31 February 2028", NOW, UTC)
    with speaking("ru"):
        assert "февр" in translated(str(refused.value))
