"""The Slack channel."""

from collections.abc import Sequence

import structlog
from aiohttp import web

from channels.base import Bookmarks, Capabilities, Channel, Commands, Interview, Rate, Receive
from channels.cache import Cache
from channels.errors import ChannelError, RateLimited
from channels.messages import Address, Attachment, Cue, Incoming, Outgoing, Quoted, Transcript
from channels.slack import files, rendering
from channels.slack.api import Api, Refused
from channels.slack.app import build_app, serve_http
from channels.slack.catching_up import CatchUp
from channels.slack.cues import Cues
from channels.slack.history import History
from channels.slack.intake import Parents, quote_of, readable
from channels.slack.interview import set_up
from channels.slack.link import Link
from channels.slack.manifest import COMMAND, EVENTS_PATH, missing_scopes
from channels.slack.markup import nameless_in
from channels.slack.paging import Pages
from channels.slack.people import People
from channels.slack.places import CHANNEL_NAME, Origin, is_person
from channels.slack.posting import Poster
from channels.slack.settings import SlackSettings
from channels.slack.transcripts import Transcripts

log = structlog.get_logger()

# Slack allows a workspace 50 edits a minute. With short windows, a burst can't freeze every card for most of a minute.
_UPDATES = Rate("slack:chat.update", 5, 6.0)
_MEMBERS_SECONDS = 10  # how long a look at a channel's members may wait for Slack's rate limit


class SlackChannel(Channel):
    name = CHANNEL_NAME
    Settings = SlackSettings
    capabilities = Capabilities(threads=True, history=True, any_gateway=True)
    reads_back = True
    command_prefix = f"{COMMAND} "
    caption_prefix = "@Purser "  # a slash command can't carry a file

    def __init__(self, settings: SlackSettings) -> None:
        self._settings = settings
        self._api = Api(settings)
        self._parents: Parents = Cache(1000)
        self._people = People(self._api, settings)
        self._poster = Poster(self._api, self._people, self._parents)
        self._cues = Cues(self._api)
        self._pages = Pages(self._api)
        self._transcripts = Transcripts(self._api, self._pages, self._people)
        self._link: Link | None = None
        self._bookmarks: Bookmarks | None = None
        self._catch_up: CatchUp | None = None

    @classmethod
    def set_up(cls, interview: Interview) -> None:
        set_up(interview)

    def use_bookmarks(self, bookmarks: Bookmarks) -> None:
        self._bookmarks = bookmarks

    def use_allow_lists(self, settings: SlackSettings) -> None:
        self._settings = self._people.settings = settings

    def routes(self) -> list[web.RouteDef]:
        return [] if self._settings.app_token else [web.post(EVENTS_PATH, self._serve)]

    async def check(self) -> str:
        me = await self._api.identity(fresh=True)
        if self._settings.app_token:
            await self._api.socket_url()
        return f"@{me.name} in {me.team_name}, by {'Socket Mode' if self._settings.app_token else 'HTTP'}"

    def warnings(self) -> Sequence[str]:
        granted = self._api.scopes
        if granted is None or not (missing := missing_scopes(granted)):
            return []
        return [
            f"The app lacks the scopes {', '.join(missing)}. Paste the output of `purser manifest` under App Manifest"
            " at api.slack.com/apps, and install the app again."
        ]

    async def start(self, receive: Receive, commands: Commands) -> None:
        settings = self._settings
        if self._bookmarks:
            history = History(self._api, self._pages, self._people, self._parents, commands)
            listed = (*settings.admins, *settings.allow)
            self._catch_up = CatchUp(self._api, history, self._people, self._bookmarks, receive, listed)
            self._catch_up.start()
            receive = self._catch_up.receive
        app = build_app(settings, self._api, self._people, self._parents, receive, commands)
        link = Link(self._api, app, socket_mode=bool(settings.app_token), after_gap=self._note_gap)
        await link.start()
        self._link = link

    async def stop(self) -> None:
        link, self._link = self._link, None
        if link:
            await link.stop()
        catch_up, self._catch_up = self._catch_up, None
        if catch_up:
            await catch_up.stop()
        await self._api.close()

    def problem(self) -> str | None:
        return self._link.problem if self._link else None

    def rates(self, address: Address, *, editing: bool) -> Sequence[Rate]:
        in_chat = Rate(address.chat_key, 1, 1.0)
        return (in_chat, _UPDATES) if editing else (in_chat,)

    def split(self, message: Outgoing) -> list[Outgoing]:
        return rendering.split(message)

    async def send(self, address: Address, piece: Outgoing, *, idempotency_key: str | None = None) -> str | None:
        return await self._poster.send(address, piece)

    async def edit(self, address: Address, message_id: str, piece: Outgoing) -> None:
        try:
            await self._poster.edit(address, message_id, piece)
        except RateLimited as limited:  # Slack counts edits for the whole workspace
            raise RateLimited(limited.retry_after, _UPDATES.bucket) from None

    async def cue(self, about: Incoming, cue: Cue) -> bool:
        try:
            return await self._cues.show(about, cue)
        except ChannelError as error:
            log.info("slack cue not shown", cue=type(cue).__name__, reason=str(error))
            return False

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        return await files.download(self._api, attachment, max_bytes)

    async def quoted_by(self, incoming: Incoming) -> Quoted | None:
        """Fetches the thread's first message if it is not cached, since an event gives only that message's id."""
        known = incoming.quoted
        if known is None or known.text or known.files or known.message_id != incoming.address.thread:
            return known
        channel = Origin.model_validate_json(incoming.token or "").channel
        try:
            thread = await self._api.call("conversations.replies", channel=channel, ts=known.message_id, limit=1)
        except Refused:  # deleted, or in a channel that the bot isn't in
            return known
        first = (m for m in thread["messages"] if m["ts"] == known.message_id and m.get("subtype") != "tombstone")
        quoted = next(map(quote_of, first), known)
        return readable(quoted, await self._api.identity(), await self._people.names_of(nameless_in(quoted.text)))

    async def read_thread(self, incoming: Incoming, after: str | None) -> Transcript:
        origin = Origin.model_validate_json(incoming.token or "")
        if not (incoming.address.thread and origin.ts):  # A form is no message, and has no place in a thread.
            return Transcript()
        return await self._transcripts.thread(origin.channel, incoming.address.thread, after, origin.ts)

    async def read_chat(self, address: Address, since: float, most: int) -> Transcript:
        return await self._transcripts.channel(await self._people.channel_of(address.chat), since, most)

    async def vouches_for(self, person: str) -> bool:
        return await self._people.vouch_for(person)

    async def may_post(self, person: str, chat: str) -> bool:
        if is_person(chat):
            return chat == person
        members = self._pages.items("conversations.members", "members", patience=_MEMBERS_SECONDS, channel=chat)
        return person in [str(member) async for member in members]

    async def name_of(self, person: str) -> str:
        return await self._people.name_of(person)

    async def locale_of(self, person: str) -> str:
        return await self._people.locale_of(person)

    def _note_gap(self) -> None:
        if self._catch_up:
            self._catch_up.note_gap()

    async def _serve(self, request: web.Request) -> web.Response:
        if not self._link:
            raise web.HTTPServiceUnavailable
        return await serve_http(self._link.app, request)
