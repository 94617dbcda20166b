"""A Bot API server on loopback, with the people on its other side.

    async with FakeTelegram() as telegram:  # point the bot at telegram.url, with telegram.token
        ada = telegram.user(101, "Ada")
        ada.say("/run compare two things")
        card = await ada.sees("Planning")
        await ada.press("Stop")
        ada.within(-1001, topic=7).say("@purser_bot hello")

Chats with a negative id are forum supergroups. The bot gets every message in them, as with privacy mode off.
"""

import asyncio
import contextlib
import html
import itertools
import json
import re
import time
from collections import defaultdict
from dataclasses import dataclass, field, replace

import aiohttp
from aiohttp import web
from markdown_it import MarkdownIt

MB = 1024 * 1024
HTML_TAGS = {"a", "b", "blockquote", "code", "del", "em", "i", "ins", "pre", "s", "span", "strike", "strong", "u"}
WRITES = {"sendMessage", "sendRichMessage", "sendDocument", "sendPhoto", "editMessageText"}
PATIENCE = 30  # seconds; reached only by a failing test


class Refusal(Exception):
    def __init__(self, status, description, **parameters):
        self.status, self.description, self.parameters = status, description, parameters


@dataclass
class Upload:
    name: str
    content: bytes
    kind: str = "document"  # or "photo", "voice"


@dataclass(eq=False)
class Message:
    chat: int
    id: int
    author: dict
    topic: int | None = None
    text: str = ""  # as a person sees it
    source: str = ""  # as the bot sent it
    form: str = "plain"  # or "html", "rich"
    buttons: dict[str, str] = field(default_factory=dict)  # label: payload
    files: list[Upload] = field(default_factory=list)
    history: list[str] = field(default_factory=list)  # the texts that edits replaced, oldest first
    quiet: bool = False
    extra: dict = field(default_factory=dict)  # further Bot API fields

    def as_json(self):
        chat = {"type": "private"} if self.chat > 0 else {"type": "supergroup", "title": "Team", "is_forum": True}
        body = {"message_id": self.id, "date": int(time.time()), "chat": {"id": self.chat, **chat}, "from": self.author}
        if self.topic:
            body |= {"message_thread_id": self.topic, "is_topic_message": True}
        if self.form == "rich":
            body["rich_message"] = {"blocks": [{"type": "paragraph", "text": line} for line in self.text.split("\n")]}
        elif self.text:
            body["caption" if self.files else "text"] = self.text
        return body | self.extra


@dataclass
class Call:
    method: str
    form: dict
    status: int | None = None  # None while it is open


@dataclass
class _Failure:
    method: str | None
    chat: int | None
    times: float
    refusal: Refusal


