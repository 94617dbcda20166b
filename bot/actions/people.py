"""Admitting and removing people, and setting their daily caps. Each change takes effect without a restart.

An admin's actions return a sentence in plain text that says what was done.
"""

from contextlib import suppress

from pydantic import TypeAdapter, ValidationError

from bot.actions import removal
from bot.actions.context import Context
from bot.cards import people as cards
from bot.cards.text import quoted
from bot.cards.wording import for_each_chat
from bot.config.schema import Config
from bot.records import audit, chats, outbox, people
from bot.records.people import Person, Role
from channels.messages import Outgoing
from channels.settings import ChannelSettings
from engine.money import Usd, dollars, micro
from engine.requester import Requester
from engine.store.locks import exclude_all
from engine.values import Refusal
from purser_common.language import joined, phrase, translated


def listed(context: Context, by: Requester) -> list[tuple[Person, str]]:
    """Everyone whom the config or the database knows, with their role. Those who wait to be admitted come first."""
    by.require_admin()
    connection, config = context.connection, context.config
    known = {found.person: found for found in people.everyone(connection)}
    for channel in config.channel_settings:
        lists = config.allow_list(channel)
        in_config = [f"{channel}:{own_id}" for own_id in (*lists.admins, *lists.allow)]
        known = {person: Person(person) for person in in_config} | known
    rows = []
    for found in known.values():
        role = people.role(connection, config, found.person) or found.role
        rows.append((found, role or ("by chat or workspace" if found.name else "not seen")))
    return sorted(rows, key=lambda row: row[1] != "pending")


def find(context: Context, by: Requester, who: str, *, terminal: bool = False) -> Person:
    """Finds a person by pairing code, by `channel:id`, or by an id alone where that is unambiguous.

    With `terminal`, a user of the command line may be named too.
    """
    by.require_admin()
    connection, config, who = context.connection, context.config, who.strip()
    channel, _, own_id = who.partition(":")
    channel = channel.lower()
    if own_id and (channel in config.channel_settings or (terminal and channel == "terminal")):
        return people.find(connection, _checked_id(config, channel, own_id))
    matches = [
        found
        for found, _ in listed(context, by)
        if who.upper() in (found.pairing_code, found.person.partition(":")[2].upper())
    ]
    chats = [name for name, one in config.channel_settings.items() if isinstance(one, ChannelSettings) and one.receives]
    if not matches and len(chats) == 1:
        with suppress(Refusal):
            return people.find(connection, _checked_id(config, chats[0], who))
    if len(matches) != 1:
        raise Refusal(
            phrase(
                "{who} is neither a waiting code nor a known person. Name one as in telegram:123 or slack:U123.",
                who=who[:60],
            ),
            code="unknown_person",
            who=who[:60],
        )
    return matches[0]


def admit(context: Context, by: Requester, who: str, role: Role | None = None) -> str:
    """Lets a person in, or changes their role. Without `role`, an admin stays one and anyone else becomes a member."""
    people.lock_roles(context.connection)
    found = find(context, by, who)
    role = role or ("admin" if found.role == "admin" else "member")
    removal.revoke_before_admission(context, found.person)
    _set_role(context, by, found, role)
    if found.role == "admin" and role != "admin":
        return _record(context, by, found, phrase("{who} is a member now, and no longer an admin.", who=found.label))
    if found.role == "pending":
        with chats.speaking_in(context.connection, context, chat := people.private_chat(found.person)):
            outbox.put(context.connection, chat, translated(cards.ADMITTED))
    outcome = (
        phrase("{who} is admitted as an admin.", who=found.label)
        if role == "admin"
        else phrase("{who} is admitted.", who=found.label)
    )
    return _record_and_close_request(context, by, found, outcome)


def remove(context: Context, by: Requester, who: str) -> str:
    """Shuts a person out, or refuses one who is waiting. Their work ends, and their credentials are revoked."""
    found = find(context, by, who)
    channel, _, own_id = found.person.partition(":")
    if own_id in context.config.allow_list(channel).admins:
        raise Refusal(
            phrase(
                "{person} is an admin by the config file. Take them out of [{channel}] admins there.",
                person=found.person,
                channel=channel,
            ),
            code="admin_in_config",
            person=found.person,
        )
    exclude_all(context.connection)  # so that nothing of theirs starts while the rest is ended
    _set_role(context, by, found, "removed")
    removal.shut_out(context.connection, found.person)
    outcome = (
        phrase("{who} is refused.", who=found.label)
        if found.role == "pending"
        else phrase("{who} is removed.", who=found.label)
    )
    return _record_and_close_request(context, by, found, outcome)


