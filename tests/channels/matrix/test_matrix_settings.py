"""The parts of the channel that need no homeserver."""

import re

import pytest
from pydantic import ValidationError

from channels.matrix import rendering
from channels.matrix.pace import Pace
from channels.matrix.settings import MatrixSettings
from channels.messages import Outgoing

USUAL = {"homeserver": "https://matrix.example.org/", "access_token": " syt_secret\n"}
NEW_ROOM = "!" + "aB-_9" * 8 + "xyz"


def test_ids_are_taken_as_people_write_them():
    settings = MatrixSettings(
        **USUAL, admins="matrix:@ada:example.org, @Old=ben:[::1]:8448", allow_chats=["!a:example.org", NEW_ROOM]
    )
    assert settings.admins == ("@ada:example.org", "@Old=ben:[::1]:8448")
    assert (settings.homeserver, settings.access_token.get_secret_value()) == (USUAL["homeserver"][:-1], "syt_secret")
    assert settings.parse_recipients(f"matrix:@ada:example.org, {NEW_ROOM}") == ["@ada:example.org", NEW_ROOM]
    with pytest.raises(ValueError, match=r"^should be"):
        settings.parse_recipients("#team:example.org")


@pytest.mark.parametrize(
    ("key", "value", "said"),
    [
        ("allow", ["@ada"], "whole id"),
        ("allow", ["syt_secret"], "whole id"),
        ("admins", ["!a:example.org"], "rooms go in allow_chats"),
        ("allow_chats", ["#team:example.org"], "is an alias"),
        ("allow_chats", ["@ada:example.org"], "a room's id"),
        ("homeserver", "example.org", "https://"),
        ("homeserver", "https://bot:syt_secret@example.org", "https://"),
        ("access_token", "Bearer syt_secret", "one word"),
        ("messages_per_second", 0, "greater than 0"),
    ],
)
def test_a_mistake_is_named_without_a_secret(key, value, said):
    with pytest.raises(ValidationError, match=re.escape(said)) as refused:
        MatrixSettings(**USUAL | {key: value})
    assert "syt_secret" not in str(refused.value)


def test_the_pace_is_a_burst_and_then_a_steady_rate():
    now = [0.0]
    pace = Pace(0.2, 3, lambda: now[0])
    assert [pace.take() for _ in range(5)] == [0, 0, 0, 5, 10]
    now[0] = 15
    assert [pace.wait_for(spare=spare) for spare in (0, 1, 9)] == [0, 5, 10]
    now[0] = 1000
    pace.refused_for(2)
    assert pace.take() == pytest.approx(2)


def test_a_draft_is_not_sent():
    assert rendering.split(Outgoing(markdown="So far …", draft=True)) == []
