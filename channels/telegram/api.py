"""Requests to the Bot API. Every failure leaves here as a ChannelError without the token, which is in each URL."""

import json
from contextlib import aclosing
from typing import Any

from aiogram import Bot
from aiogram.client.session.aiohttp import AiohttpSession
from aiogram.client.telegram import TelegramAPIServer
from aiogram.exceptions import TelegramNetworkError
from aiogram.methods import GetFile, Response, TelegramMethod
from aiohttp import ClientError, ClientResponseError, ClientSession

from channels.errors import ChannelError, ChatMoved, Misconfigured, RateLimited, TooLarge, Unavailable, Undeliverable
from channels.telegram.settings import TelegramSettings
from channels.transfers import check_size, read_chunks
from purser_common.language import phrase
from purser_common.outbound.errors import ProxyOrTlsError
from purser_common.outbound.sessions import open_session

REQUEST_SECONDS = 30
TRANSFER_SECONDS = 300


class BadRequest(Undeliverable):
    """Status 400. Telegram tells its many causes apart only in words."""

    def says(self, *phrases: str) -> bool:
        return any(phrase in str(self).lower() for phrase in phrases)


class UnknownMethod(Misconfigured):
    """Status 404: an older server, or none at all."""


class Conflict(Misconfigured):
    """Status 409: something else receives this bot's messages."""


class _UnparsedSession(AiohttpSession):
    """Returns the status and JSON as they came.

    aiogram's own parsing fails a whole batch for one unknown update, and its time for a rich message grows
    exponentially with the depth of the message's lists.
    """

    async def create_session(self) -> ClientSession:
        """Opens Purser's kind of session. aiogram's ignores the proxy variables and the system's certificates."""
        if self._session is None or self._session.closed:
            self._session = open_session(loopback_by_local_proxy=True)
        return self._session

    def check_response(self, bot: Bot, method: TelegramMethod[Any], status_code: int, content: str) -> Response[Any]:
        try:
            body = json.loads(content)
        except ValueError:
            body = None
        return Response.model_construct(ok=True, result=(status_code, body if isinstance(body, dict) else {}))


class Api:
    def __init__(self, settings: TelegramSettings) -> None:
        self._token = settings.token
        self._session = _UnparsedSession(api=TelegramAPIServer.from_base(settings.api_base))
        self._bot = Bot(settings.token.get_secret_value(), session=self._session)

    async def call(self, method: TelegramMethod[Any], timeout: int = REQUEST_SECONDS) -> Any:
        """Returns the result as plain JSON."""
        failure: ChannelError
        try:
            status, body = await self._bot(method, request_timeout=timeout)
        except (TelegramNetworkError, ProxyOrTlsError, OSError, UnicodeError) as error:
            failure = self._unreachable(error.message if isinstance(error, TelegramNetworkError) else str(error))
        else:
            if body.get("ok") and "result" in body:
                return body["result"]
            failure = self._refusal(status, body)
        raise failure  # outside `except`, so that the original is not kept as its context

    async def download(self, file_id: str, max_bytes: int) -> bytes:
        try:
            file = await self.call(GetFile(file_id=file_id))
        except BadRequest as refusal:
            if refusal.says("too big"):
                raise TooLarge(phrase("Telegram lets a bot download files of up to 20 MB")) from None
            raise
        path = file.get("file_path")
        if not path:
            raise Undeliverable(phrase("Telegram no longer has the file"))
        if path.startswith("/"):
            raise Misconfigured("the Bot API server keeps files on its own disk; start it without --local")
        check_size(file.get("file_size"), max_bytes)

        failure: ChannelError
        try:
            return await self._read(path, max_bytes)
        except ClientResponseError as error:
            kind = Unavailable if error.status >= 500 or error.status == 429 else Undeliverable
            failure = kind(f"Telegram answered {error.status} for the file")
        except ProxyOrTlsError as error:
            failure = self._unreachable(str(error))
        except (ClientError, OSError) as error:
            failure = self._unreachable(f"{type(error).__name__}: {error}")
        raise failure

    async def close(self) -> None:
        # aiogram's own `close` adds a quarter of a second's sleep, for a wait that aiohttp now does itself.
        await (await self._session.create_session()).close()

    async def _read(self, path: str, max_bytes: int) -> bytes:
        url = self._session.api.file_url(self._bot.token, path)
        async with aclosing(self._session.stream_content(url, timeout=TRANSFER_SECONDS)) as chunks:
            return await read_chunks(chunks, max_bytes)

    def _refusal(self, status: int, body: dict[str, Any]) -> ChannelError:
        reason = self._without_token(str(body.get("description") or f"status {status}"))
        parameters = body.get("parameters") or {}
        if moved_to := parameters.get("migrate_to_chat_id"):
            return ChatMoved(str(moved_to))
        match status:
            case 429:
                return RateLimited(parameters.get("retry_after") or 1)
            case 413:
                return TooLarge("the file is too large for Telegram")
            case 404:
                return UnknownMethod("the Bot API server answered 404; check telegram.token and telegram.api_base")
            case _ if "ok" not in body:  # a proxy or a captive portal, whose refusal says nothing about the chat
                return self._unreachable(f"status {status} from something that is not a Bot API server")
            case 400:
                return BadRequest(f"Telegram refused the request ({reason})")
            case 401:
                return Misconfigured("Telegram refused the bot token (401); put one from @BotFather in telegram.token")
            case 403:
                return Undeliverable(f"the bot may not write to this chat ({reason})")
            case 409 if "webhook" in reason.lower():
                return Conflict("another program set a webhook for this bot (409); stop it, then restart Purser")
            case 409:
                return Conflict("another program is polling with this bot token (409); stop it, or use another bot")
        return Unavailable(f"Telegram is failing ({status}: {reason})")

    def _unreachable(self, reason: str) -> Unavailable:
        return Unavailable(f"can't reach Telegram ({self._without_token(reason)})")

    def _without_token(self, text: str) -> str:
        # Only the part after the colon, as a URL may have the colon escaped.
        return text.replace(self._token.get_secret_value().partition(":")[2], "[token]")
