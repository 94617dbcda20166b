"""Slash commands, presses and forms. Each is stored first, and then answered within the three seconds allowed.

The answer is only a receipt. Purser's reply is an ordinary message, since an interaction's token soon expires, and
since Discord hides from the bot what people write in reply to such an answer.
"""

import asyncio
import time

import structlog

from channels.base import Commands, Receive
from channels.discord import content, intake, permissions, rendering
from channels.discord.api import Api, Json
from channels.discord.places import Places, time_of
from channels.errors import ChannelError
from channels.messages import Command, Form, Incoming, Press, Sender
from purser_common.language import gettext, language_of, phrase, speaking, translated

log = structlog.get_logger()

FORM_SECONDS = 1.5  # A form has to be the first answer, so a bare command waits this long for Purser to ask for one.
NOT_STORED = phrase("Purser could not store that, so nothing was done. Please try again.")

_COMMAND, _PRESS, _FORM = 2, 3, 5  # the types of interaction
_SAY, _WAIT, _ACKNOWLEDGE, _OPEN_FORM = 4, 5, 6, 9  # the types of answer
_FOLLOW_UP = "/webhooks/{webhook_id}/{webhook_token}"


class Interactions:
    def __init__(self, api: Api, places: Places, receive: Receive, commands: Commands) -> None:
        self._api, self._places, self._receive, self._commands = api, places, receive, commands
        self._under_way: dict[str, asyncio.Task[None]] = {}
        self._may_get_a_form: dict[str, Json] = {}

    def take(self, interaction: Json) -> None:
        key = interaction["id"]
        if interaction["type"] in (_COMMAND, _PRESS, _FORM) and key not in self._under_way:
            self._under_way[key] = task = asyncio.create_task(self._handle(interaction))
            task.add_done_callback(lambda _: self._under_way.pop(key))

    async def stop(self) -> None:
        tasks = list(self._under_way.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def open_form(self, about: Incoming, form: Form) -> bool:
        if interaction := self._may_get_a_form.pop(about.key, None):
            await self._answer(interaction, _OPEN_FORM, rendering.modal(form))
        return interaction is not None

    async def toast(self, about: Incoming, text: str) -> bool:
        if not about.token:
            return False
        if answering := self._under_way.get(about.key):  # Discord takes no follow-up before the answer.
            await asyncio.wait([answering])
        if text:
            application, _, token = about.token.partition(" ")
            await self._api.call(
                "POST", _FOLLOW_UP, rendering.notice(text), webhook_id=application, webhook_token=token
            )
        return True

    async def _handle(self, interaction: Json) -> None:
        try:
            # Only the person sees these answers, and the chat's language is in a database that may be the trouble.
            with speaking(language_of(interaction.get("locale") or "") or self._commands.language):
                await self._store_and_answer(interaction)
        except ChannelError as error:
            log.info("a Discord interaction was not answered", reason=str(error))
        except intake.UNREADABLE as error:  # The error's text would quote it.
            log.warning("skipped an unreadable Discord interaction", error=type(error).__name__)
        finally:
            self._may_get_a_form.pop(interaction["id"], None)

    async def _store_and_answer(self, interaction: Json) -> None:
        incoming, form_until = self._read(interaction), time.monotonic() + FORM_SECONDS
        asked = incoming.content
        # Commands are offered also where the bot can't post. Work that is paid for there would never be seen.
        if isinstance(asked, Command) and (lacking := permissions.lacking_to_post(interaction, incoming)):
            refusal = gettext(
                "I can't post here, so nothing was done. I need these permissions: {names}.", names=", ".join(lacking)
            )
            return await self._answer(interaction, _SAY, rendering.notice(refusal))
        if interaction["type"] == _COMMAND and isinstance(asked, Command) and not asked.argument:
            self._may_get_a_form[incoming.key] = interaction
        try:
            await self._receive([incoming])
        except Exception:
            log.exception("could not store an interaction from Discord")
            return await self._answer(interaction, _SAY, rendering.notice(translated(NOT_STORED)))
        if not isinstance(asked, Command):
            await self._answer(interaction, _ACKNOWLEDGE)
        elif asked.argument:  # Discord keeps no trace of what was typed.
            await self._answer(interaction, _SAY, rendering.notice(f"/{asked.name} {asked.argument}"))
        else:
            await self._answer_unless_with_a_form(interaction, form_until)
        return None

    async def _answer_unless_with_a_form(self, interaction: Json, form_until: float) -> None:
        if interaction["type"] == _COMMAND:
            await asyncio.sleep(form_until - time.monotonic())
            if not self._may_get_a_form.pop(interaction["id"], None):
                return
        await self._answer(interaction, _WAIT, rendering.unseen_wait())
        ids = {"webhook_id": interaction["application_id"], "webhook_token": interaction["token"]}
        await self._api.call("DELETE", f"{_FOLLOW_UP}/messages/@original", **ids)

    async def _answer(self, interaction: Json, kind: int, data: Json | None = None) -> None:
        # Under these names, discord.py doesn't make one interaction's answer wait for another's.
        await self._api.call(
            "POST",
            "/interactions/{webhook_id}/{webhook_token}/callback",
            {"type": kind, "data": data} if data else {"type": kind},
            webhook_id=interaction["id"],
            webhook_token=interaction["token"],
        )

    def _read(self, interaction: Json) -> Incoming:
        private, channel = "guild_id" not in interaction, interaction["channel"]
        user = interaction["user"] if private else interaction["member"]["user"]
        address = self._places.note_direct(channel["id"], user["id"]) if private else self._places.note(channel)
        pressed = interaction["message"] if interaction["type"] == _PRESS else None
        if pressed and not (private or address.thread):
            address = address.model_copy(update={"thread": intake.replied_under(pressed)})
        return Incoming(
            key=interaction["id"],
            address=address,
            sender=Sender(id=user["id"], name=content.name_of(user), language=interaction.get("locale") or ""),
            content=self._content(interaction["type"], interaction["data"]),
            private=private,
            sent_at=time_of(interaction["id"]),
            message_id=pressed["id"] if pressed else None,
            token=f"{interaction['application_id']} {interaction['token']}",
        )

    def _content(self, kind: int, data: Json) -> Command | Press:
        if kind == _PRESS:
            return Press(payload=rendering.payload_of(data["custom_id"]))
        if kind == _FORM:
            return Command(name=data["custom_id"], argument=data["components"][0]["component"]["value"].strip())
        words = [data["name"], *(str(option["value"]) for option in data.get("options", ()))]
        names = content.names_of(data.get("resolved", {}).get("users", {}).values())
        return self._commands.after_prefix(intake.typed(" ".join(words), names, self._commands))
