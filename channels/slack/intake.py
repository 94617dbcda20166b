"""Translates Slack's payloads into `Incoming` values."""

import hashlib
import time
from collections.abc import Collection, Mapping

from channels.cache import Cache
from channels.commands import Commands, first_word
from channels.messages import Address, Attention, Command, Enclosure, HomeOpened, Incoming, Press, Quoted, Sender, Text
from channels.slack import content
from channels.slack.api import Identity, Json
from channels.slack.blocks import words_in
from channels.slack.manifest import COMMAND
from channels.slack.markup import addresses_someone, decode, nameless_in, with_ids, without_mention
from channels.slack.places import CHANNEL_NAME, FormState, Origin, address_of, is_direct, is_person

FORM_ID = "purser_form"  # the modal's callback_id, and the ids of its one block and input

_FROM_PEOPLE = (None, "file_share", "me_message", "thread_broadcast")
_SLACKBOT = "USLACKBOT"
_MAY_BE_SPLIT = 3500  # the client cuts a long paste at a line break before 4,000 characters

# Recent top-level messages by channel and ts, in Slack's markup. Asking Slack for a thread's parent would hold up the
# acknowledgement.
Parents = Cache[tuple[str, str], Quoted]


def may_be_for_bot(event: Json, me: Identity) -> bool:
    """Says whether a `message` or `app_mention` event could be for the bot. A mention comes as both, in any order.

    An app that posts in a person's name sends the same fields as a bot does. `People.wrote` tells them apart.
    """
    person = event.get("user") or ""
    if event.get("subtype") not in _FROM_PEOPLE or person in ("", me.user, _SLACKBOT):
        return False
    markup, mentioned = _addressing(event, me)
    return mentioned or is_direct(event["channel"]) or bool(_parent_ts(event) and not addresses_someone(markup))


def people_in(event: Json, me: Identity, parents: Parents) -> list[str]:
    """Returns the people whose names are needed to read a message and what it quotes."""
    quoted = _quoted(event, me, parents)
    mentioned = nameless_in(content.whole_text(event)) + nameless_in(quoted.text if quoted else "")
    return [person for person in mentioned if person != me.user]


def from_message(
    event: Json, me: Identity, commands: Collection[str], parents: Parents, names: Mapping[str, str]
) -> Incoming | None:
    """Translates an event that may be for the bot. Returns None if the message is empty."""
    commands = Commands.of(commands)
    person, channel, ts = event["user"], event["channel"], event["ts"]
    markup, mentioned = _addressing(event, me)
    text, files, quoted = _typed(markup, names, commands), content.files_in(event), _quoted(event, me, parents)
    enclosures = tuple(_decoded(one, {**names, me.user: me.name}) for one in content.enclosures_in(event))
    parent, private = _parent_ts(event), is_direct(channel)
    direct = mentioned or private
    if text or files or enclosures:
        command = command_in(text, commands, mentioned=mentioned, private=private)
    elif mentioned:
        command = Command(name=commands.default)
    else:
        return None
    return Incoming(
        key=f"{me.team}:{channel}:{ts}",
        address=address_of(channel, person, parent or (None if private else ts)),
        sender=Sender(id=person),
        content=command or Text(text=text),
        private=private,
        sent_at=float(ts),
        attention=Attention.DIRECT if direct else Attention.THREAD,
        message_id=ts,
        files=files,
        quoted=readable(quoted, me, names) if quoted else None,
        enclosures=enclosures,
        may_continue=len(text) >= _MAY_BE_SPLIT,
        token=Origin(channel=channel, ts=ts).model_dump_json(),
    )


def message_in(event: Json) -> Json | None:
    """Returns the message that an event is about, or None for a change that is no edit by its author.

    Slack also reports a change when it adds the preview of a link, or counts a reply.
    """
    if event.get("subtype") != "message_changed":
        return event
    message: Json = event["message"]
    before = event.get("previous_message")
    if "edited" not in message or (before and _written(before) == _written(message)):
        return None
    return message | {"channel": event["channel"]}


def as_edit(incoming: Incoming, message: Json) -> Incoming:
    """Marks a message as edited. An edited mention comes as two events, which get the same key."""
    at = message["edited"]["ts"]
    # That time may be in whole seconds, so the text tells two quick edits apart.
    digest = hashlib.sha256(ascii(message.get("text")).encode()).hexdigest()[:8]
    times = {"sent_at": float(at), "first_sent_at": incoming.sent_at}
    return incoming.model_copy(update={**times, "key": f"{incoming.key}:{at}:{digest}", "may_continue": False})


def command_in(text: str, commands: Commands, *, mentioned: bool, private: bool) -> Command | None:
    """Returns the command in an ordinary message. In a thread, Slack delivers `/purser …` as such a message."""
    if (mentioned or private) and (typed := _after_slash_command(text)) is not None:
        return commands.after_prefix(typed)
    return commands.in_message(text, mentioned=mentioned, private=private)


def note_parent(event: Json, me: Identity, parents: Parents) -> None:
    """Updates `parents` with a new, changed or deleted message. The bot's own messages are noted as they are sent."""
    channel = event["channel"]
    if event.get("subtype") == "message_deleted":
        parents.drop((channel, event["deleted_ts"]))
        return
    message = event["message"] if event.get("subtype") == "message_changed" else event
    if message.get("user") != me.user and not _parent_ts(message):
        parents.put((channel, message["ts"]), quote_of(message))


