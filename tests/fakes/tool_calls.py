"""Calls a tool the way the agent loop does."""

import os

import pytest

from engine.tools.base import ToolContext


def context_for(workspace, **secrets):
    def pay(name, amount):
        raise AssertionError(f"{name} is expected to be free")

    return ToolContext(workspace=workspace, pay=pay, secrets=secrets)


async def call(tool, context, /, **arguments):
    return await tool.run(tool.arguments.model_validate(arguments), context)


def lacking(what):
    """For a test that needs something this machine doesn't have. CI must have everything."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(what)