def set_daily_cap(context: Context, by: Requester, who: str, amount: str) -> str:
    """Sets a person's daily cap. `amount` is in dollars as a person writes them, or "default" for the config's cap."""
    found, cap = find(context, by, who, terminal=True), None
    if amount.strip().lower() not in ("none", "default"):
        try:
            cap = micro(TypeAdapter(Usd).validate_python(amount))
        except ValidationError:
            raise Refusal(
                phrase('The cap is an amount in dollars, such as 2.50, or "{word}".', word="default"),
                code="invalid_cap",
            ) from None
    people.change(context.connection, found.person, daily_cap=cap)
    if cap is None:
        outcome = phrase("{who} now has the usual daily cap.", who=found.label)
    else:
        outcome = phrase("{who} now has a daily cap of {cap}.", who=found.label, cap=dollars(cap))
    return _record(context, by, found, joined([outcome, _unseen_warning(context.config, found)]))


def request_pairing(context: Context, by: Requester) -> str | None:
    """Gives a stranger a pairing code and asks the admins about them. Returns the reply, or None for silence."""
    if (code := people.start_pairing(context.connection, by.person, by.name)) is None:
        return None
    request = for_each_chat(
        context.connection, context, lambda: cards.pairing_request(context.config, by.person, by.name, code)
    )
    admins = people.admins(context.connection, context.config)
    for admin in admins:
        outbox.put_once(context.connection, admin, request(admin), cards.pairing_slot(code) + admin.chat_key)
    return cards.pairing_code(code, has_admins=bool(admins))


def decide_pairing(context: Context, by: Requester, code: str, *, admitted: bool) -> str:
    """Admits or refuses the stranger who is waiting with this code."""
    by.require_admin()
    person = people.pairing(context.connection, code).person
    return admit(context, by, person) if admitted else remove(context, by, person)


def make_admin_code(context: Context, by: Requester) -> str:
    """Returns a one-time code that makes an admin of whoever sends it. Any earlier code stops working."""
    by.require_admin()
    audit.record(context.connection, by, "made an admin link")
    return people.new_admin_code(context.connection)


def redeem_admin_code(context: Context, by: Requester, code: str) -> bool:
    """Makes the sender an admin if the code is the current one, and says whether it was."""
    if not people.is_admin_code(context.connection, code):
        return False
    found = people.find(context.connection, by.person)
    removal.revoke_before_admission(context, by.person)
    people.redeem_admin_code(context.connection, code, by.person, by.name)
    audit.record(context.connection, by, "used an admin link")
    _close_request(context, found, phrase("{who} is admitted as an admin.", who=by.label))
    return True


def _set_role(context: Context, by: Requester, found: Person, role: str) -> None:
    # The command line may take the last admin away, since it can always make another.
    takes_an_admin = found.role == "admin" and role != "admin" and by.place != "terminal"
    if takes_an_admin and people.admins(context.connection, context.config) == [people.private_chat(found.person)]:
        raise Refusal(
            phrase("{name} is the only admin. Make another one first, in the console.", name=found.label),
            code="last_admin",
            person=found.person,
        )
    people.change(context.connection, found.person, role=role, pairing_code=None)


def _checked_id(config: Config, channel: str, own_id: str) -> str:
    """Returns `channel:id` if the channel's settings take the id. Stored as an id, a username would admit nobody."""
    lists = config.allow_list(channel)
    try:
        return f"{channel}:{lists.model_validate({**dict(lists), 'allow': [own_id]}).allow[0]}"
    except ValidationError as error:
        reason = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise Refusal(f"{reason}.", code="invalid_person", channel=channel) from None


def _record(context: Context, by: Requester, found: Person, outcome: str) -> str:
    # The subject is always the full id, however the person was named, because erasure finds entries by it.
    audit.record(context.connection, by, audit.CHANGED_A_PERSON, found.person, outcome)
    return outcome


def _record_and_close_request(context: Context, by: Requester, found: Person, outcome: str) -> str:
    _close_request(context, found, outcome)
    return _record(context, by, found, joined([outcome, _unseen_warning(context.config, found)]))


def _close_request(context: Context, found: Person, outcome: str) -> None:
    """Replaces the Admit and Refuse buttons in the admins' chats with the outcome."""
    if found.pairing_code:
        closed = for_each_chat(context.connection, context, lambda: Outgoing(markdown=quoted(outcome)))
        outbox.revise(context.connection, cards.pairing_slot(found.pairing_code), closed)


def _unseen_warning(config: Config, found: Person) -> str:
    """Warns of an id that may be mistyped. Anyone who has written to Purser has a name or a pairing code."""
    channel, _, own_id = found.person.partition(":")
    lists = config.allow_list(channel)
    if found.name or found.pairing_code or channel == "terminal" or own_id in (*lists.admins, *lists.allow):
        return ""
    return phrase("But Purser has seen nobody with this id: check it against the list of users.")
