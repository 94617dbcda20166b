"""Slack gives each event to any one of an app's sockets, so the gateway that gets it may not be its chat's."""

import pytest

from bot.gateway.leader import shard_of
from engine.store.postgres.shards import SHARDS
from tests.bot.harness import OnSlack
from tests.cluster.test_gateways import evenly_shared
from tests.engine.harness import until
from tests.fakes.slack import FakeSlack

pytestmark = pytest.mark.slow


def one_in_each_half(slack):
    """Two people whose chats belong to different gateways."""
    people = [OnSlack(slack, f"Member{number}") for number in range(20)]
    return list({shard_of(f"slack:D{person.id}") < SHARDS // 2: person for person in people}.values())


async def test_a_command_a_press_and_a_repeated_event_each_count_once_on_either_gateway(cluster):
    async with FakeSlack() as slack:
        people = one_in_each_half(slack)
        cluster.purser.slack = slack
        cluster.purser.write_config(
            web={"listen": "127.0.0.1:0"},
            slack={"allow": [person.id for person in people]},
            blueprints={"default": {"budget": {"cap_usd": 0.001}}},
        )
        await cluster.worker_in_this_process()
        gateways = [await cluster.spawn("serve", "is serving") for _ in range(2)]
        await evenly_shared(*gateways)
        await until(lambda: slack.connections == len(gateways) == len(people))

        for person in people:
            await slack.redeliver(await person.command("run compare X and Y"))
            await person.sees("could pass the cap")
            await person.press("Approve")
            await person.sees("raised the cap")
            await person.sees("✅ Finished")
        for person in people:
            assert len(person.showing("The composed answer")) == len(person.showing("raised the cap")) == 1
        assert all(delivery.acked for delivery in slack.deliveries)
        assert not slack.faults
        assert not any("Traceback" in gateway.log() for gateway in gateways)
