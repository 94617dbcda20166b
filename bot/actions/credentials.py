"""Sign-in links, console sessions, API tokens, and people's own provider keys."""

import re

from bot.actions.context import Context
from bot.errors import Forbidden, Missing
from bot.records import audit, credentials, people
from bot.records.credentials import Credential
from engine.requester import Requester
from engine.secrets import KEY_FILE, PersonalKeys
from engine.store.base import Topic, signal
from engine.values import Refusal, did_you_mean

SESSION_SECONDS = 7 * 86_400
CHAT_GUEST_SESSION_SECONDS = 8 * 3600  # short, because Purser can't see such a person leave the group that admits them


def make_link(context: Context, by: Requester, person: str | None = None, *, chat: str | None = None) -> str:
    """Returns the code of a sign-in link. An admin may make one for another person. `chat` is where they asked."""
    person = _holder(context, by, person)
    audit.record(context.connection, by, "made a sign-in link", person)
    return credentials.new_link(context.connection, person, chat, context.now)


def sign_in(context: Context, by: Requester, link: Credential, *, by_chat: bool, ends: str | None) -> tuple[str, int]:
    """Exchanges a link for a session, and returns the session's secret and its lifetime in seconds.

    `by_chat` says that only a group admits the person. `ends` is the id of the browser's earlier session.
    """
    if link.person != by.person:
        raise Forbidden("That link is someone else's.")
    if ends:
        credentials.revoke(context.connection, ends)
    seconds = CHAT_GUEST_SESSION_SECONDS if by_chat else SESSION_SECONDS
    audit.record(context.connection, by, "signed in")
    return credentials.new_session(context.connection, link, context.now, seconds), seconds


def sign_out(context: Context, by: Requester, session: Credential, *, everywhere: bool = False) -> None:
    """Ends a session, and with `everywhere` also the person's other sessions and unused links."""
    _require_self_or_admin(by, session.person)
    credentials.revoke(context.connection, session.id)
    if everywhere:
        credentials.end_sessions(context.connection, session.person)


def tokens(context: Context, by: Requester) -> list[Credential]:
    """A person's own API tokens, or for an admin everyone's."""
    return credentials.tokens(context.connection, None if by.admin else by.person)


def make_token(context: Context, by: Requester, label: str, person: str | None = None, *, by_chat: bool = False) -> str:
    """Returns a new API token. An admin may make one for another person."""
    if by_chat:
        raise Forbidden("You are admitted through a group. A token needs an admin to admit you by name.")
    person, label = _holder(context, by, person), context.mask(label.strip())
    token = credentials.new_token(context.connection, person, label, context.now)
    audit.record(context.connection, by, "made an API token", label, "" if person == by.person else f"for {person}")
    return token


def revoke_token(context: Context, by: Requester, token_id: str) -> Credential:
    for token in tokens(context, by):
        if token.id == token_id.strip() and credentials.revoke(context.connection, token.id):
            audit.record(context.connection, by, "revoked an API token", token.label, f"of {token.person}")
            return token
    raise Missing("There is no such token.")


def key_holders(context: Context, by: Requester) -> list[tuple[str, str]]:
    """The person and the model of each stored key: a person's own, or for an admin everyone's."""
    return [row for row in _keys(context).holders(context.connection) if by.admin or row[0] == by.person]


def check_key_holder(context: Context, by: Requester, who: str, model: str) -> str:
    """Checks that a key may be stored for this person and model, and returns the person's id."""
    config, person = context.config, _person_id(by, who)
    channels = [*config.channel_settings, "terminal"]
    if person.partition(":")[0] not in channels:
        raise Refusal(
            f"A person's id begins with one of this config's channels: {', '.join(channels)}.", code="invalid_person"
        )
    if model not in config.models:
        known = f"The config's models are: {', '.join(config.models)}.{did_you_mean(model, config.models)}"
        raise Refusal(known, code="unknown_model")
    return person


def set_key(context: Context, by: Requester, who: str, model: str, key: str) -> None:
    """Stores a person's own API key for a model. Every running process then masks it."""
    person = check_key_holder(context, by, who, model)
    if not re.fullmatch(r"[!-~]+", key.strip()):
        raise Refusal(
            "That is not a key: one line of letters, digits and punctuation, with no spaces. Nothing is stored.",
            code="invalid_key",
        )
    keys = _keys(context)
    keys.put(context.connection, person, model, key)
    keys.add_to(context.host.mask, context.connection)
    signal(context.connection, Topic.KEYS)
    _record_key_change(context, by, "set", person, model)


def remove_key(context: Context, by: Requester, who: str, model: str) -> str:
    """Deletes a person's key for a model, and returns the person's id."""
    person = _person_id(by, who)
    if not _keys(context).remove(context.connection, person, model):
        raise Refusal(f"{person} has no key for the model {model[:60]}.", code="no_personal_key", model=model[:60])
    _record_key_change(context, by, "removed", person, model)
    return person


def _holder(context: Context, by: Requester, person: str | None) -> str:
    """The person whom a new link or token is for."""
    if person is None:
        return by.person
    _require_self_or_admin(by, person := person.strip())
    if people.role(context.connection, context.config, person) not in ("admin", "member"):
        raise Refusal(
            f"This takes someone who is admitted by name, and {person[:60]} is not. Someone who is let in by a "
            f"chat or workspace can ask for `console` there. Or first run: purser users admit {person[:60]}",
            code="not_admitted",
            person=person[:60],
        )
    return person


def _person_id(by: Requester, who: str) -> str:
    """Checks the form of an id. The refusal doesn't repeat it, since it may be a key typed in the wrong place."""
    channel, _, own_id = who.strip().partition(":")
    if not own_id or (channel.lower() == "telegram" and not own_id.isdecimal()):
        raise Refusal(
            "Name the person by channel and id, as in telegram:123. `purser users` lists them.", code="invalid_person"
        )
    _require_self_or_admin(by, person := f"{channel.lower()}:{own_id}")
    return person


def _require_self_or_admin(by: Requester, person: str) -> None:
    if person != by.person:
        by.require_admin()


def _keys(context: Context) -> PersonalKeys:
    return PersonalKeys(context.config.data_dir / KEY_FILE)


def _record_key_change(context: Context, by: Requester, verb: str, person: str, model: str) -> None:
    if person == by.person:
        audit.record(context.connection, by, f"{verb} their provider key", model)
    else:
        audit.record(context.connection, by, f"{verb} the provider key of", person, model)
