"""Posts one piece in the richest format that Slack accepts, and in a DM if the channel is closed to the bot."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from html import escape
from typing import TypeVar

from channels import markdown
from channels.cache import Cache
from channels.errors import MessageGone, Undeliverable
from channels.messages import Address, File, Outgoing, Quoted
from channels.slack import files, rendering
from channels.slack.api import Api, Json, MissingScope, Refused
from channels.slack.intake import Parents
from channels.slack.people import People
from channels.slack.places import Detour, MessageId, is_direct, is_person
from channels.slack.rendering import Format
from purser_common.language import gettext

T = TypeVar("T")

_CANNOT_POST = frozenset(
    {
        "cannot_reply_to_message",
        "channel_not_found",
        "is_archived",
        "not_in_channel",
        "posting_to_channel_denied",
        "posting_to_general_channel_denied",
        "restricted_action",
        "restricted_action_non_threadable_channel",
        "restricted_action_read_only_channel",
        "restricted_action_thread_locked",
        "restricted_action_thread_only_channel",
        "thread_not_found",
    }
)
_GONE = _CANNOT_POST | {"cant_update_message", "edit_window_closed", "is_inactive", "message_not_found"}
_BAD_FORMAT = frozenset(
    {"invalid_arguments", "invalid_blocks", "invalid_blocks_format", "msg_blocks_too_long", "msg_too_long"}
)
_NO_UNFURLING = {"unfurl_links": False, "unfurl_media": False}
_REFUSALS_IN_A_ROW = 3  # after this many, the workspace is taken not to support the format
_REMEMBER_SECONDS = 3600


class Poster:
    def __init__(self, api: Api, people: People, parents: Parents) -> None:
        self._api, self._people, self._parents = api, people, parents
        self._refusals: Cache[Format, int] = Cache(len(Format), _REMEMBER_SECONDS)

    async def send(self, address: Address, piece: Outgoing) -> str | None:
        message_id = None
        if piece.markdown.strip() or piece.buttons:
            message_id = await self._send_text(address, piece)
        for file in piece.files:
            await self._send_file(address, file)
        return message_id

    async def edit(self, address: Address, message_id: str, piece: Outgoing) -> None:
        ts, elsewhere = MessageId.parse(message_id)
        channel = elsewhere or await self._people.channel_of(address.chat)
        try:
            await self._in_best_format("chat.update", piece, _detour_note(address, channel), channel=channel, ts=ts)
        except Refused as refusal:
            if refusal.code in _GONE:
                raise MessageGone(str(refusal)) from None
            raise
        if self._parents.get((channel, ts)):
            self._remember(channel, ts, piece)

    async def _send_text(self, address: Address, piece: Outgoing) -> str | None:
        async def post(channel: str, thread: str | None) -> str:
            where = {"channel": channel, "thread_ts": thread, **_NO_UNFURLING}
            posted = await self._in_best_format("chat.postMessage", piece, _detour_note(address, channel), **where)
            if not thread:
                self._remember(posted["channel"], posted["ts"], piece)
            as_addressed = posted["channel"] == channel and not _is_detoured(address, channel)
            return str(MessageId(posted["ts"], "" if as_addressed else posted["channel"]))

        try:
            return await self._with_detour(address, post)
        except _Unreachable as refusal:
            response_url = Detour.parse(address.detour or "").response_url
            if response_url:
                with suppress(Undeliverable):  # it lasts for 30 minutes and five uses
                    await self._api.respond(response_url, rendering.message(piece, Format.MRKDWN) | _NO_UNFURLING)
                    return None
            raise Undeliverable(str(refusal)) from None

    async def _send_file(self, address: Address, file: File) -> None:
        try:
            await self._with_detour(address, lambda channel, thread: files.upload(self._api, file, channel, thread))
        except (Refused, MissingScope, _Unreachable) as refusal:
            if inline := await asyncio.to_thread(_as_text, file):
                await self._send_text(address, inline)
                return
            notice = markdown.escape(gettext("I could not attach {file}. {reason}", file=file.name, reason=refusal))
            await self._send_text(address, Outgoing(markdown=notice))
            raise Undeliverable(f"{file.name} was not uploaded. {refusal}") from None

    async def _with_detour(self, address: Address, deliver: Callable[[str, str | None], Awaitable[T]]) -> T:
        """Calls `deliver` with the chat's channel and thread, or else with the DM of the person who asked."""
        thread = MessageId.parse(address.thread or "")  # a redirected thread's id includes its DM
        try:
            return await deliver(thread.channel or await self._people.channel_of(address.chat), thread.ts or None)
        except Refused as refusal:
            if refusal.code not in _CANNOT_POST or not address.detour:
                raise
            first_refusal = refusal
        try:
            return await deliver(await self._people.channel_of(Detour.parse(address.detour).person), None)
        except (Refused, MissingScope) as refusal:
            raise _Unreachable(f"{first_refusal}; and in the person's DM, {refusal}") from None

    async def _in_best_format(self, method: str, piece: Outgoing, note: str, **where: object) -> Json:
        refused: dict[Format, Refused] = {}
        for format_ in Format:
            if (self._refusals.get(format_) or 0) >= _REFUSALS_IN_A_ROW:
                continue
            content = rendering.message(piece, format_, note, editing=method == "chat.update")
            try:
                answer = await self._api.call(method, **content, **where)
            except Refused as refusal:
                if refusal.code not in _BAD_FORMAT or format_ is Format.PLAIN:
                    raise
                refused[format_] = refusal
            else:
                break
        self._refusals.drop(format_)
        for format_, reason in refused.items():
            weight = _REFUSALS_IN_A_ROW if "unsupported type" in reason.details else 1
            self._refusals.put(format_, (self._refusals.get(format_) or 0) + weight)
        return answer

    def _remember(self, channel: str, ts: str, piece: Outgoing) -> None:
        self._parents.put((channel, ts), Quoted(message_id=ts, text=escape(piece.markdown, quote=False)))


class _Unreachable(Undeliverable):
    """Neither the chat nor the person's DM accepted the message."""


def _is_detoured(address: Address, channel: str) -> bool:
    return is_direct(channel) and not (is_person(address.chat) or is_direct(address.chat))


def _detour_note(address: Address, channel: str) -> str:
    if not _is_detoured(address, channel):
        return ""
    chat = f"<#{address.chat}>"
    return gettext("Sent here because I can't post in {chat}. If I'm not a member, invite me there.", chat=chat)


def _as_text(file: File) -> Outgoing | None:
    """Returns a file as one message, if it is text and short enough."""
    try:
        with file.path.open(encoding="utf-8") as content:
            text = content.read(rendering.PIECE_LIMIT + 1)
    except (OSError, UnicodeDecodeError):
        return None
    if len(text) > rendering.PIECE_LIMIT or "\0" in text:
        return None
    body = markdown.code_block(text) if text.strip() else gettext("The file is empty.")
    first, *more = rendering.split(Outgoing(markdown=f"**{markdown.escape(file.name)}**\n\n{body}"))
    return None if more else first
