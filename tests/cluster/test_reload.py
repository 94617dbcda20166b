"""A reload reaches every process of a cluster."""

import asyncio
import signal
import sys
from subprocess import PIPE, STDOUT

from tests.engine.harness import until


async def test_the_command_and_a_signal_to_one_process_reach_them_all(cluster, ada):
    purser = cluster.purser
    purser.write_config(limits={"user_daily_usd": 0.0001})
    gateway, worker = await asyncio.gather(cluster.spawn("serve", "is serving"), cluster.worker())

    async def command():
        arguments = ["-m", "bot", "reload", "--config", purser.config_file]
        process = await asyncio.create_subprocess_exec(sys.executable, *arguments, stdout=PIPE, stderr=STDOUT)
        return (await process.communicate())[0].decode(), process.returncode

    await ada.say("one")
    await ada.sees("daily limit")

    purser.write_config(limits={"user_daily_usd": "five"})
    gateway.send_signal(signal.SIGHUP)
    await until(lambda: "was not reloaded" in gateway.log())
    said, status = await command()
    assert status == 1
    assert "limits.user_daily_usd" in said

    purser.write_config(limits={"user_daily_usd": 5})
    assert await command() == ("Now in force in 2 processes: limits.user_daily_usd.\n", 0)
    await ada.say("two")
    await ada.sees("Echo: two")

    eve = ada.other("Eve")
    purser.write_config(telegram={"allow": [eve.id]})
    worker.send_signal(signal.SIGHUP)
    await until(lambda: "telegram.allow" in gateway.log())
    await eve.say("three")
    await eve.sees("Echo: three")
    assert "Traceback" not in gateway.log() + worker.log()
