"""What a person does and sees in Discord's app."""

import re
import secrets
import time
from dataclasses import dataclass, field, replace

from tests.fakes.discord.world import DM, VOICE_MESSAGE, Channel, Message, now, snowflake, until


@dataclass(eq=False)
class Interaction:
    type: int
    channel: Channel
    id: str = field(default_factory=snowflake)
    token: str = field(default_factory=lambda: secrets.token_urlsafe(32))
    answer: int | None = None  # the type of the bot's first answer
    thinking: bool = False  # the app shows that the bot is still working on it
    shown: list[Message] = field(default_factory=list)
    form: dict | None = None

    async def answered(self):
        await until(lambda: self.answer and not self.thinking, "an answer to the interaction")
        return self

    async def shows(self, words):
        return await until(lambda: next((one for one in self.shown if words in one.text), None), repr(words))


@dataclass(eq=False)
class Person:
    discord: object
    account: dict
    dm: Channel
    place: Channel
    blocks_the_bot: bool = False

    @property
    def id(self):
        return self.account["id"]

    @property
    def mention(self):
        return f"<@{self.id}>"

    def within(self, channel):
        return replace(self, place=channel)

    def say(self, text="", *, files=(), reply_to=None, ping=True, forwarding=None, ago=0, **extra):
        message = Message(self.place, self.account, text, snowflake(time.time() - ago), files=list(files), extra=extra)
        message.reply_to, message.forwarded, message.mentions = reply_to, forwarding, self._mentioned(text)
        message.mentions += [reply_to.author] if reply_to and ping else []
        message.flags = VOICE_MESSAGE if any(file.seconds for file in files) else 0
        return self.discord.add(message)

    def edit(self, message, text):
        message.content, message.mentions, message.edited_at = text, self._mentioned(text), now()
        self.discord.announce("MESSAGE_UPDATE", message)

    def command(self, name, text=None):
        """Uses a slash command, which must be in the menu."""
        options = [{**option, "value": text} for option in self.discord.commands[name]["options"][:1] if text]
        resolved = {"users": {one["id"]: one for one in self._mentioned(text or "")}}
        return self._interact(2, self.place, {"name": name, "type": 1, "options": options, "resolved": resolved})

    def press(self, label, message=None):
        """Presses a button, by default on the latest message that has one with such a label."""
        for holder in [message] if message else reversed(self.heard):
            for shown, custom_id in holder.buttons.items():
                if label in shown:
                    data = {"component_type": 2, "custom_id": custom_id}
                    return self._interact(3, holder.channel, data, message=self.discord.show(holder))
        raise AssertionError(f"no button says {label!r}")

    def fill_in(self, interaction, text):
        [label] = interaction.form["components"]
        filled = {"type": 18, "component": {"type": 4, "custom_id": label["component"]["custom_id"], "value": text}}
        return self._interact(5, self.place, {"custom_id": interaction.form["custom_id"], "components": [filled]})

    @property
    def heard(self):
        """The bot's messages here and in the threads here, oldest first."""
        return [one for one in self.discord.from_bot() if self.place in (one.channel, one.channel.parent)]

    async def sees(self, words):
        """Waits for a message of the bot that has these words in its text, a button or a file's name."""

        def has_them(message):
            return any(words in text for text in (message.text, *message.buttons, *(f.name for f in message.files)))

        return await until(
            lambda: next(filter(has_them, reversed(self.heard)), None),
            lambda: f"{words!r} among {[message.text for message in self.heard]}",
        )

    def _mentioned(self, text):
        known = {self.discord.bot["id"]: self.discord.bot, **{i: one.account for i, one in self.discord.people.items()}}
        return [known[id_] for id_ in re.findall(r"<@!?(\d+)>", text) if id_ in known]

    def _interact(self, kind, channel, data, **more):
        discord, interaction = self.discord, Interaction(kind, channel)
        discord.interactions[interaction.token] = interaction
        in_guild = {"guild_id": discord.guild["id"], "member": {"user": self.account}}
        event = {
            "id": interaction.id,
            "application_id": discord.application["id"],
            "type": kind,
            "token": interaction.token,
            "channel": channel.as_json(discord.guild["id"]),
            "app_permissions": str(int(channel.granted)),
            "data": data,
            "locale": self.discord.locales.get(self.account["id"], "en-US"),
            **({"user": self.account} if channel.type == DM else in_guild),
            **more,
        }
        discord.gateway.dispatch("INTERACTION_CREATE", event)
        return interaction
