"""Under cron the config's variables are unset. A command that only changes stored data works all the same."""

from bot.records import schedules


async def test_a_pause_is_told_in_the_configs_language(purser, ada, cli):
    await purser.start(language="de")
    await ada.command("schedule every day at 9 sum up the news")
    await ada.press("Speichern")
    await purser.settle()
    [schedule], before = await purser.read(schedules.search), ada.texts

    purser.write_config(secrets={"NAME": "${NOT_SET_ANYWHERE}"})
    await cli("schedules", "pause", schedule.id)

    await ada.sees("ausiert")
    assert not any("ausiert" in text for text in before)