def from_home(event: Json) -> Incoming | None:
    if event.get("tab") != "home":
        return None
    person = event["user"]
    return Incoming(
        key=f"home:{person}:{event['event_ts']}",
        address=Address(channel=CHANNEL_NAME, chat=person),
        sender=Sender(id=person),
        content=HomeOpened(),
        private=True,
        sent_at=float(event["event_ts"]),
    )


def from_slash_command(body: Json, names: Mapping[str, str], commands: Collection[str] = ()) -> Incoming:
    person, channel, commands = body["user_id"], body["channel_id"], Commands.of(commands)
    return Incoming(
        key=f"command:{body['trigger_id']}",
        address=address_of(channel, person, response_url=body.get("response_url")),
        sender=Sender(id=person),
        content=commands.after_prefix(_typed(body.get("text") or "", names, commands)),
        private=is_direct(channel),
        sent_at=time.time(),
        token=_origin(channel, body),
    )


def from_press(body: Json) -> Incoming | None:
    action, container, person = body["actions"][0], body.get("container") or {}, body["user"]["id"]
    channel = container.get("channel_id") or (body.get("channel") or {}).get("id")
    if not channel or "value" not in action:
        return None
    thread = container.get("thread_ts") or (body.get("message") or {}).get("thread_ts")
    if thread == container.get("message_ts"):  # once it has replies, a top-level message names itself as its thread
        thread = None
    return Incoming(
        key=f"press:{person}:{action['action_ts']}",
        address=address_of(channel, person, thread, body.get("response_url")),
        sender=Sender(id=person),
        content=Press(payload=action["value"]),
        private=is_direct(channel),
        sent_at=float(action["action_ts"]),
        message_id=None if container.get("is_ephemeral") else container.get("message_ts"),
        token=_origin(channel, body),
    )


def from_form(body: Json) -> Incoming | None:
    view = body["view"]
    if body["type"] != "view_submission" or view.get("callback_id") != FORM_ID:
        return None
    state = FormState.model_validate_json(view["private_metadata"])
    text = view["state"]["values"][FORM_ID][FORM_ID].get("value") or ""
    return Incoming(
        key=f"form:{view['id']}",
        address=state.address,
        sender=Sender(id=body["user"]["id"]),
        content=Command(name=state.command, argument=text.strip()),
        private=is_person(state.address.chat),
        sent_at=time.time(),
        token=_origin(state.channel, body),
    )


def quote_of(message: Json) -> Quoted:
    """Returns a message as a quotation, with its text still in Slack's markup. `readable` decodes that."""
    return Quoted(message_id=message.get("ts", ""), text=content.whole_text(message), files=content.all_files(message))


def readable(quoted: Quoted, me: Identity, names: Mapping[str, str]) -> Quoted:
    return quoted.model_copy(update={"text": decode(quoted.text, {**names, me.user: me.name})})


def _written(message: Json) -> tuple[str, list[str]]:
    return content.typed_in(message), [one.text for one in content.enclosures_in(message) if not one.passed_on]


def _typed(markup: str, names: Mapping[str, str], commands: Commands) -> str:
    """Decodes what a person typed. A mention becomes a name, or an id in a command about people."""
    needs_ids = commands.takes_people(_after_slash_command(markup) or markup)
    return decode(with_ids(markup) if needs_ids else markup, names).strip()


def _after_slash_command(text: str) -> str | None:
    first, rest = first_word(text)
    return rest if first.lower() == COMMAND else None


def _origin(channel: str, body: Json) -> str:
    origin = Origin(channel=channel, trigger_id=body.get("trigger_id"), response_url=body.get("response_url"))
    return origin.model_dump_json()


def _parent_ts(message: Json) -> str | None:
    thread: str | None = message.get("thread_ts")
    return None if thread == message["ts"] else thread


def _quoted(event: Json, me: Identity, parents: Parents) -> Quoted | None:
    """Returns the message that the event points at: one that it shares, or else the first of its thread."""
    if shared := next((one for one in event.get("attachments") or () if one.get("is_share")), None):
        return Quoted(message_id=shared.get("ts", ""))  # Its words are among the enclosures.
    if not (parent := _parent_ts(event)):
        return None
    root = event.get("root") or {}
    known = quote_of(root) if root else parents.get((event["channel"], parent))
    by_bot = me.user in (event.get("parent_user_id"), root.get("user"))
    return (known or Quoted(message_id=parent)).model_copy(update={"message_id": parent, "by_bot": by_bot})


def _addressing(event: Json, me: Identity) -> tuple[str, bool]:
    """Returns the sender's own words without a mention of the bot, and whether the message has such a mention."""
    markup, mentioned = without_mention(content.typed_in(event), me.user, me.name)
    return markup, mentioned or me.user in nameless_in(words_in(event.get("blocks")))


def _decoded(enclosure: Enclosure, names: Mapping[str, str]) -> Enclosure:
    return enclosure.model_copy(update={"about": decode(enclosure.about, names), "text": decode(enclosure.text, names)})
