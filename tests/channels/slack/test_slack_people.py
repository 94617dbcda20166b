import pytest

from channels.errors import Unavailable
from channels.slack.api import Api
from channels.slack.people import People
from channels.slack.settings import SlackSettings

OUTSIDERS = {
    "UGUEST": {"is_restricted": True},
    "USINGLE": {"is_ultra_restricted": True},
    "UPARTNER": {"team_id": "T2"},
    "USTRANGER": {"is_stranger": True},
    "ULEFT": {"deleted": True},
    "UROBOT": {"is_bot": True},
}


async def test_by_default_nobody_is_vouched_for(slack, sender):
    assert not await sender.vouches_for("UALICE")
    assert slack.calls == []


async def test_a_workspace_admits_its_full_members(slack, make_channel):
    slack.users = OUTSIDERS | {"UGRID": {"team_id": "T2", "enterprise_user": {"teams": ["T2", "T1"]}}}
    channel = make_channel(allow_workspace=True)
    people = ["UALICE", "nobody", *slack.users]
    assert [person for person in people if await channel.vouches_for(person)] == ["UALICE", "UGRID"]


async def test_a_group_admits_its_full_members(slack, make_channel):
    slack.users, slack.groups = OUTSIDERS, {"S1": ["UALICE", *OUTSIDERS]}
    channel = make_channel(allow_groups=["SDELETED", "S1"])
    assert [person for person in ["UALICE", "UBOB", *OUTSIDERS] if await channel.vouches_for(person)] == ["UALICE"]
    assert len(slack.called("usergroups.users.list")) == 2


async def test_leaving_a_group_counts_within_a_minute(slack):
    now, slack.groups = 0, {"S1": ["UALICE"]}
    settings = SlackSettings(**slack.config(), allow_groups="S1")
    api = Api(settings)
    people = People(api, settings, clock=lambda: now)
    assert await people.vouch_for("UALICE")
    slack.groups["S1"], now = [], 59
    assert await people.vouch_for("UALICE")
    now = 61
    assert not await people.vouch_for("UALICE")
    await api.close()


async def test_an_outage_does_not_make_a_member_a_stranger(slack, make_channel):
    channel = make_channel(allow_workspace=True)
    slack.fail("users.info", status=503)
    with pytest.raises(Unavailable):
        await channel.vouches_for("UALICE")
    assert await channel.vouches_for("UALICE")


async def test_names(slack, sender):
    slack.users = {"UBOB": {"profile": {"display_name": "bobby", "real_name": "Bob"}}}
    slack.fail("users.info", status=503)
    assert [await sender.name_of(person) for person in ("UALICE", "UALICE", "UBOB", "UBOB")] == [
        "",
        "Alice",
        "bobby",
        "bobby",
    ]
    assert len(slack.called("users.info")) == 3