class FakeTelegram:
    bot_id = 7000
    token = "7000:fake-token-Zq81xWv3"
    username = "purser_bot"

    def __init__(self, *, rich=True):
        self.rich = rich  # False: a server from before rich messages
        self.url = ""
        self.calls: list[Call] = []
        self.faults: list[str] = []  # unscripted 400s: requests that a correct client would not make
        self.pending: list[dict] = []  # updates that the bot has not confirmed
        self.commands: dict[str, str] = {}  # the default menu
        self.menus: dict[str, dict[str, str]] = {}  # the others, by language
        self.toasts: list[str] = []
        self.typing: list[tuple[int, int | None]] = []  # (chat, topic)
        self.blocked: set[int] = set()  # chats that answer 403
        self.members: dict[tuple[int, int], dict] = {}  # ChatMember objects by chat and user; others have left
        self.broadcasts: set[int] = set()  # the chats that are channels
        self.webhook_url = self.webhook_secret = ""
        self.webhook_statuses: list[int] = []  # 0 where no connection was made
        self.update_ids = itertools.count(100)
        self._ids = itertools.count(1000)
        self._messages: list[Message] = []
        self._deleted: set[int] = set()
        self._files: dict[str, bytes] = {}
        self._open_presses: set[str] = set()
        self._failures: list[_Failure] = []
        self._flooded_until: dict[int, float] = defaultdict(float)
        self._moved: dict[int, int] = {}
        self._arrival = asyncio.Event()
        self._latest_poll = None
        self._allowed_updates = ["edited_message"]  # of the kinds that a bot can opt out of, only this is simulated
        self._port = 0

    async def start(self):
        """After `stop`, starts again on the same port with the same chats."""
        app = web.Application(client_max_size=51 * MB)
        app.router.add_post("/bot{token}/{method}", self._serve)
        app.router.add_get("/file/bot{token}/files/{id}", self._serve_file)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port).start()
        self._port = self._runner.addresses[0][1]
        self.url = f"http://127.0.0.1:{self._port}"
        self._courier = asyncio.create_task(self._deliver_webhooks())
        return self

    async def stop(self):
        self._courier.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await self._courier
        await self._runner.cleanup()

    async def __aenter__(self):
        return await self.start()

    async def __aexit__(self, *_):
        await self.stop()

    # What people do and see

    def user(self, user_id, name=None):
        """A person in their private chat with the bot."""
        return User(self, user_id, name or f"User{user_id}", chat=user_id)

    def messages(self, chat=None):
        """The bot's messages that are visible now, oldest first."""
        own = (m for m in self._messages if m.author["id"] == self.bot_id)
        return [m for m in own if chat in (None, m.chat) and m.id not in self._deleted]

    def called(self, method):
        return [call for call in self.calls if call.method == method]

    async def until(self, condition, what="the condition", seconds=PATIENCE):
        """Waits for `condition()` to be true, and returns its value."""
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            shown = [(m.chat, m.text[:200], list(m.buttons)) for m in self.messages()[-10:]]
            assert time.monotonic() < deadline, f"gave up waiting for {what}; the chats show {shown}"
            await asyncio.sleep(0.01)
        return value

    def push(self, **update):
        """Queues any update. With the `update_id` of an earlier one, it is a redelivery."""
        update = {"update_id": next(self.update_ids), **update}
        if "edited_message" not in update or "edited_message" in self._allowed_updates:
            self.pending.append(update)
            self._wake()
        return update

    # Scripted trouble

    def fail(self, method, status, description="Scripted failure", *, times=1, chat=None, **parameters):
        """Refuses the next calls of `method` (None: any send or edit). `times=math.inf` lasts until `recover`."""
        self._failures.append(_Failure(method, chat, times, Refusal(status, description, **parameters)))
        self._wake()

    def conflict(self):
        """Another program polls with this token, until `recover`."""
        self.fail("getUpdates", 409, "Conflict: terminated by other getUpdates request", times=float("inf"))

    def flood(self, chat, seconds):
        """Answers 429 to every send and edit in `chat` for that long."""
        self._flooded_until[chat] = time.monotonic() + seconds

    def migrate(self, chat, to):
        self._moved[chat] = to

    def restore(self, chat, message_id, text):
        """Adds a message that the bot sent before the test. As on Telegram, no later message gets its id."""
        message = Message(chat, message_id, self._bot, text=text, source=text)
        self._messages.append(message)
        self._ids = itertools.count(max(next(self._ids), message_id + 1))
        return message

    def delete(self, message):
        self._deleted.add(message.id)

    def recover(self):
        self._failures.clear()
        self._flooded_until.clear()
        self.blocked.clear()

    # The Bot API

    async def _serve(self, request):
        call = Call(request.match_info["method"], dict(await request.post()))
        self.calls.append(call)
        try:
            if request.match_info["token"] != self.token:
                raise Refusal(401, "Unauthorized")
            body = {"ok": True, "result": await self._answer(call.method, call.form)}
            call.status = 200
        except Refusal as refusal:
            call.status = refusal.status
            body = {"ok": False, "error_code": refusal.status, "description": refusal.description}
            body |= {"parameters": refusal.parameters} if refusal.parameters else {}
        return web.json_response(body, status=call.status)

    async def _answer(self, method, form):
        handler = getattr(self, "_api_" + re.sub("[A-Z]", r"_\g<0>", method).lower(), None)
        if handler is None or (method == "sendRichMessage" and not self.rich):
            raise Refusal(404, "Not Found: method not found")
        chat = int(form["chat_id"]) if "chat_id" in form else None
        self._raise_scripted(method, chat)
        if chat in self.blocked:
            raise Refusal(403, "Forbidden: bot was blocked by the user")
        if chat in self._moved:
            description = "Bad Request: group chat was upgraded to a supergroup chat"
            raise Refusal(400, description, migrate_to_chat_id=self._moved[chat])
        if method in WRITES and (left := self._flooded_until[chat] - time.monotonic()) > 0:
            raise Refusal(429, f"Too Many Requests: retry after {int(left) + 1}", retry_after=int(left) + 1)
        return await handler(form)

    def _raise_scripted(self, method, chat=None):
        for failure in self._failures:
            applies = failure.method == method if failure.method else method in WRITES
            if applies and failure.times > 0 and failure.chat in (None, chat):
                failure.times -= 1
                raise failure.refusal

    def _require(self, condition, description):
        if not condition:
            self.faults.append(description)
            raise Refusal(400, f"Bad Request: {description}")

    def _wake(self):
        self._arrival.set()
        self._arrival = asyncio.Event()

    @property
    def _bot(self):
        return {"id": self.bot_id, "is_bot": True, "first_name": "Purser", "username": self.username}

    async def _api_get_me(self, form):
        return {**self._bot, "can_read_all_group_messages": True}

    async def _api_get_chat_member(self, form):
        chat, user = int(form["chat_id"]), int(form["user_id"])
        if all(chat != known for known, _ in self.members):
            raise Refusal(400, "Bad Request: chat not found")
        about = {"id": user, "is_bot": False, "first_name": "Someone"}
        return {"user": about, **self.members.get((chat, user), {"status": "left"})}

    async def _api_get_chat(self, form):
        if (chat := int(form["chat_id"])) in self.broadcasts:
            return {"id": chat, "type": "channel"}
        return {"id": chat, "type": "supergroup", "permissions": {"can_send_messages": True}}

    async def _api_get_updates(self, form):
        if kinds := json.loads(form.get("allowed_updates", "[]")):
            self._allowed_updates = kinds
        self._latest_poll = form
        self._wake()
        if not self.webhook_url:
            self.pending = [u for u in self.pending if u["update_id"] >= int(form.get("offset", 0))]
        deadline = time.monotonic() + float(form.get("timeout", 0))
        while True:
            if self.webhook_url:
                raise Refusal(409, "Conflict: can't use getUpdates method while webhook is active")
            if self._latest_poll is not form:
                raise Refusal(409, "Conflict: terminated by other getUpdates request")
            if self.pending or time.monotonic() >= deadline:
                return self.pending[: int(form.get("limit", 100))]
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(deadline - time.monotonic()):
                    await self._arrival.wait()
            self._raise_scripted("getUpdates")

    async def _api_set_webhook(self, form):
        self._require(form["url"].startswith("http://127.0.0.1:"), "bad webhook: this server calls only loopback")
        self._require(re.fullmatch(r"[\w-]{0,256}", form.get("secret_token", "")), "secret token is not allowed")
        await self._api_delete_webhook(form)
        self.webhook_url, self.webhook_secret = form["url"], form.get("secret_token", "")
        return True

    async def _api_delete_webhook(self, form):
        self.webhook_url = self.webhook_secret = ""
        self._wake()
        if form.get("drop_pending_updates") == "true":
            self.pending.clear()
        return True

    async def _api_get_webhook_info(self, form):
        info = {"url": self.webhook_url, "has_custom_certificate": False, "pending_update_count": len(self.pending)}
        if failed := [status for status in self.webhook_statuses if status != 200]:
            error = f"Wrong response from the webhook: {failed[-1]}" if failed[-1] else "Connection refused"
            info |= {"last_error_date": int(time.time()), "last_error_message": error}
        return info

    async def _deliver_webhooks(self):
        async with aiohttp.ClientSession() as client:
            while True:
                if not (self.webhook_url and self.pending):
                    await self._arrival.wait()
                    continue
                update, status = self.pending[0], 0
                headers = {"X-Telegram-Bot-Api-Secret-Token": self.webhook_secret}
                with contextlib.suppress(aiohttp.ClientError):
                    async with client.post(self.webhook_url, json=update, headers=headers) as response:
                        status = response.status
                self.webhook_statuses.append(status)
                if status == 200:
                    self.pending = [other for other in self.pending if other is not update]
                else:
                    await asyncio.sleep(0.05)

    async def _api_set_my_commands(self, form):
        commands = {item["command"]: item["description"] for item in json.loads(form["commands"])}
        self._require(all(re.fullmatch("[a-z0-9_]{1,32}", name) for name in commands), "BOT_COMMAND_INVALID")
        self._require(all(0 < len(text) <= 256 for text in commands.values()), "BOT_COMMAND_DESCRIPTION_INVALID")
        language = form.get("language_code", "")
        self._require(re.fullmatch("([a-z]{2})?", language), "invalid language code specified")
        if language:
            self.menus[language] = commands
        else:
            self.commands = commands
        return True

    async def _api_send_chat_action(self, form):
        self.typing.append((int(form["chat_id"]), self._topic(form)))
        return True

    async def _api_answer_callback_query(self, form):
        if form["callback_query_id"] not in self._open_presses:
            raise Refusal(400, "Bad Request: query is too old and response timeout expired or query ID is invalid")
        self._require(len(form.get("text", "")) <= 200, "MESSAGE_TOO_LONG")
        self._open_presses.remove(form["callback_query_id"])
        self.toasts.append(form.get("text", ""))
        return True

    async def _api_send_message(self, form):
        return self._post(form, **self._content(form))

    _api_send_rich_message = _api_send_message

    async def _api_send_document(self, form):
        return self._post(form, files=[self._upload(form, "document", 50 * MB)])

    async def _api_send_photo(self, form):
        photo = self._upload(form, "photo", 10 * MB)
        if not photo.content.startswith((b"\x89PNG", b"\xff\xd8")):
            raise Refusal(400, "Bad Request: IMAGE_PROCESS_FAILED")
        return self._post(form, files=[photo])

    async def _api_edit_message_text(self, form):
        content, buttons = self._content(form), self._buttons(form)
        message = next((m for m in self.messages(int(form["chat_id"])) if m.id == int(form["message_id"])), None)
        if message is None:
            raise Refusal(400, "Bad Request: message to edit not found")
        self._require(not message.files, "there is no text in the message to edit")
        if (content["source"], buttons) == (message.source, message.buttons):
            raise Refusal(400, "Bad Request: message is not modified")
        message.history.append(message.text)
        vars(message).update(content, buttons=buttons)
        return message.as_json()

    async def _api_get_file(self, form):
        file_id = form["file_id"]
        if file_id not in self._files:
            raise Refusal(400, "Bad Request: invalid file_id")
        if (size := len(self._files[file_id])) > 20 * MB:
            raise Refusal(400, "Bad Request: file is too big")
        return {"file_id": file_id, "file_unique_id": file_id, "file_size": size, "file_path": f"files/{file_id}"}

    async def _serve_file(self, request):
        """Script its failures with `fail("file", status)`."""
        try:
            self._raise_scripted("file")
        except Refusal as refusal:
            return web.Response(status=refusal.status)
        if request.match_info["token"] != self.token:
            return web.Response(status=404)
        return web.Response(body=self._files[request.match_info["id"]])

    def _post(self, form, /, **content):
        message = Message(int(form["chat_id"]), next(self._ids), self._bot, self._topic(form), **content)
        message.buttons, message.quiet = self._buttons(form), form.get("disable_notification") == "true"
        self._messages.append(message)
        return message.as_json()

    def _topic(self, form):
        self._require(form.get("message_thread_id") != "1", "message thread not found")
        return int(form["message_thread_id"]) if "message_thread_id" in form else None

    def _buttons(self, form):
        rows = json.loads(form.get("reply_markup", "{}")).get("inline_keyboard", [])
        buttons = {button["text"]: button["callback_data"] for row in rows for button in row}
        self._require(all(0 < len(data.encode()) <= 64 for data in buttons.values()), "BUTTON_DATA_INVALID")
        return buttons

    def _upload(self, form, kind, limit):
        part = form[form[kind].removeprefix("attach://")]
        content = part.file.read()
        self._require(content, "file must be non-empty")
        self._require(len(content) <= limit, "file is too big")
        return Upload(part.filename, content, kind)

    def _content(self, form):
        if self.rich and "rich_message" in form:
            kind, source = "rich", json.loads(form["rich_message"])["markdown"]
            text, limit = _read_rich(source), 32768
        else:
            kind, source = form.get("parse_mode", "plain").lower(), form.get("text", "")
            self._require(len(source.encode()) <= 32768, "text is too long")
            text, limit = self._read_html(source) if kind == "html" else source, 4096
        self._require(text.strip(), "message text is empty")
        self._require(len(text) <= limit, "message is too long")
        return {"text": text.strip(), "source": source, "form": kind}

    def _read_html(self, source):
        stack = []
        for tag in re.findall("<[^<>]*>?", source):
            parts = re.fullmatch(r"<(/?)(\w+)(?: [^>]*)?>", tag)
            self._require(parts and parts[2] in HTML_TAGS, f"can't parse entities: unsupported tag {tag}")
            if parts[1]:
                self._require(stack and stack.pop() == parts[2], f"can't parse entities: unmatched {tag}")
            else:
                stack.append(parts[2])
        self._require(not stack, "can't parse entities: a tag is not closed")
        # Telegram knows only four named entities.
        return re.sub(r"&(lt|gt|amp|quot|#x?\w+);", lambda m: html.unescape(m[0]), re.sub("<[^>]*>", "", source))


