"""Posts and edits one piece, in the best form that the server accepts."""

import asyncio
import contextlib
import re
from collections.abc import Awaitable, Callable
from typing import Any

import structlog
from aiogram.methods import EditMessageText, SendDocument, SendMessage, SendPhoto, SendRichMessage
from aiogram.types import BufferedInputFile

from channels.errors import MessageGone, Undeliverable
from channels.messages import Address, File, Outgoing
from channels.telegram import rendering
from channels.telegram.api import TRANSFER_SECONDS, Api, BadRequest, UnknownMethod
from channels.transfers import MB, read_file

log = structlog.get_logger()

MAX_FILE_BYTES = 50 * MB
MAX_PHOTO_BYTES = 10 * MB
PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png")
GENERAL_TOPIC = 1

# Refusals that another form of the message would get too.
_ABOUT_THE_CHAT = (
    "chat not found",
    "thread not found",
    "topic_closed",
    "topic_deleted",
    "peer_id_invalid",
    "chat_write_forbidden",
    "no rights to send a message",
    "rights to send text",
)
_GONE = ("message to edit not found", "message can't be edited", "message_id_invalid", "no text in the message")


class Poster:
    def __init__(self, api: Api, *, rich: bool) -> None:
        self._api = api
        self._rich = rich  # until the server turns out to have no rich messages

    async def send(self, address: Address, piece: Outgoing) -> str | None:
        options: dict[str, Any] = {
            "chat_id": address.chat,
            "message_thread_id": topic_of(address),
            "disable_notification": piece.quiet or None,
            "reply_markup": rendering.keyboard(piece.buttons) if piece.buttons else None,
        }
        if piece.files:
            if piece.markdown.strip() or len(piece.files) > 1:
                raise Undeliverable("a piece is one text or one file; split the message first")
            await self._send_file(piece.files[0], options)
            return None

        async def post(form: dict[str, Any]) -> Any:
            method = SendRichMessage if "rich_message" in form else SendMessage
            return await self._api.call(method(**form, **options))

        sent = await self._in_best_form(piece.markdown, post)
        return str(sent["message_id"])

    async def edit(self, address: Address, message_id: str, piece: Outgoing) -> None:
        if not message_id.isdecimal():
            raise MessageGone("Telegram has no such message")
        keys = rendering.keyboard(piece.buttons)  # an empty one removes the message's buttons

        async def put(form: dict[str, Any]) -> None:
            try:
                await self._api.call(
                    EditMessageText(chat_id=address.chat, message_id=int(message_id), reply_markup=keys, **form)
                )
            except BadRequest as refusal:
                if refusal.says(*_GONE):
                    raise MessageGone(str(refusal)) from None
                if not refusal.says("not modified"):
                    raise

        await self._in_best_form(piece.markdown, put)

    async def _in_best_form(self, text: str, request: Callable[[dict[str, Any]], Awaitable[Any]]) -> Any:
        if self._rich and (form := rendering.as_rich(text)):
            try:
                return await request(form)
            except UnknownMethod:
                self._rich = False
            except BadRequest as refusal:
                _raise_if_about_the_chat(refusal, "rich")
                if refusal.says("message text is empty"):  # an older server takes a rich edit for an empty one
                    self._rich = False
        if form := rendering.as_html(text):
            try:
                return await request(form)
            except BadRequest as refusal:
                _raise_if_about_the_chat(refusal, "HTML")
        return await request(rendering.as_plain(text))

    async def _send_file(self, file: File, options: dict[str, Any]) -> None:
        name = re.sub(r'[\x00-\x1f\x7f"\\/]', "_", file.name)  # it goes into a header
        upload = BufferedInputFile(await asyncio.to_thread(_read, file), name)
        if name.lower().endswith(PHOTO_SUFFIXES) and len(upload.data) <= MAX_PHOTO_BYTES:
            # An image that is refused as a photo, say for its proportions, can still go as a file.
            with contextlib.suppress(BadRequest, UnknownMethod):
                await self._api.call(SendPhoto(photo=upload, **options), timeout=TRANSFER_SECONDS)
                return
        await self._api.call(SendDocument(document=upload, **options), timeout=TRANSFER_SECONDS)


def topic_of(address: Address) -> int | None:
    if not address.thread:
        return None
    if not address.thread.isdecimal():
        raise Undeliverable(f"{address.thread!r} is not the id of a Telegram topic")
    topic = int(address.thread)
    return None if topic == GENERAL_TOPIC else topic  # General is reached by naming no topic


def _raise_if_about_the_chat(refusal: BadRequest, form: str) -> None:
    if refusal.says(*_ABOUT_THE_CHAT):
        raise refusal
    log.info("Telegram refused a message's form; trying a simpler one", form=form, reason=str(refusal))


def _read(file: File) -> bytes:
    if not (content := read_file(file, MAX_FILE_BYTES)):
        raise Undeliverable(f"{file.name} is empty, and Telegram takes no empty files")
    return content
