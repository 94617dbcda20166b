import subprocess
import sys
from pathlib import Path

import pytest

from bot.config import file, loading, providers
from engine.model.prices import listed, listed_price
from engine.values import Refusal

MODEL = '[models.default]\nmodel = "anthropic/claude-sonnet-5-5"\n'
CLEAN = f"""timezone = "America/New_York"
{MODEL}
[limits]
total_monthly_usd = 1200
[telegram]
token = "7000:abc"
admins = [100]
allow = [101, 102]
[blueprints.default]
description = "Café für Zoë"
completion = "best_effort"
max_repeat_passes = 2
[blueprints.default.budget]
cap_usd = 0.5
[blueprints.default.execute]
tools = ["shell", "grep"]
max_tokens = 16000
[blueprints.default.permissions.admin]
shell = "allow"
[[blueprints.default.notify]]
via = "telegram"
to = "100"
[internet]
allow_private = ["wiki.example"]
"""


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_it_reads_the_same_however_it_was_saved(load, encoding, line_end):
    assert load(CLEAN.replace("\n", line_end).encode(encoding)) == load(CLEAN)


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("[100]", '["100"]'),
        ("[100]", "100"),
        ("[101, 102]", '"101, 102"'),
        ("0.5", '"$0.50"'),
        ("0.5", '"0,50 USD"'),
        ("1200", '"$1,200"'),
        ('"best_effort"', '"Best Effort"'),
        ("passes = 2", 'passes = "2"'),
        ('["shell", "grep"]', '"shell, grep"'),
        ("America/New_York", "new york"),
        ("America/New_York", "America / New York"),
        ("1200", '"1 200 dollars"'),
        ("16000", '"16,000"'),
        ('["wiki.example"]', '"wiki.example"'),
        ('to = "100"', "to = [100]"),
        ("permissions.admin", "permissions.Admin"),
        ("7000:abc", " 7000:abc "),
        ("blueprints.default", "blueprints.Default"),
    ],
)
def test_it_reads_the_same_however_it_was_typed(load, clean, typed):
    assert clean in CLEAN
    assert load(CLEAN.replace(clean, typed)) == load(CLEAN)


def test_text_that_only_resembles_a_slip_is_kept(load):
    config = load(MODEL + 'api_key = "$ECRET1"\n[chat]\ncontext = "Q:\\nwhat is $HOME_DIR?\\tA:\\nnone"')
    assert config.models["default"].api_key.get_secret_value() == "$ECRET1"
    assert config.chat.context == "Q:\nwhat is $HOME_DIR?\tA:\nnone"


def test_references_are_filled_in_from_the_environment(load, monkeypatch):
    monkeypatch.setenv("KEY", "sk-from-outside\n")
    monkeypatch.setenv("WHO", "100")
    config = load(
        MODEL + 'api_key = "${KEY}"\n[telegram]\ntoken = "7:a"\nadmins = ["${WHO}"]\n'
        '[chat]\ncontext = "${WHO} pays $5 for $${WHO}"'
    )
    assert config.models["default"].api_key.get_secret_value() == "sk-from-outside"
    assert config.telegram.admins == ("100",)
    assert config.chat.context == "100 pays $5 for ${WHO}"


def test_relative_paths_start_at_the_files_folder(load, tmp_path):
    config = load(
        f'data_dir = "data"\n{MODEL}[sandbox]\nmounts = ["tools"]\n'
        '[email]\nhost = "mail"\nsender = "a@example.com"\nca_file = "~/ca.pem"\n'
        '[mcp.own]\ncommand = "./server"\ncwd = "work"\n[mcp.installed]\ncommand = "npx"'
    )
    assert (config.data_dir, config.sandbox.mounts) == (tmp_path / "data", (tmp_path / "tools",))
    assert config.email.ca_file == Path.home() / "ca.pem"
    assert (config.mcp["own"].command, config.mcp["own"].cwd) == (str(tmp_path / "server"), tmp_path / "work")
    assert config.mcp["installed"].command == "npx"


def test_a_config_is_found_by_option_then_variable_then_usual_place_and_never_in_this_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "config.toml").write_text(MODEL)
    assert file.find(None) is None

    usual = file.usual_path()
    usual.parent.mkdir(parents=True)
    usual.write_text(MODEL)
    assert file.find(None) == usual

    monkeypatch.setenv(file.VARIABLE, "~/chosen.toml")
    assert file.find(None) == file.usual_path() == Path.home() / "chosen.toml"
    assert file.find(Path("config.toml")) == tmp_path / "config.toml"


def test_a_key_in_the_environment_is_enough(monkeypatch):
    with pytest.raises(Refusal, match=r"purser init.*OPENAI_API_KEY"):
        loading.load(None)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-anything")
    assert loading.load(None).models["default"].model.startswith("openai/")


@pytest.mark.parametrize("pick", providers.PICKS, ids=lambda pick: pick.provider)
def test_each_pick_is_current_mid_priced_and_calls_tools(pick):
    entry = listed(pick.model)
    assert entry["mode"] == "chat"
    assert entry["supports_function_calling"] is True
    assert "deprecation_date" not in entry
    assert 2 <= listed_price(entry).tiers[0].output <= 15


def test_reading_the_config_loads_no_tool_and_no_channel():
    heavy = {"structlog", "rich", "markdown_it", "aiohttp", "engine.events", "channels.email"}
    program = f"import sys, bot.config.loading; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