@dataclass
class User:
    """A person in one chat. `extra` arguments are Bot API message fields, such as `date` or `sender_chat`."""

    server: FakeTelegram
    id: int
    name: str
    chat: int
    topic: int | None = None
    language_code: str | None = None

    def within(self, chat, topic=None):
        return replace(self, chat=chat, topic=topic)

    def say(self, text, *, reply_to=None, **extra):
        return self._send(text, [], reply_to, extra)

    def upload(self, name, content, caption="", *, kind="document", reply_to=None, **extra):
        file_id = f"file{next(self.server._ids)}"
        self.server._files[file_id] = content
        file = {"file_id": file_id, "file_unique_id": file_id, "file_size": len(content)}
        thumbnail = {"file_id": "thumbnail", "file_unique_id": "thumbnail", "width": 90, "height": 60}
        described = {
            "document": {**file, "file_name": name},
            "photo": [thumbnail, {**file, "width": 900, "height": 600}],
            "voice": {**file, "duration": 3, "mime_type": "audio/ogg"},
            "video_note": {**file, "duration": 3, "length": 240},
        }
        return self._send(caption, [Upload(name, content, kind)], reply_to, {kind: described[kind], **extra})

    def forward(self, text, author, **extra):
        """Forwards what a person in another chat has written."""
        origin = {
            "type": "user",
            "date": 1_700_000_000,
            "sender_user": {"id": 7, "is_bot": False, "first_name": author},
        }
        return self.say(text, forward_origin=origin, **extra)

    def edit(self, message, text):
        """With the same text, it is the update that Telegram sends for a change which the bot can't see."""
        message.text = text
        message.extra["caption_entities" if message.files else "entities"] = _detect_entities(text)
        self.server.push(edited_message=message.as_json() | {"edit_date": int(time.time())})

    def album(self, files, caption="", *, kind="photo"):
        """`files` maps names to bytes. The caption goes on the first."""
        album = f"album{next(self.server._ids)}"
        return [
            self.upload(name, content, "" if index else caption, kind=kind, media_group_id=album)
            for index, (name, content) in enumerate(files.items())
        ]

    @property
    def messages(self):
        """What the bot shows in this chat and topic now."""
        return [m for m in self.server.messages(self.chat) if m.topic == self.topic]

    async def sees(self, words, seconds=PATIENCE):
        """Waits for a message with these words in its text or a file's name, and returns the newest."""

        def found():
            return [m for m in self.messages if words in m.text or any(words in file.name for file in m.files)]

        return (await self.server.until(found, repr(words), seconds))[-1]

    async def press(self, label, on=None):
        """Waits for a button whose label contains `label`, presses the newest, and returns its message."""

        def found():
            messages = [on] if on else self.messages
            return [(m, payload) for m in messages for text, payload in m.buttons.items() if label in text]

        message, payload = (await self.server.until(found, f"a {label!r} button"))[-1]
        self.press_payload(message, payload)
        return message

    def press_payload(self, message, payload):
        """A press from a client that still shows a button which may be gone."""
        press = {"id": str(next(self.server._ids)), "from": self._json, "chat_instance": "1", "data": payload}
        self.server._open_presses.add(press["id"])
        self.server.push(callback_query={**press, "message": message.as_json()})

    @property
    def _json(self):
        language = {"language_code": self.language_code} if self.language_code else {}
        return {"id": self.id, "is_bot": False, "first_name": self.name, **language}

    def _send(self, text, files, reply_to, extra):
        if entities := _detect_entities(text):
            extra = {"caption_entities" if files else "entities": entities, **extra}
        message = Message(self.chat, next(self.server._ids), self._json, self.topic, text, files=files, extra=extra)
        message.extra.setdefault("date", int(time.time()))  # an edit leaves it as it is
        body = message.as_json()
        if reply_to:
            body["reply_to_message"] = reply_to.as_json()
            if self.chat < 0:
                body.setdefault("message_thread_id", reply_to.id)  # a reply chain has one too, without being a topic
        elif self.topic:
            opening = {"forum_topic_created": {"name": "Topic", "icon_color": 0}}
            body["reply_to_message"] = Message(self.chat, self.topic, self.server._bot, extra=opening).as_json()
        self.server._messages.append(message)
        self.server.push(message=body)
        return message


def _detect_entities(text):
    def units(part):
        return len(part.encode("utf-16-le")) // 2

    kinds = {"/": "bot_command", "@": "mention"}
    return [
        {"type": kinds[found[0][0]], "offset": units(text[: found.start()]), "length": units(found[0])}
        for found in re.finditer(r"(?<![\w/@])(/\w+(@\w+)?|@\w+)(?![\w/])", text, re.ASCII)
    ]


def _read_rich(markdown):
    """As in Telegram, a lone newline is a space, and raw HTML is markup."""
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    parser.add_render_rule("softbreak", lambda *_: " ")
    rendered = re.sub(r"</t[dh]>\n(?=<t[dh])", " | ", parser.render(markdown))
    return re.sub(r"\n{2,}", "\n", html.unescape(re.sub("<[^>]*>", "", rendered)))
