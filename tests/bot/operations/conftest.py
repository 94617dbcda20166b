import asyncio

import pytest
from typer.testing import CliRunner

from bot.cli.app import app


@pytest.fixture
def cli(purser):
    """Runs a command on the harness's config, and returns what it printed. A Refusal is raised."""

    async def run(*words):
        line = [*map(str, words), "--config", str(purser.config_file)]
        return (await asyncio.to_thread(CliRunner().invoke, app, line, catch_exceptions=False)).output

    return run
