"""Discord's REST API, gateway and file server on loopback, with the people on their other side.

    async with FakeDiscord() as discord:  # point the bot at discord.url, with discord.token
        ada = discord.user("Ada")
        ada.say("hello")                                    # in her DM with the bot
        general = ada.within(discord.channel("general"))
        await general.command("run", "compare two things").answered()
        card = await general.sees("Planning")
        general.press("Stop")
        ada.within(card.thread).say(f"{discord.mention} shorter, please")

It follows Discord's developer documentation for version 10. The application has no privileged intent.
"""

from tests.fakes.discord.server import FakeDiscord
from tests.fakes.discord.world import Permission, Upload, until

__all__ = ["FakeDiscord", "Permission", "Upload", "until"]
