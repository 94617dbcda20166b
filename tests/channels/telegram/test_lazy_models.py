"""Each of these imports aiogram afresh, in a process of its own."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

BUILD_EACH_MODEL_IN_USE = """
import importlib, pkgutil
import channels.telegram.channel
from aiogram import methods, types
from pydantic import BaseModel
from channels.telegram import lazy_models

assert lazy_models.IS_LAZY, "aiogram has changed: read the end of aiogram/types/__init__.py, and set CHECKED_RELEASE"
assert not types.Message.__pydantic_complete__
assert not methods.GetMe.__pydantic_complete__
assert BaseModel.model_rebuild.__module__ == "pydantic.main"

names = [module.name for module in pkgutil.iter_modules(channels.telegram.__path__)]
ours = [importlib.import_module(f"channels.telegram.{name}") for name in names]
used = {
    value for module in ours for value in vars(module).values()
    if isinstance(value, type) and issubclass(value, BaseModel) and value.__module__.startswith("aiogram.")
}
assert types.Message in used
for model in used:
    assert model.__pydantic_validator__.validate_python and model.__pydantic_complete__, model

chat = {"id": 1, "type": "private"}
message = types.Message.model_validate({"message_id": 1, "date": 1, "chat": chat})
assert message.chat.model_dump(exclude_none=True) == chat
assert not types.ChatBoost.__pydantic_complete__
"""

ANOTHER_RELEASE = """
import importlib.metadata
importlib.metadata.version = lambda name, real=importlib.metadata.version: "3.99.0" if name == "aiogram" else real(name)
from channels.telegram import lazy_models
from aiogram import types

assert not lazy_models.IS_LAZY
assert types.ChatBoost.__pydantic_complete__
"""


@pytest.mark.parametrize("program", [BUILD_EACH_MODEL_IN_USE, ANOTHER_RELEASE], ids=["lazy", "plain"])
def test_the_models_are_built_when_used_and_on_import_for_another_release(program):
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
