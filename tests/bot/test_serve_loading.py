"""`purser serve` as a real process, whose import of litellm is held back."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.bot.test_serve import STARTING_SECONDS, serve  # noqa: F401
from tests.fakes.slack import until

pytestmark = pytest.mark.slow

HOLD_THE_IMPORT = """
import importlib.machinery, os, sys, time

class Held(importlib.machinery.SourceFileLoader):
    def exec_module(self, module):
        while not os.path.exists({go!r}):
            time.sleep(0.05)
        {then}

class Finder:
    def find_spec(self, name, path, target=None):
        if name == "litellm":
            spec = importlib.machinery.PathFinder.find_spec(name, path)
            spec.loader = Held(name, spec.origin)
            return spec

sys.meta_path.insert(0, Finder())
"""


def held_until(go, then="super().exec_module(module)"):
    return HOLD_THE_IMPORT.format(go=str(go), then=then)


def stored(tmp_path, query):
    with closing(sqlite3.connect(tmp_path / "data" / "purser.db")) as database:
        return database.execute(query).fetchall()


async def test_commands_and_buttons_answer_while_calls_wait_with_nothing_reserved(
    purser,
    provider,
    serve,  # noqa: F811
    ada,
    tmp_path,
):
    ben, go = ada.other("Ben"), tmp_path / "go"
    purser.write_config()
    await serve(prelude=held_until(go), until_logged="is serving")
    await ben.say("hello")
    await ada.command("help")
    await ada.sees("Start a run")
    await ada.command("run compare X and Y")
    await ada.command("status")
    await ada.sees("1 unfinished run")
    await ada.press("Stop")
    await ada.sees("Stopped.")
    assert stored(tmp_path, "SELECT count(*) FROM calls") == [(0,)]

    go.touch()
    await until(lambda: ben.showing("Echo: hello"), "the reply", STARTING_SECONDS)
    assert [seen.stage for seen in provider.requests] == ["chat"]


async def test_a_failed_load_ends_the_gateway_and_the_waiting_run_is_kept(purser, serve, ada, tmp_path):  # noqa: F811
    go = tmp_path / "go"
    purser.write_config()
    process = await serve(
        prelude=held_until(go, then="raise ImportError('litellm is damaged')"), until_logged="is serving"
    )
    await ada.command("run compare X and Y")
    await ada.command("status")
    await ada.sees("1 unfinished run")
    go.touch()
    assert await process.wait() != 0
    assert "litellm is damaged" in process.log()
    assert stored(tmp_path, "SELECT starts FROM jobs WHERE kind = 'run'") == [(0,)]
    assert stored(tmp_path, "SELECT state FROM runs") == [("queued",)]

    await serve()
    await ada.sees("The composed answer")


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"models": {"default": {"input_usd_per_mtok": None}}}, "The price of openai/fake is not known"),
        ({"chat": {"model": "absent"}}, "There is no model named 'absent'"),
    ],
    ids=["price", "model"],
)
async def test_a_bad_model_ends_the_start_without_the_load(purser, serve, ada, tmp_path, changes, why):  # noqa: F811
    purser.write_config(**changes)
    process = await serve(wait=False, prelude=held_until(tmp_path / "never"))
    assert await process.wait() != 0
    assert why in process.log()
    assert "is serving" not in process.log()
    assert "Traceback" not in process.log()


def test_the_gateway_starts_without_what_only_later_work_needs():
    later = {"litellm", "babel", "engine.tracing.claims"}
    program = f"import sys, bot.gateway.app, bot.gateway.listener; print({later} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
