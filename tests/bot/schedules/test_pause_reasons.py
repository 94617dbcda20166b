from gettext import NullTranslations

from bot.actions.schedules import changes
from bot.records import chats
from engine.requester import Requester
from purser_common.language import speaking, translated
from purser_common.language.locales import locale


class Bracketing(NullTranslations):
    def gettext(self, message):
        return f"«{message}»"


async def test_a_pause_from_the_command_line_is_told_and_kept_in_the_chats_language(purser, calendar, ada, monkeypatch):
    monkeypatch.setattr(locale("de"), "catalogue", Bracketing())
    await purser.start()
    calendar.set("2026-01-05 12:00Z")
    saved = await calendar.save(ada, "every day at 9 sum up the news")
    await purser.write(lambda connection: chats.use_language(connection, saved.address, "de"))
    operator = Requester(person="terminal:root", place="terminal", admin=True)
    await purser.gateway.context.do(changes.pause, operator, saved.id)
    await ada.sees("«An admin paused Ada")
    because = (await calendar.schedule()).paused_because
    with speaking("de"):
        assert (because, translated(because)) == ("An admin paused it from the command line.", f"«{because}»")
