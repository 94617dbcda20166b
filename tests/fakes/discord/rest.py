"""The REST routes. Each takes the request's body and the ids in its path, and returns the answer's JSON."""

from tests.fakes.discord import validation
from tests.fakes.discord.world import (
    DM,
    EPHEMERAL,
    FORUM,
    PUBLIC_THREAD,
    SUPPRESS_EMBEDS,
    SUPPRESS_NOTIFICATIONS,
    TEXT,
    Message,
    Permission,
    Refusal,
    age,
    now,
)

MAX_FILE_BYTES = 10 * 1024 * 1024
NONCE_SECONDS = 180  # "the past few minutes"
ANSWER_SECONDS, TOKEN_SECONDS = 3, 900

ROUTES = {
    "me": "GET /users/@me",
    "application": "GET /applications/@me",
    "gateway": "GET /gateway/bot",
    "set_commands": "PUT /applications/{application}/commands",
    "guilds": "GET /users/@me/guilds",
    "guild_channels": "GET /guilds/{guild}/channels",
    "active_threads": "GET /guilds/{guild}/threads/active",
    "open_dm": "POST /users/@me/channels",
    "channel": "GET /channels/{channel}",
    "typing": "POST /channels/{channel}/typing",
    "history": "GET /channels/{channel}/messages",
    "post": "POST /channels/{channel}/messages",
    "message": "GET /channels/{channel}/messages/{message}",
    "edit": "PATCH /channels/{channel}/messages/{message}",
    "start_thread": "POST /channels/{channel}/messages/{message}/threads",
    "answer": "POST /interactions/{interaction}/{token}/callback",
    "follow_up": "POST /webhooks/{application}/{token}",
    "delete_answer": "DELETE /webhooks/{application}/{token}/messages/@original",
}


