"""The channel in docs/channels.md, installed as a package of its own."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from bot.config.loading import load
from bot.gateway import platforms
from engine.values import Refusal

PAGE = Path(__file__).parents[2] / "docs" / "channels.md"


@pytest.fixture(autouse=True)
def _installed(tmp_path, monkeypatch):
    (metadata := tmp_path / "site" / "purser_notes-1.0.dist-info").mkdir(parents=True)
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: purser-notes\nVersion: 1.0\n")
    entries = ["notes = purser_notes:Notes", "memos = purser_notes:Notes", "broken = purser_notes:Missing"]
    (metadata / "entry_points.txt").write_text("\n".join(["[purser.channels]", *entries]))
    source = re.search(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)[1]
    (metadata.parent / "purser_notes.py").write_text(source, encoding="utf-8")
    monkeypatch.syspath_prepend(metadata.parent)
    yield
    sys.modules.pop("purser_notes", None)


@pytest.mark.parametrize(
    ("kind", "given", "expected"),
    [
        ("FilePath | None", "'config.toml'", lambda folder: folder / "config.toml"),
        ("tuple[Path, ...]", "['a', 'b']", lambda folder: (folder / "a", folder / "b")),
        ("str | Path", "'stdout'", lambda _: "stdout"),
    ],
)
def test_only_what_must_be_a_path_starts_at_the_configs_folder(tmp_path, kind, given, expected):
    module, config = tmp_path / "site" / "purser_notes.py", tmp_path / "config.toml"
    source = module.read_text(encoding="utf-8").replace("url: str = ", f"file: {kind}  # ")
    module.write_text(f"from pathlib import Path\nfrom pydantic import FilePath\n{source}", encoding="utf-8")
    config.write_text(f"data_dir = 'data'\n[channels.notes]\ntoken = 't'\nfile = {given}")
    assert load(config, needs_model=False).channels["notes"].file == expected(tmp_path)


@pytest.mark.parametrize(
    ("name", "section", "words"),
    [
        ("note", {}, "Did you mean notes?"),
        ("notes", {"token": "t", "ulr": "x"}, "channels.notes.ulr: unknown key"),
        ("memos", {}, "the two names must be the same"),
        ("broken", {}, "its package can't be loaded"),
        ("terminal", {}, "one of Purser's own channels"),
    ],
)
async def test_mistakes_are_explained(purser, name, section, words):
    with pytest.raises(Refusal, match=re.escape(words)):
        await purser.start(channels={name: section})


def test_a_built_in_channel_that_the_installation_does_not_list_is_explained(purser, slack, monkeypatch):
    monkeypatch.setattr("bot.config.channel_plugins.entry_points", lambda group: [])
    with pytest.raises(Refusal, match="slack: Purser's installation is out of date"):
        platforms.build_all(load(purser.write_config()))


def test_a_platforms_library_loads_only_when_its_channel_is_built(purser, slack):
    code = """
import sys, pathlib
from bot.config.loading import load
from bot.gateway.platforms import build_all
def libraries():
    print(*(name for name in ("aiogram", "aiosmtplib", "slack_bolt") if name in sys.modules), end=";")
config = load(pathlib.Path(sys.argv[1]))
libraries()
build_all(config)
libraries()
"""
    assert subprocess.check_output([sys.executable, "-c", code, purser.write_config()], text=True) == ";slack_bolt;"
