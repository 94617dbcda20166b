"""`purser init`: asks, and writes a short config."""

import os
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit

from bot.cli.setup import asking, chat_questions, model_questions
from bot.config import file
from bot.config.channel_plugins import channel_class
from bot.config.errors import validated
from channels import builtin
from channels.base import Channel
from engine.budget.limits import Periods
from engine.settings import EngineSettings
from engine.values import Refusal
from engine.zones import zone_name

# Piped answers rely on these numbers, so every other channel is listed after them.
PLACES = {"Telegram": "", "Slack": "", "Both": "the two above", "Only in this terminal": "you can add a chat later"}
_CHANNELS_AT = dict(zip(PLACES, (["telegram"], ["slack"], ["telegram", "slack"], []), strict=True))
MONTHLY_USD = "50"
HEADING = "# Written by `purser init`. config.example.toml explains every key; `purser doctor` tests this file.\n\n"


@dataclass(frozen=True)
class Given:
    """Settings that few people need, and that `purser init` therefore takes as options instead of asking."""

    data_dir: Path | None = None
    public_url: str | None = None
    model_api_base: str | None = None
    telegram_api_base: str | None = None
    slack_api_base: str | None = None


def write_config(path: Path, given: Given) -> None:
    """Asks the questions and writes the config. After a Refusal the file is unchanged."""
    _prepare_folder(path)
    if path.exists() and not asking.yes(f"{path} exists. Replace it?", default=False):
        raise Refusal("Nothing was changed. To write another file, give --config FILE.")
    top: dict[str, Any] = _former_storage(path) | (
        {"data_dir": str(given.data_dir.expanduser().absolute())} if given.data_dir else {}
    )
    data_dir, database_url = file.data_dir(path, top), file.database_url(top)

    sections: dict[str, Any] = {"web": {"public_url": given.public_url}} if given.public_url else {}
    api_bases = {"telegram": given.telegram_api_base, "slack": given.slack_api_base}
    for channel in _chosen_channels():
        table = sections if channel.name in builtin.NAMES else sections.setdefault("channels", {})
        table[channel.name] = chat_questions.section(channel, api_bases.get(channel.name), given.public_url)

    # These come before the model, whose trial call counts against them.
    print("\nPurser never spends more in a month than its budget, unless an admin raises it.")
    limits = {"total_monthly_usd": asking.usd("Monthly budget in dollars", MONTHLY_USD)}
    top["timezone"] = asking.parsed("Time zone, for days, months and schedules", _zone, _local_zone())
    settings = validated(EngineSettings, {"limits": limits, "timezone": top["timezone"]})
    ledger = model_questions.TrialLedger(data_dir, database_url, Periods(settings.limits, settings.zone))
    model = model_questions.model(given.model_api_base, ledger)

    text = HEADING + tomlkit.dumps({**top, "models": {"default": model}, "limits": limits, **sections})
    _write_privately(path, text)
    print(f"\nWrote {path}. Purser keeps its data in {data_dir}.")
    if variables := dict.fromkeys(re.findall(r"\$\{(\w+)\}", text)):
        print(f"Wherever Purser runs, its environment needs {', '.join(variables)}.")


def _chosen_channels() -> list[type[Channel]]:
    """Asks where Purser will be used, until each channel in the answer can be loaded."""
    others = {name.title(): [name] for name in chat_questions.installed() if name.title() not in PLACES}
    channels_at = _CHANNELS_AT | others
    while True:
        places = asking.choices("Where will you talk to Purser?", PLACES | dict.fromkeys(others, ""), "Telegram")
        try:
            return [channel_class(name) for name in dict.fromkeys(name for at in places for name in channels_at[at])]
        except Refusal as refusal:
            print(f"  {refusal}")


def _former_storage(path: Path) -> dict[str, Any]:
    """The storage keys of the config being replaced, so that its runs, people and spending are kept."""
    try:
        return {key: value for key, value in file.read(path).items() if key in ("data_dir", "database_url", "cluster")}
    except Refusal:
        return {}


def _zone(answer: str) -> str:
    try:
        return zone_name(answer)
    except ValueError as error:
        raise ValueError(f"That {error}.") from None


def _local_zone() -> str:
    try:
        return zone_name(str(EngineSettings().zone))
    except ValueError:
        return "UTC"


def _prepare_folder(path: Path) -> None:
    """Checks that the file can be written, before any question is asked."""
    if path.is_dir():
        raise Refusal(f"{path} is a folder. Name a file, such as {path / 'config.toml'}.")
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise Refusal(f"Can't write {path}: {error.strerror}.") from None


def _write_privately(path: Path, text: str) -> None:
    """Writes a file that only its owner can ever read, and that is never seen half written."""
    target = path.resolve()  # so that a symbolic link to the config is not replaced
    try:
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            draft = Path(folder, target.name)
            with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as opened:
                opened.write(text.encode())
                opened.flush()
                os.fsync(opened.fileno())
            draft.replace(target)
    except OSError as error:
        raise Refusal(f"Can't write {path}: {error.strerror}.") from None
