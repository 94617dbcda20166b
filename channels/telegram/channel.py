"""The Telegram channel."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from typing import Any, Self

import channels.telegram.lazy_models  # noqa: F401  # before anything imports aiogram

# isort: split
import structlog
from aiogram.methods import AnswerCallbackQuery, GetMe, SendChatAction, SetMyCommands
from aiogram.types import BotCommand
from aiohttp import web

from channels.base import Capabilities, Channel, Commands, Interview, Question, Rate, Receive
from channels.errors import ChannelError, Misconfigured, Unavailable
from channels.fitting import shortened
from channels.messages import Address, Attachment, Cue, Incoming, Outgoing, Toast, Typing
from channels.polling import Poller
from channels.telegram import members, rendering
from channels.telegram.api import Api
from channels.telegram.receiving import WEBHOOK_PATH, Polling, Webhook
from channels.telegram.sending import Poster, topic_of
from channels.telegram.settings import TelegramSettings
from channels.telegram.updates import Translator
from channels.transfers import check_size
from purser_common.language import LANGUAGES

log = structlog.get_logger()

QUICK_SECONDS = 10  # for a request that someone is waiting on
FIRST_RETRY_SECONDS = 0.25
LONGEST_RETRY_SECONDS = 30
TOAST_LENGTH = 200
# Reading every catalogue would hold up the messages that waited for the start. Telegram keeps the last menus meanwhile.
TRANSLATED_MENUS_AFTER_SECONDS = 60
PRIVACY_ADVICE = (
    "Privacy mode is on, so in groups a plain mention may not reach the bot. To turn it off, "
    "send /setprivacy to @BotFather, then add the bot to each group again."
)


class TelegramChannel(Channel):
    name = "telegram"
    Settings = TelegramSettings
    capabilities = Capabilities(any_gateway=True)

    def __init__(self, settings: TelegramSettings, public_url: str | None = None) -> None:
        # Both are known after `check`, or once `start` has reached Telegram.
        self.username: str | None = None
        self.privacy_mode: bool | None = None  # if on, a plain mention in a group doesn't reach the bot

        self._settings = settings
        self._api = Api(settings)
        self._poster = Poster(self._api, rich=settings.rich_messages)
        self._source: Polling | Webhook = Polling(self._api, self._deliver)
        if settings.webhook and public_url:
            self._source = Webhook(self._api, self._deliver, settings, public_url)
        self._translator: Translator | None = None
        self._receive: Receive | None = None
        self._connected = asyncio.Event()
        self._tasks: list[asyncio.Task[None]] = []
        self._poller = Poller("Telegram")

    @classmethod
    def create(cls, settings: TelegramSettings, *, public_url: str | None) -> Self:
        return cls(settings, public_url)

    @classmethod
    def set_up(cls, interview: Interview) -> None:
        interview.tell(
            "  1. Open https://t.me/BotFather and send /newbot.\n"
            "  2. Choose a name and a username. BotFather answers with a token."
        )
        interview.ask(Question("token", "Bot token", secret=True, variable="TELEGRAM_BOT_TOKEN"))

    async def how_to_redeem(self, code: str) -> str:
        try:
            await self.check()
        except ChannelError as error:
            return f"send /start {code} to the bot. There is no link, since its name is not known: {error}"
        return f"open https://t.me/{self.username}?start={code}"

    def routes(self) -> list[web.RouteDef]:
        return [web.post(WEBHOOK_PATH, self._source.handle)] if isinstance(self._source, Webhook) else []

    async def check(self) -> str:
        self._check_settings()
        await self._identify()
        return f"@{self.username}"

    def warnings(self) -> Sequence[str]:
        return [PRIVACY_ADVICE] if self.privacy_mode else []

    async def start(self, receive: Receive, commands: Commands) -> None:
        try:
            await self._connect()
        except Misconfigured:
            await self._api.close()
            raise
        except ChannelError as error:
            self._poller.report(str(error))
        self._receive = receive
        self._tasks = [asyncio.create_task(self._receive_in_turn()), asyncio.create_task(self._set_menus(commands))]

    async def stop(self) -> None:
        self._receive = None
        tasks, self._tasks = self._tasks, []
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._api.close()

    def problem(self) -> str | None:
        return self._poller.problem

    def rates(self, address: Address, *, editing: bool) -> Sequence[Rate]:
        rates = [
            Rate("telegram", self._settings.messages_per_second, 1),
            Rate(address.chat_key, 3, 3),  # one a second, in the short bursts that Telegram allows
        ]
        if address.chat.startswith("-"):
            rates.append(Rate(f"{address.chat_key}:group", 20, 60))
        return rates

    def typing_rates(self, address: Address) -> Sequence[Rate]:
        # "Typing" shows for five seconds, and each topic of a group has its own.
        return Rate(f"{address.key}:typing", 1, 4), Rate(f"{address.chat_key}:typing", 3, 4)

    def split(self, message: Outgoing) -> list[Outgoing]:
        return rendering.split_message(message)

    async def send(self, address: Address, piece: Outgoing, *, idempotency_key: str | None = None) -> str | None:
        return await self._poster.send(address, piece)

    async def edit(self, address: Address, message_id: str, piece: Outgoing) -> None:
        await self._poster.edit(address, message_id, piece)

    async def cue(self, about: Incoming, cue: Cue) -> bool:
        request: SendChatAction | AnswerCallbackQuery
        try:
            match cue:
                case Typing():
                    topic = topic_of(about.address)
                    request = SendChatAction(chat_id=about.address.chat, message_thread_id=topic, action="typing")
                case Toast(text=text) if about.token:
                    request = AnswerCallbackQuery(callback_query_id=about.token, text=shortened(text, TOAST_LENGTH))
                case _:
                    return False
            await self._api.call(request, timeout=QUICK_SECONDS)
        except ChannelError as error:
            log.debug("Telegram showed no cue", reason=str(error))
            return False
        return True

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        check_size(attachment.size, max_bytes)
        return await self._api.download(attachment.reference, max_bytes)

    async def may_post(self, person: str, chat: str) -> bool:
        return await members.may_post(self._api, person, chat, QUICK_SECONDS)

    def _check_settings(self) -> None:
        if self._settings.webhook and not isinstance(self._source, Webhook):
            raise Misconfigured("telegram.webhook needs web.public_url, the HTTPS address that Telegram should call")

    async def _identify(self) -> None:
        me = await self._api.call(GetMe(), timeout=QUICK_SECONDS)
        self.username, self.privacy_mode = me["username"], not me.get("can_read_all_group_messages")
        self._translator = self._translator or Translator(self._settings.bot_id, me["username"])

    async def _connect(self) -> None:
        self._check_settings()
        # The two requests run at the same time, since the first poll waits for both.
        preparing = asyncio.create_task(self._source.prepare())
        try:
            await self._identify()
            await preparing
        finally:
            preparing.cancel()
            await asyncio.gather(preparing, return_exceptions=True)
        self._connected.set()

    async def _receive_in_turn(self) -> None:
        async def poll() -> None:
            self._source = Polling(self._api, self._deliver)  # another leader may have moved the offset meanwhile
            try:
                await self._keep_receiving()
            finally:
                self._poller.problem = None

        if self.in_turn and isinstance(self._source, Polling):
            self._poller.problem = None  # a gateway that stands by has nothing to receive
            await self.in_turn(poll)
        else:
            await self._keep_receiving()

    async def _keep_receiving(self) -> None:
        async def step() -> float:
            await (self._source.step() if self._connected.is_set() else self._connect())
            return self._source.pause

        await self._poller.run(step, FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS)

    async def _deliver(self, updates: Sequence[dict[str, Any]]) -> None:
        if self._receive is None or self._translator is None:
            raise Unavailable("the channel is not receiving")
        batch = [incoming for update in updates if (incoming := self._translator.translate(update))]
        if not batch:
            return
        try:
            await self._receive(batch)
        except Exception as error:
            log.exception("could not store messages from Telegram, which will send them again")
            raise Unavailable(f"messages from Telegram can't be stored ({type(error).__name__}); see the log") from None

    async def _set_menus(self, commands: Mapping[str, str]) -> None:
        """Sets the default menu, and then one for each language, which Telegram shows to people who use that."""
        commands = commands if isinstance(commands, Commands) else Commands(commands)

        async def set_menu(code: str | None) -> None:
            helps = await asyncio.to_thread(commands.in_language, code or commands.language)
            await self._api.call(SetMyCommands(commands=_menu(helps), language_code=code))

        await self._connected.wait()
        try:
            await set_menu(None)
            await asyncio.sleep(TRANSLATED_MENUS_AFTER_SECONDS)
            for code in LANGUAGES:
                await set_menu(code)
        except ChannelError as error:
            log.warning("could not set Telegram's command menu", reason=str(error))


def _menu(commands: Mapping[str, str]) -> list[BotCommand]:
    return [
        BotCommand(command=name, description=(description.strip() or name)[:256])
        for name, description in commands.items()
        if re.fullmatch("[a-z0-9_]{1,32}", name)  # Telegram refuses the whole menu for one invalid name
    ][:100]
