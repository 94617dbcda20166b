"""A Slack workspace on loopback: the Web API, Socket Mode, and signed requests to the app.

async with FakeSlack() as slack:
    ...  # start the app with slack.config(); for HTTP, slack.config(socket=False) and set slack.events_url
    await slack.mention("UALICE", "C1", "run compare X and Y")
    await slack.press("UALICE", "Approve")
    answer = await slack.wait_for("X is faster", "C1")
    assert not slack.faults

Any id that starts with U is a full member and any that starts with C is a channel the bot is in, unless `users` or
`not_member` says otherwise. A person's DM with the bot is named by the person's id.
"""

import asyncio
import hashlib
import hmac
import itertools
import json
import re
import time
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from urllib.parse import urlencode

from aiohttp import ClientError, ClientSession, ClientTimeout, web

BOT, TEAM = "UPURSER", "T1"
SCOPES = {  # what the app was installed with
    *("app_mentions:read", "chat:write", "commands", "files:read", "files:write", "reactions:write"),
    *("channels:history", "groups:history", "im:history", "mpim:history"),
    *("channels:read", "groups:read", "im:read", "im:write", "usergroups:read", "users:read"),
}
PING = re.compile(r"<(?:!(?:channel|here|everyone|subteam)|@[UW])")


@dataclass
class Message:
    chat: str
    ts: str
    user: str
    text: str = ""  # as it was sent, in its markup
    thread: str | None = None
    form: str = "plain"  # or "markdown", "mrkdwn"
    buttons: dict = field(default_factory=dict)  # by label
    files: dict = field(default_factory=dict)  # bytes by name
    note: str = ""  # the small print of a context block
    only_for: str | None = None  # who sees an ephemeral message
    reactions: list = field(default_factory=list)
    edits: int = 0
    more: dict = field(default_factory=dict)  # further fields, which history gives too


@dataclass
class Delivery:
    kind: str  # Socket Mode's name for it
    payload: dict
    acked: bool = False
    status: int | None = None  # over HTTP


class Refusal(Exception):
    def __init__(self, error, **more):
        self.body = {"ok": False, "error": error, **more}