class Rest:
    def __init__(self, discord):
        self._discord = discord

    def me(self, _):
        return self._discord.bot

    def application(self, _):
        return self._discord.application

    def gateway(self, _):
        return {"url": self._discord.socket_url, "shards": 1, "session_start_limit": self._discord.gateway.limit()}

    def set_commands(self, body, application):
        if application != self._discord.application["id"]:
            raise Refusal(404, 10002, "Unknown Application")
        validation.commands(body)
        self._discord.commands = {entry["name"]: entry for entry in body}
        return body

    def guilds(self, _):
        return [self._discord.guild] if self._discord.in_guild else []

    def guild_channels(self, _, guild):
        return [one.as_json(guild) for one in self._in_guild(guild) if not one.parent]

    def active_threads(self, _, guild):
        active = [one for one in self._in_guild(guild) if one.parent and not one.archived]
        return {"threads": [one.as_json(guild) for one in active if Permission.VIEW_CHANNEL in one.granted]}

    def open_dm(self, body):
        if not (person := self._discord.people.get(body["recipient_id"])):
            raise Refusal(400, 50033, "Invalid Recipient(s)")
        return person.dm.as_json(None)

    def channel(self, _, channel):
        return self._channel(channel).as_json(self._discord.guild["id"])

    def typing(self, _, channel):
        self._discord.typing.append(self._channel(channel))

    def history(self, query, channel):
        found, limit = self._channel(channel), int(query.get("limit", 50))
        validation.require(1 <= limit <= 100, "limit")
        if Permission.READ_MESSAGE_HISTORY not in found.granted:
            return []
        messages = sorted(found.messages, key=lambda message: int(message.id))
        after = [message for message in messages if int(message.id) > int(query.get("after", 0))]
        return [self._discord.show(one) for one in reversed(after[:limit] if "after" in query else after[-limit:])]

    def message(self, _, channel, message):
        return self._discord.show(self._message(self._channel(channel, Permission.READ_MESSAGE_HISTORY), message))

    def post(self, body, channel):
        discord, files = self._discord, body.pop("uploads", [])
        found = self._writable(channel, Permission.ATTACH_FILES if files else Permission(0))
        validation.message(body, flags=SUPPRESS_EMBEDS | SUPPRESS_NOTIFICATIONS, has_file=bool(files))
        if any(len(file.content) > MAX_FILE_BYTES for file in files):
            raise Refusal(413, 40005, "Request entity too large")
        if body.get("enforce_nonce"):
            for earlier in discord.from_bot():
                if earlier.nonce == body["nonce"] and age(earlier.id) < NONCE_SECONDS:
                    return discord.show(earlier)
        message = Message(found, discord.bot, body.get("content", ""), files=files, pings=validation.pings(body))
        message.components, message.flags = body.get("components", []), body.get("flags", 0)
        message.nonce, message.reply_to = body.get("nonce"), self._referenced(found, body.get("message_reference"))
        if message.reply_to and body.get("allowed_mentions", {"replied_user": True}).get("replied_user"):
            message.pings.append(f"<@{message.reply_to.author['id']}>")
        return discord.show(discord.add(message))

    def edit(self, body, channel, message):
        found = self._message(self._channel(channel), message)
        if found.author is not self._discord.bot:
            raise Refusal(403, 50005, "Cannot edit a message authored by another user")
        if found.channel.archived:
            raise Refusal(400, 50083, "Thread is archived")
        validation.message({"content": found.content} | body, flags=SUPPRESS_EMBEDS)
        found.history.append(found.content)
        found.content, found.components = body.get("content", found.content), body.get("components", found.components)
        found.pings, found.edited_at = found.pings + validation.pings(body), now()
        self._discord.announce("MESSAGE_UPDATE", found)
        return self._discord.show(found)

    def start_thread(self, body, channel, message):
        parent = self._channel(channel, Permission.CREATE_PUBLIC_THREADS)
        if parent.type != TEXT:
            raise Refusal(400, 50024, "Cannot execute action on this channel type")
        first = self._message(parent, message)
        validation.require(validation.has_length(body.get("name"), 1, 100), "name")
        if first.id in self._discord.channels:
            raise Refusal(400, 160004, "A thread has already been created for this message")
        first.thread = self._discord.channel(body["name"], PUBLIC_THREAD, parent=parent, id=first.id)
        return first.thread.as_json(self._discord.guild["id"])

    def answer(self, body, interaction, token):
        found, kind, data = self._discord.interactions.get(token), body["type"], body.get("data", {})
        if found and found.answer:
            raise Refusal(400, 40060, "Interaction has already been acknowledged.")
        if not found or found.id != interaction or age(found.id) > ANSWER_SECONDS:
            raise Refusal(404, 10062, "Unknown interaction")
        validation.require(kind in {2: (4, 5, 9), 3: (4, 5, 6, 7, 9), 5: (4, 5, 6, 7)}[found.type], "type")
        if kind == 4:
            found.shown.append(self._reply(found, data))
        elif kind == 5:
            validation.require(data.get("flags", 0) in (0, EPHEMERAL), "flags")
        elif kind == 9:
            validation.modal(data)
            found.form = data
        found.answer, found.thinking = kind, kind == 5

    def follow_up(self, body, application, token):
        found = self._answered(application, token)
        found.shown.append(self._reply(found, body))
        return self._discord.show(found.shown[-1])

    def delete_answer(self, _, application, token):
        self._answered(application, token).thinking = False

    def _reply(self, interaction, body):
        validation.message(body, flags=SUPPRESS_EMBEDS | EPHEMERAL | SUPPRESS_NOTIFICATIONS)
        message = Message(interaction.channel, self._discord.bot, body["content"], flags=body.get("flags", 0))
        message.pings = validation.pings(body)
        return message if message.flags & EPHEMERAL else self._discord.add(message)

    def _answered(self, application, token):
        found = self._discord.interactions.get(token)
        if not (found and found.answer and application == self._discord.application["id"]):
            raise Refusal(404, 10015, "Unknown Webhook")
        if age(found.id) > TOKEN_SECONDS:
            raise Refusal(401, 50027, "Invalid Webhook Token")
        return found

    def _in_guild(self, guild):
        if guild != self._discord.guild["id"]:
            raise Refusal(404, 10004, "Unknown Guild")
        return [channel for channel in self._discord.channels.values() if channel.type != DM]

    def _channel(self, channel, needed=0):
        validation.require(channel.isdecimal(), "channel_id")
        if not (found := self._discord.channels.get(channel)):
            raise Refusal(404, 10003, "Unknown Channel")
        if Permission.VIEW_CHANNEL not in found.granted:
            raise Refusal(403, 50001, "Missing Access")
        if found.granted & needed != needed:
            raise Refusal(403, 50013, "Missing Permissions")
        return found

    def _writable(self, channel, needed):
        sending = Permission.SEND_MESSAGES_IN_THREADS if self._channel(channel).parent else Permission.SEND_MESSAGES
        found = self._channel(channel, needed | sending)
        if found.type == FORUM:
            raise Refusal(400, 50008, "Cannot send messages in a non-text channel")
        if found.locked:
            raise Refusal(403, 160005, "Thread is locked")
        if found.person and self._discord.people[found.person["id"]].blocks_the_bot:
            raise Refusal(403, 50007, "Cannot send messages to this user")
        return found

    def _message(self, channel, message):
        if not (found := next((one for one in channel.messages if one.id == message), None)):
            raise Refusal(404, 10008, "Unknown Message")
        return found

    def _referenced(self, channel, reference):
        if not reference:
            return None
        if Permission.READ_MESSAGE_HISTORY not in channel.granted:
            raise Refusal(403, 160002, "Cannot reply without permission to read message history")
        found = next((one for one in channel.messages if one.id == reference["message_id"]), None)
        validation.require(found or reference.get("fail_if_not_exists") is False, "message_reference")
        return found
