"""config.example.toml holds every key, which also makes it the list of keys to get wrong."""

import copy
import re
import tomllib
from datetime import date
from pathlib import Path
from typing import get_args, get_origin

import pytest
from pydantic import BaseModel

from bot.config import loading
from bot.config.errors import validated
from bot.config.schema import Config
from engine.engine import Engine
from engine.schema.blueprint import Policy, Stage
from engine.values import Refusal

pytestmark = pytest.mark.slow

EXAMPLE = (Path(__file__).parents[3] / "config.example.toml").read_text(encoding="utf-8")
SWITCHED_ON = re.sub(r"(?m)^#(?=\S)", "", EXAMPLE)
SECRET = "sk-live-9f8e7d6c5b4a"
TOKENS = {"TELEGRAM_BOT_TOKEN": "7000:abc", "SLACK_BOT_TOKEN": "xoxb-1", "SLACK_APP_TOKEN": "xapp-1"}
TOKENS |= {"DISCORD_BOT_TOKEN": "MTAw.Gabcde.fghij"}


@pytest.fixture(autouse=True)
def _variables(_bare_environment, monkeypatch):
    for name in re.findall(r"\$\{(\w+)\}", EXAMPLE):
        monkeypatch.setenv(name, TOKENS.get(name, "something-private"))


def sections_in(annotation):
    if get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from sections_in(argument)


def named(section, key):
    """The keys that stages share are explained once, as are those of a policy."""
    return next(
        (base for base in (Stage, Policy) if issubclass(section, base) and key in base.model_fields), section
    ), key


def keys_of(section):
    for key, field in section.model_fields.items():
        inner = list(sections_in(field.annotation))
        if not inner:
            yield named(section, key)
        for one in inner:
            yield from keys_of(one)


def keys_set_in(value):
    if isinstance(value, BaseModel):
        for key in value.model_fields_set:
            yield named(type(value), key)
            yield from keys_set_in(getattr(value, key))
    elif isinstance(value, dict | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from keys_set_in(item)


def places(data, path=()):
    for key, value in data.items() if isinstance(data, dict) else enumerate(data):
        yield (*path, key)
        if isinstance(value, dict) or (isinstance(value, list) and value and isinstance(value[0], dict)):
            yield from places(value, (*path, key))


def section_at(data, path):
    for part in path:
        data = data[part]
    return data


@pytest.mark.parametrize("text", [EXAMPLE, SWITCHED_ON], ids=["as it is", "with every key switched on"])
async def test_it_loads_and_the_engine_accepts_it(load, text):
    # Together these two would have litellm imported, and are rightly refused for the example's model.
    config = load(re.sub(r"(?m)^(temperature|reasoning_effort) = .*", "", text))
    async with Engine.open(
        config.model_copy(update={"database_url": None, "cluster": None}), config.data_dir
    ) as engine:
        assert engine.services.catalog["default"].price


def test_no_key_is_missing_from_it(load):
    missing = set(keys_of(Config)) - set(keys_set_in(load(SWITCHED_ON)))
    assert not sorted(f"{section.__name__}.{key}" for section, key in missing)


def test_a_slip_in_any_key_gets_its_path_and_the_right_name(load):
    keys = {key for _, key in keys_set_in(load(SWITCHED_ON))}
    whole, tried = tomllib.loads(SWITCHED_ON), 0
    for *parents, key in places(whole):
        free_names = parents[-1:] in (["models"], ["mcp"]) or {"permissions", "tool_options"} & set(parents)
        if key not in keys or free_names:
            continue
        data = copy.deepcopy(whole)
        section = section_at(data, parents)
        section[slip := key + key[-1]] = section.pop(key)
        with pytest.raises(Refusal) as refusal:
            validated(Config, data)
        path = ".".join(map(str, [*parents, slip])).replace(".0", "[0]")
        assert f"{path}: unknown key. Did you mean {key}?" in str(refusal.value)
        tried += 1
    assert tried > 130


@pytest.mark.parametrize("wrong", [SECRET, [SECRET], {"x": SECRET}, [[SECRET]], -1, True, date(2027, 1, 1)], ids=str)
def test_any_value_in_any_place_is_taken_or_refused_without_being_repeated(tmp_path, monkeypatch, wrong):
    whole, refusals = tomllib.loads(SWITCHED_ON), []
    for *parents, key in places(whole):
        data = copy.deepcopy(whole)
        section_at(data, parents)[key] = wrong
        monkeypatch.setattr(
            tomllib, "loads", lambda _, data=data, **__: data
        )  # writing each as TOML would take seconds
        (path := tmp_path / "config.toml").touch()
        try:
            loading.load(path)
        except Refusal as refusal:
            refusals.append(str(refusal))
    assert len(refusals) > 50
    assert not [refusal for refusal in refusals if SECRET in refusal]