class FakeSlack:
    bot_token = "xoxb-fake-bot-token"
    app_token = "xapp-fake-app-token"
    signing_secret = "fake-signing-secret"

    def __init__(self):
        self.url = ""
        self.events_url = ""  # the app's /slack/events; while empty, deliveries go by Socket Mode
        self.ack_seconds = 20  # Slack allows 3, which a loaded test machine can't promise
        self.users = {}  # what users.info says beyond the defaults, such as {"UGUEST": {"is_restricted": True}}
        self.groups = {}  # members by user group id
        self.members = {}  # people by channel id, for conversations.members
        self.not_member = set()
        self.unknown_methods = set()
        self.stalled = set()  # methods that don't answer while they are in here
        self.markdown_blocks = True
        self.enforce_rates = False
        self.missing_scopes = set()  # of those that reading history needs
        self.page_size = 999  # Slack may give fewer items than were asked for
        self.delivering = True  # while False, what people write is only kept in history, as when the app is away

        self.calls = []  # (method, arguments), refused ones too
        self.deliveries = []
        self.faults = []  # what the app did wrong: broke a limit, pinged people, let links unfurl
        self.homes = {}  # the Home tab's text by person
        self.modals = {}  # the open view by person

        self._messages, self._files, self._failures = [], {}, defaultdict(deque)
        self._triggers, self._response_urls, self._tickets = {}, {}, set()
        self._sockets, self._acks, self._recent = [], {}, defaultdict(deque)
        self._uses, self._ids, self._microseconds = Counter(), itertools.count(1), 0

    async def start(self):
        app = web.Application(client_max_size=64 << 20)
        app.router.add_route("*", "/api/{method}", self._api)
        app.router.add_get("/socket/{ticket}", self._socket)
        app.router.add_post("/respond/{key}", self._respond)
        app.router.add_post("/upload/{id}", self._take_upload)
        app.router.add_get("/files/{id}", self._serve_file)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def stop(self):
        await self.drop_sockets()
        await self._runner.cleanup()

    async def __aenter__(self):
        return await self.start()

    async def __aexit__(self, *_):
        await self.stop()

    def config(self, socket=True):
        """The keys of a `[slack]` section that points here."""
        way_in = {"app_token": self.app_token} if socket else {"signing_secret": self.signing_secret}
        return {"bot_token": self.bot_token, "api_base": f"{self.url}/api/", **way_in}

    # What people do. Each returns once the app has acknowledged, or failed to: see `deliveries[-1]`.

    async def say(self, user, chat, text, *, thread=None, files=(), **more):
        """Posts `text`, in Slack's markup. `more` goes into the event as it is."""
        message = Message(_channel(chat), more.get("ts") or self._stamp(), user, text, thread)
        message.more = ({"files": list(files)} if files else {}) | more
        if parent := next((m for m in self._messages if (m.chat, m.ts) == (message.chat, thread)), None):
            message.more["parent_user_id"] = parent.user
        self._messages.append(message)
        if not self.delivering:
            return message
        event = _event_of(message) | ({"subtype": "file_share"} if files else {}) | message.more
        direct = message.chat.startswith("D")
        if f"<@{BOT}>" in text and not direct:
            await self.event({**event, "type": "app_mention"})
        await self.event({**event, "type": "message", "channel_type": "im" if direct else "channel"})
        return message

    async def dm(self, user, text, **options):
        return await self.say(user, user, text, **options)

    async def mention(self, user, chat, text, **options):
        """Fires both app_mention and message, as Slack does."""
        return await self.say(user, chat, f"<@{BOT}> {text}", **options)

    async def reply(self, user, to, text, *, mention=False, **options):
        say = self.mention if mention else self.say
        return await say(user, to.chat, text, thread=to.thread or to.ts, **options)

    async def edit(self, message, text):
        before, message.text = _event_of(message) | message.more, text
        message.more["edited"] = {"user": message.user, "ts": f"{int(time.time())}.000000"}
        event = _event_of(message) | message.more
        if f"<@{BOT}>" in text and not message.chat.startswith("D"):
            await self.event({**event, "type": "app_mention"})
        await self._changed(message, "message_changed", message=_nested(event), previous_message=_nested(before))

    async def unfurl(self, message, url):
        """Adds a link's preview, which Slack reports as a change of the message."""
        before = _nested(_event_of(message) | message.more)
        message.more["attachments"] = [{"from_url": url, "original_url": url, "title": "A page", "text": "Its summary"}]
        await self._changed(message, "message_changed", message=before | message.more, previous_message=before)

    def post_as_app(self, chat, name, **fields):
        """Puts the message of an incoming webhook into history. It has no user."""
        more = {"subtype": "bot_message", "bot_id": "B9", "username": name, **fields}
        self._messages.append(message := Message(_channel(chat), self._stamp(), None, more=more))
        return message

    async def delete(self, message):
        self._messages.remove(message)
        await self._changed(message, "message_deleted", deleted_ts=message.ts)

    def upload(self, name, data, mimetype="text/plain", **more):
        """A file to pass in `files=[...]`."""
        id_ = f"F{next(self._ids)}"
        url = f"{self.url}/files/{id_}"
        info = {"id": id_, "name": name, "mimetype": mimetype, "size": len(data), "url_private_download": url, **more}
        self._files[id_] = {"name": name, "data": data, "info": info}
        return info

    async def command(self, user, chat, text=""):
        payload = {"command": "/purser", "text": text, "team_id": TEAM, "channel_id": _channel(chat)}
        payload |= {"user_id": user, "user_name": user.lower(), **self._ways_back(user, _channel(chat))}
        return await self.deliver("slash_commands", payload)

    async def press(self, user, label, message=None):
        """Presses the newest button whose label contains `label`, waiting for one to appear."""

        def find():
            shown = [message] if message else self.messages()
            return [(m, button) for m in shown for name, button in m.buttons.items() if label in name]

        message, button = (await until(find, f"a {label} button"))[-1]
        place = {"type": "message", "message_ts": message.ts, "channel_id": message.chat}
        payload = self._interaction("block_actions", user) | self._ways_back(user, message.chat)
        payload |= {"channel": {"id": message.chat}, "container": place}
        if message.thread:
            place["thread_ts"] = message.thread
        if message.only_for:
            place["is_ephemeral"] = True
        else:
            has_replies = any(m.thread == message.ts for m in self._messages)
            payload["message"] = _event_of(message) | ({"thread_ts": message.ts} if has_replies else {})
        payload["actions"] = [{**button, "block_id": "b1", "action_ts": self._stamp()}]
        return await self.deliver("interactive", payload)

    async def submit(self, user, text):
        """Fills in the person's open modal, waiting for one to appear."""
        view = await until(lambda: self.modals.pop(user, None), "a modal")
        inputs = [block for block in view["blocks"] if block["type"] == "input"]
        values = {b["block_id"]: {b["element"]["action_id"]: {"value": text}} for b in inputs}
        view = {**view, "id": f"V{next(self._ids)}", "state": {"values": values}}
        return await self.deliver("interactive", self._interaction("view_submission", user) | {"view": view})

    async def open_home(self, user, tab="home"):
        event = {"type": "app_home_opened", "user": user, "channel": _channel(user), "tab": tab}
        return await self.event({**event, "event_ts": self._stamp()})

    async def event(self, event):
        payload = {"type": "event_callback", "team_id": TEAM, "api_app_id": "A1", "event": event}
        payload |= {"event_id": f"Ev{next(self._ids)}", "event_time": int(time.time())}
        return await self.deliver("events_api", payload)

    async def redeliver(self, delivery=None):
        delivery = delivery or self.deliveries[-1]
        return await self.deliver(delivery.kind, delivery.payload, retry=1)

    async def deliver(self, kind, payload, *, retry=0, secret=None, age=0):
        """`secret` and `age` (in seconds) spoil an HTTP request's signature."""
        delivery = Delivery(kind, payload)
        self.deliveries.append(delivery)
        if self.events_url:
            await self._deliver_by_http(delivery, retry, secret or self.signing_secret, age)
        else:
            await self._deliver_by_socket(delivery, retry)
        return delivery

    # What people see.

    def messages(self, containing="", chat=None):
        """The bot's messages as they are now, oldest first."""
        shown = [m for m in self._messages if m.user == BOT and containing in m.text]
        return [m for m in shown if chat is None or m.chat == _channel(chat)]

    async def wait_for(self, containing, chat=None, seconds=30):
        return (await until(lambda: self.messages(containing, chat), f"a message with {containing!r}", seconds))[-1]

    def called(self, method):
        return [arguments for name, arguments in self.calls if name == method]

    # What goes wrong.

    def fail(self, method, error="internal_error", *, times=1, status=200, retry_after=None, drop=False, **more):
        """Scripts the next calls of a method, or of "upload" or "download". `drop` cuts the connection instead."""
        self._failures[method].extend([(error, status, retry_after, drop, more)] * times)

    def recover(self):
        self._failures.clear()

    def expire_response_urls(self):
        self._response_urls.clear()

    @property
    def connections(self):
        return len(self._sockets)

    async def drop_sockets(self):
        for socket in list(self._sockets):
            await socket.close()

    async def ask_to_reconnect(self):
        await self._sockets[-1].send_json({"type": "disconnect", "reason": "refresh_requested"})

    # Towards the app.

    def _stamp(self):
        self._microseconds = max(self._microseconds + 1, time.time_ns() // 1000)
        return "{}.{:06}".format(*divmod(self._microseconds, 1_000_000))

    def _ways_back(self, user, channel):
        key = self._stamp()
        self._triggers[key], self._response_urls[key] = user, (user, channel)
        return {"trigger_id": key, "response_url": f"{self.url}/respond/{key}"}

    def _interaction(self, kind, user):
        return {"type": kind, "team": {"id": TEAM}, "user": {"id": user, "username": user.lower(), "team_id": TEAM}}

    async def _changed(self, target, subtype, **more):
        await self.event({"type": "message", "subtype": subtype, "channel": target.chat, "ts": self._stamp(), **more})

    async def _deliver_by_http(self, delivery, retry, secret, age):
        body, content_type = json.dumps(delivery.payload), "application/json"
        if delivery.kind != "events_api":
            body = urlencode({"payload": body} if delivery.kind == "interactive" else delivery.payload)
            content_type = "application/x-www-form-urlencoded"
        now = str(int(time.time() - age))
        digest = hmac.new(secret.encode(), f"v0:{now}:{body}".encode(), hashlib.sha256).hexdigest()
        headers = {"Content-Type": content_type, "X-Slack-Request-Timestamp": now, "X-Slack-Signature": f"v0={digest}"}
        if retry:
            headers |= {"X-Slack-Retry-Num": str(retry), "X-Slack-Retry-Reason": "http_timeout"}
        try:
            async with (
                ClientSession(timeout=ClientTimeout(self.ack_seconds)) as http,
                http.post(self.events_url, data=body, headers=headers) as response,
            ):
                delivery.status, delivery.acked = response.status, response.status == 200
        except (ClientError, TimeoutError):
            pass

    async def _deliver_by_socket(self, delivery, retry):
        socket = (await until(lambda: self._sockets, "the app to connect"))[-1]
        envelope_id = f"envelope-{next(self._ids)}"
        acked = self._acks[envelope_id] = asyncio.Event()
        envelope = {"type": delivery.kind, "envelope_id": envelope_id, "payload": delivery.payload}
        try:
            await socket.send_json({**envelope, "retry_attempt": retry})
            delivery.acked = await asyncio.wait_for(acked.wait(), self.ack_seconds)
        except (ConnectionError, TimeoutError):
            pass

    async def _socket(self, request):
        if request.match_info["ticket"] not in self._tickets:
            raise web.HTTPForbidden
        self._tickets.remove(request.match_info["ticket"])
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        self._sockets.append(socket)
        try:
            await socket.send_json({"type": "hello", "num_connections": len(self._sockets)})
            async for frame in socket:
                if frame.type == web.WSMsgType.TEXT:
                    self._acks[frame.json()["envelope_id"]].set()
        finally:
            self._sockets.remove(socket)
        return socket

    # From the app.

    def _scripted(self, request, method):
        if not self._failures[method]:
            return None
        error, status, retry_after, drop, more = self._failures[method].popleft()
        if drop:
            request.transport.close()
        if retry_after is not None:
            return _too_fast(retry_after)
        if status != 200:
            return web.Response(status=status, text="<html>Something went wrong</html>", content_type="text/html")
        return web.json_response({"ok": False, "error": error, **more})

    def _over_rate(self, method, arguments):
        """Posts get a short burst on top of their one a second."""
        limits = {"chat.postMessage": (arguments.get("channel"), 4, 3), "chat.update": (None, 55, 60)}
        if not self.enforce_rates or method not in limits:
            return None
        scope, count, seconds = limits[method]
        recent, now = self._recent[method, scope], time.monotonic()
        while recent and recent[0] < now - seconds:
            recent.popleft()
        if len(recent) >= count:
            self.faults.append(f"{method} too often")
            return _too_fast(1)
        recent.append(now)
        return None

    async def _api(self, request):
        method = request.match_info["method"]
        is_json = request.content_type == "application/json" and request.can_read_body
        arguments = {**request.query, **(await request.json() if is_json else await request.post())}
        for name in ("blocks", "view", "files"):
            if isinstance(arguments.get(name), str):
                arguments[name] = json.loads(arguments[name])
        self.calls.append((method, arguments))
        while method in self.stalled:
            await asyncio.sleep(0.01)
        for refusal in (self._scripted(request, method), self._over_rate(method, arguments)):
            if refusal is not None:
                return refusal
        token = self.app_token if method == "apps.connections.open" else self.bot_token
        handler = getattr(self, f"_on_{method.replace('.', '_').lower()}", None)
        try:
            if not handler or method in self.unknown_methods:
                raise Refusal("unknown_method")
            if request.headers.get("Authorization") != f"Bearer {token}":
                raise Refusal("invalid_auth")
            if is_json and method in ("users.info", "files.info", "files.getUploadURLExternal"):
                raise Refusal("invalid_arguments")  # these read forms only
            scopes = {"x-oauth-scopes": ",".join(sorted(SCOPES - self.missing_scopes))}
            return web.json_response({"ok": True, **(handler(arguments) or {})}, headers=scopes)
        except Refusal as refusal:
            return web.json_response(refusal.body)

    def _on_auth_test(self, _):
        return {"team": "Example", "team_id": TEAM, "user": "purser", "user_id": BOT, "bot_id": "B1"}

    def _on_apps_connections_open(self, _):
        self._tickets.add(ticket := f"ticket-{next(self._ids)}")
        return {"url": f"{self.url.replace('http', 'ws')}/socket/{ticket}"}

    def _on_conversations_open(self, arguments):
        return {"channel": {"id": _channel(arguments["users"])}}

    # The next three follow docs.slack.dev/reference/methods and docs.slack.dev/apis/web-api/pagination.

    def _on_conversations_list(self, arguments):
        """Only DMs. Without `types` it would list public channels."""
        self._needs("im:read" if arguments.get("types") == "im" else "channels:read")
        dms = dict.fromkeys(m.chat for m in self._messages if m.chat.startswith("D"))
        listed = [{"id": dm, "is_im": True, "user": dm[1:], "is_user_deleted": False} for dm in dms]
        return self._page("channels", listed, arguments)

    def _on_conversations_history(self, arguments):
        """Newest first, and without the replies in threads, except those that were also sent to the channel."""
        shown = [m for m in self._history(arguments) if not m.thread or m.more.get("subtype") == "thread_broadcast"]
        return self._page("messages", [self._as_history(m) for m in reversed(shown)], arguments)

    def _on_conversations_replies(self, arguments):
        """The thread's first message, whatever its age, then the replies, oldest first."""
        replies = [m for m in self._history(arguments) if m.thread == arguments["ts"]]
        try:
            first = self._find(arguments["channel"], arguments["ts"])
        except Refusal:
            raise Refusal("thread_not_found") from None
        return self._page("messages", [self._as_history(m) for m in (first, *replies)], arguments)

    def _history(self, arguments):
        channel, oldest = self._open(arguments["channel"]), arguments.get("oldest", "0")
        self._needs({"C": "channels:history", "D": "im:history", "G": "groups:history"}[channel[0]])
        self._require(re.fullmatch(r"\d+(\.\d{1,6})?", oldest), "invalid_ts_oldest", "oldest is no timestamp")
        kept = [m for m in self._messages if m.chat == channel and not m.only_for and float(m.ts) > float(oldest)]
        kept = [m for m in kept if float(m.ts) < float(arguments.get("latest", "inf"))]
        return sorted(kept, key=lambda m: float(m.ts))

    def _as_history(self, message):
        """Unlike an event, it doesn't name its channel."""
        shown = {"type": "message", **_event_of(message), **message.more}
        del shown["channel"]
        if message.user is None:
            del shown["user"]
        if message.user == BOT:
            shown["bot_id"] = "B1"
        if message.reactions:
            shown["reactions"] = [{"name": name, "users": [BOT], "count": 1} for name in message.reactions]
        if replies := [m.ts for m in self._messages if (m.chat, m.thread) == (message.chat, message.ts)]:
            shown |= {"thread_ts": message.ts, "reply_count": len(replies), "latest_reply": max(replies)}
        return shown

    def _page(self, name, items, arguments):
        """A cursor names the next item, so that a message which is posted meanwhile doesn't shift the pages."""
        limit, cursor = int(arguments.get("limit", 100)), arguments.get("cursor")
        self._require(0 < limit < 1000, "invalid_limit", "a page's limit is over 999")
        marks = [f"next:{item.get('ts') or item['id']}" for item in items]
        if cursor and cursor not in marks:
            raise Refusal("invalid_cursor")
        start = marks.index(cursor) if cursor else 0
        end = start + min(limit, self.page_size)
        more = end < len(items)
        return {
            name: items[start:end],
            "has_more": more,
            "response_metadata": {"next_cursor": marks[end] if more else ""},
        }

    def _needs(self, scope):
        if scope in self.missing_scopes:
            raise Refusal("missing_scope", needed=scope, provided="chat:write")

    def _on_users_info(self, arguments):
        user = arguments["user"]
        if not user.startswith("U"):
            raise Refusal("user_not_found")
        profile = {"display_name": "", "real_name": user[1:].title()}
        found = {"id": user, "team_id": TEAM, "name": user.lower(), "profile": profile} | self.users.get(user, {})
        if str(arguments.get("include_locale")).lower() not in ("1", "true"):
            found.pop("locale", None)
        return {"user": found}

    def _on_conversations_members(self, arguments):
        self._needs("channels:read")
        if arguments["channel"] not in self.members:
            raise Refusal("channel_not_found")
        page = self._page("members", [{"id": user} for user in self.members[arguments["channel"]]], arguments)
        return page | {"members": [member["id"] for member in page["members"]]}

    def _on_usergroups_users_list(self, arguments):
        if arguments["usergroup"] not in self.groups:
            raise Refusal("no_such_subteam")
        return {"users": list(self.groups[arguments["usergroup"]])}

    def _on_chat_postmessage(self, arguments):
        message = Message(self._open(_channel(arguments["channel"])), self._stamp(), BOT, thread=_thread(arguments))
        self._messages.append(self._fill(message, arguments))
        if any(arguments.get(name) not in (False, "0", "false") for name in ("unfurl_links", "unfurl_media")):
            self.faults.append("links may unfurl")
        return {"channel": message.chat, "ts": message.ts}

    def _on_chat_postephemeral(self, arguments):
        message = Message(self._open(arguments["channel"]), self._stamp(), BOT, thread=_thread(arguments))
        message.only_for = arguments["user"]
        self._messages.append(self._fill(message, arguments))
        return {"message_ts": message.ts}

    def _on_chat_update(self, arguments):
        message = self._find(arguments["channel"], arguments["ts"])
        if message.user != BOT:
            raise Refusal("cant_update_message")
        size = len(arguments.get("text", "").encode())
        self._require(size <= 4000, "msg_too_long", "an update's text is over 4,000 bytes")
        self._require("blocks" in arguments, "invalid_arguments", "an update without blocks may keep the old ones")
        self._fill(message, arguments).edits += 1
        return {"channel": message.chat, "ts": message.ts}

    def _on_reactions_add(self, arguments):
        message = self._find(arguments["channel"], arguments["timestamp"])
        if arguments["name"] in message.reactions:
            raise Refusal("already_reacted")
        message.reactions.append(arguments["name"])

    def _on_views_open(self, arguments):
        view = arguments["view"]
        self._require(0 < len(view["title"]["text"]) <= 24, "invalid_arguments", "a modal's title is over 24")
        self._require(len(view.get("private_metadata", "")) <= 3000, "invalid_arguments", "metadata is over 3,000")
        self._check_blocks(view["blocks"], in_view=True)
        if arguments["trigger_id"] not in self._triggers:
            raise Refusal("exchanged_trigger_id")
        self.modals[self._triggers.pop(arguments["trigger_id"])] = view

    def _on_views_publish(self, arguments):
        blocks = arguments["view"]["blocks"]
        self._check_blocks(blocks, in_view=True)
        self.homes[arguments["user_id"]] = "\n".join(block["text"]["text"] for block in blocks if "text" in block)

    def _on_files_info(self, arguments):
        if arguments["file"] not in self._files:
            raise Refusal("file_not_found")
        return {"file": self._files[arguments["file"]]["info"]}

    def _on_files_getuploadurlexternal(self, arguments):
        self._require(int(arguments["length"]) > 0, "missing_argument", "an upload is empty")
        id_ = f"F{next(self._ids)}"
        self._files[id_] = {"name": arguments["filename"], "length": int(arguments["length"])}
        return {"file_id": id_, "upload_url": f"{self.url}/upload/{id_}"}

    def _on_files_completeuploadexternal(self, arguments):
        files = [self._files.pop(file["id"], {}) for file in arguments["files"]]
        self._require(all("data" in file for file in files), "file_not_found", "an upload was not sent, or used twice")
        message = Message(self._open(arguments["channel_id"]), self._stamp(), BOT, thread=_thread(arguments))
        message.files = {file["name"]: file["data"] for file in files}
        self._messages.append(message)

    async def _take_upload(self, request):
        file, data = self._files[request.match_info["id"]], await request.read()
        if (failure := self._scripted(request, "upload")) is not None:
            return failure
        if len(data) != file["length"]:
            raise web.HTTPBadRequest
        file["data"] = data
        return web.Response(text=f"OK - {len(data)}")

    async def _serve_file(self, request):
        if (failure := self._scripted(request, "download")) is not None:
            return failure
        if request.headers.get("Authorization") != f"Bearer {self.bot_token}":
            return web.Response(text="<html>Sign in</html>", content_type="text/html")
        if not (file := self._files.get(request.match_info["id"])):
            raise web.HTTPNotFound
        return web.Response(body=file["data"], content_type=file["info"]["mimetype"])

    async def _respond(self, request):
        key, arguments = request.match_info["key"], await request.json()
        self._uses[key] += 1
        if key not in self._response_urls or self._uses[key] > 5:
            return web.Response(status=404, text="used_url" if key in self._response_urls else "expired_url")
        if arguments.get("replace_original") is not False:
            self.faults.append("a response may replace the message that was pressed")
        user, channel = self._response_urls[key]
        message = Message(channel, self._stamp(), BOT, thread=_thread(arguments))
        message.only_for = None if arguments.get("response_type") == "in_channel" else user
        try:
            self._messages.append(self._fill(message, arguments))
        except Refusal as refusal:
            return web.Response(status=400, text=refusal.body["error"])
        return web.Response(text="ok")

    def _open(self, channel):
        if not re.fullmatch(r"[CDG][A-Z0-9]+", channel):
            raise Refusal("channel_not_found")
        if channel in self.not_member:
            raise Refusal("not_in_channel")
        return channel

    def _find(self, channel, ts):
        self._open(channel)
        for message in self._messages:
            if (message.chat, message.ts, message.only_for) == (channel, ts, None):
                return message
        raise Refusal("message_not_found")

    def _require(self, holds, error, fault):
        if not holds:
            self.faults.append(fault)
            raise Refusal(error)

    def _check_blocks(self, blocks, in_view=False):
        def require(holds, fault):
            self._require(holds, "invalid_blocks", fault)

        markdown = [block["text"] for block in blocks if block["type"] == "markdown"]
        if markdown and not self.markdown_blocks:
            raise Refusal("invalid_blocks", response_metadata={"messages": ["[ERROR] unsupported type: markdown"]})
        require(len(blocks) <= (100 if in_view else 50), "too many blocks")
        require(not (markdown and in_view), "markdown blocks are for messages only")
        require(all(markdown) and sum(map(len, markdown)) <= 12_000, "markdown is empty or over 12,000")
        for block in blocks:
            if block["type"] == "section":
                require(0 < len(block["text"]["text"]) <= 3000, "a section is empty or over 3,000")
            if block["type"] == "actions":
                buttons = block["elements"]
                require(0 < len(buttons) <= 25, "no buttons, or over 25")
                require(len({button["action_id"] for button in buttons}) == len(buttons), "action_ids repeat")
                require(all(0 < len(button["text"]["text"]) <= 75 for button in buttons), "a label is over 75")
                require(all(b.get("style") in (None, "primary", "danger") for b in buttons), "an unknown style")

    def _fill(self, message, arguments):
        blocks, text = arguments.get("blocks") or [], arguments.get("text") or ""
        self._require(blocks or text.strip(), "no_text", "a message is empty")
        self._check_blocks(blocks)
        parts = [b if b["type"] == "markdown" else b["text"] for b in blocks if b["type"] in ("markdown", "section")]
        elements = [element for block in blocks for element in block.get("elements", [])]
        message.text = "\n".join(part["text"] for part in parts) if blocks else text[:40_000]
        message.form = parts[0]["type"].removesuffix("_text") if parts else "plain"
        message.buttons = {e["text"]["text"]: e for e in elements if e["type"] == "button"}
        message.note = "\n".join(e["text"] for e in elements if e["type"] != "button")
        if any(PING.search(parsed) for parsed in [text, *(p["text"] for p in parts if p["type"] != "plain_text")]):
            self.faults.append("a message pings people")
        if arguments.get("parse") == "full" or "link_names" in arguments:
            self.faults.append("names in the text may ping")
        if any(p["type"] == "mrkdwn" and not p.get("verbatim") and "@" in p["text"] for p in parts):
            self.faults.append("a section that isn't verbatim pings by name")
        return message


async def until(found, what, seconds=30):
    """Returns what `found()` gives as soon as that is true."""
    deadline = time.monotonic() + seconds
    while not (result := found()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        await asyncio.sleep(0.01)
    return result


def _channel(chat):
    return f"D{chat}" if chat.startswith("U") else chat


def _thread(arguments):
    thread = arguments.get("thread_ts")
    if thread is not None and not re.fullmatch(r"\d+\.\d+", thread):
        raise Refusal("invalid_thread_ts")
    return thread


def _event_of(message):
    event = {"user": message.user, "text": message.text, "channel": message.chat, "ts": message.ts}
    return event | ({"thread_ts": message.thread} if message.thread else {})


def _nested(event):
    """The message inside a message_changed event doesn't name its channel."""
    return {"type": "message"} | {name: value for name, value in event.items() if name != "channel"}


def _too_fast(seconds):
    return web.json_response({"ok": False, "error": "ratelimited"}, status=429, headers={"Retry-After": str(seconds)})
