"""Shows cues in Slack: a reaction, a message that only one person sees, a modal and the Home tab."""

from contextlib import suppress
from typing import assert_never

from channels.cache import Cache
from channels.errors import ChannelError
from channels.messages import Cue, Form, Home, Incoming, Press, Toast, Typing
from channels.slack import rendering
from channels.slack.api import Api, Identity, Json, Refused
from channels.slack.places import Detour, FormState, Origin

_SEEN = "eyes"


def is_marked_as_taken(message: Json, me: Identity) -> bool:
    """Says whether a message from history has the reaction that the bot adds to a message that it handles."""
    return any(mark["name"] == _SEEN and me.user in mark.get("users", ()) for mark in message.get("reactions") or ())


class Cues:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._reacted: Cache[str, bool] = Cache(1000)  # callers repeat Typing, and a reaction stays

    async def show(self, about: Incoming, cue: Cue) -> bool:
        if isinstance(cue, Home):
            await self._api.call("views.publish", user_id=about.sender.id, view=rendering.home(cue.markdown))
            return True
        if not about.token:
            return False
        origin = Origin.model_validate_json(about.token)
        match cue:
            case Typing():
                return await self._react(about, origin)
            case Toast():
                return await self._toast(about, origin, cue.text)
            case Form():
                return await self._open(about, origin, cue)
            case _:
                assert_never(cue)

    async def _react(self, about: Incoming, origin: Origin) -> bool:
        if not origin.ts:
            return False
        if not self._reacted.get(about.key):
            try:
                await self._api.call("reactions.add", channel=origin.channel, timestamp=origin.ts, name=_SEEN)
            except Refused as refusal:
                if refusal.code != "already_reacted":
                    raise
        return self._reacted.put(about.key, True)

    async def _toast(self, about: Incoming, origin: Origin, text: str) -> bool:
        if not text:
            return isinstance(about.content, Press)  # acknowledging it has stopped the client's spinner
        message = rendering.literal(text)
        # Slack shows no sign of an ephemeral reply under a message that has no thread yet.
        if about.address.thread and about.address.thread != about.message_id:
            message["thread_ts"] = about.address.thread
        if response_url := origin.response_url or Detour.parse(about.address.detour or "").response_url:
            with suppress(ChannelError):  # it works outside the bot's channels, but not for long
                await self._api.respond(response_url, message)
                return True
        await self._api.call("chat.postEphemeral", channel=origin.channel, user=about.sender.id, **message)
        return True

    async def _open(self, about: Incoming, origin: Origin, form: Form) -> bool:
        if not origin.trigger_id:
            return False
        state = FormState(command=form.command, address=about.address, channel=origin.channel)
        await self._api.call("views.open", trigger_id=origin.trigger_id, view=rendering.modal(form, state))
        return True
