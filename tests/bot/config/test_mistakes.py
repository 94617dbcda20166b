import os
import re

import pytest

from bot.config import file
from engine.values import Refusal

MODEL = '[models.default]\nmodel = "anthropic/claude-sonnet-5-5"\n'
SECRET = "sk-live-9f8e7d6c5b4a"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[telegramm]\ntoken = '7:a'", "telegramm: unknown key. Did you mean telegram?"),
        ("[model.other]\nmodel = 'a'", "model: unknown key. Did you mean models?"),
        ("[Limits]\nuser_daily_usd = 1", "Limits: unknown key. Did you mean limits?"),
        ("apikey = 'x'", "models.default.apikey: unknown key. Did you mean api_key?"),
        ("[chat]\nmax-tokens = 5", "chat.max-tokens: unknown key. Did you mean max_tokens?"),
        ("[blueprints.x.budget]\ncap = 1", "blueprints.x.budget.cap: unknown key. Did you mean cap_usd?"),
        ("[blueprints.x.exec]\nmodel = 'a'", "blueprints.x.exec: unknown key. Did you mean execute?"),
        ("[[blueprints.x.notify]]\nviaa = 'a'", "blueprints.x.notify[0].viaa: unknown key. Did you mean via?"),
        ("[mcp.a]\ncomand = 'x'", "mcp.a.comand: unknown key. Did you mean command?"),
        ("[web]\nport = 80", "web.port: unknown key. The keys here are listen, public_url."),
        ("timezone = 'UTC'", "models.default.timezone: unknown key. It belongs at the top of the file"),
        ("[blueprints.x]\ncap_usd = 1", "blueprints.x.cap_usd: unknown key. It belongs under [blueprints.x.budget]."),
        ("[blueprints.x.budget]\nconfirm = 'never'", "It belongs under [blueprints.x]."),
        ("[blueprints.x]\ntools = []", "It belongs under [blueprints.x.plan] or [blueprints.x.execute] or"),
        (
            "[limits]\nadmins = [1]",
            "There is a key of that name under [telegram], [slack], [discord], [email] and [matrix].",
        ),
        (
            "[blueprints]\nconfirm = 'never'",
            "blueprints.confirm: belongs in a section with a name, such as [blueprints.",
        ),
        ("[[telegram]]\ntoken = '7:a'", "telegram: should be one section, with single brackets"),
        ("[blueprints.x]\ncompletion = 'strikt'", "should be 'strict' or 'best_effort'. Did you mean strict?"),
        ("[blueprints.x.permissions.admn]\nshell = 'ask'", "Did you mean admin?"),
        ("[blueprints.x]\nmax_concurrent_nodes = 11", "max_concurrent_nodes: should be less than or equal to 10."),
        ("[blueprints.x.budget]\ncap_usd = 'lots'", "blueprints.x.budget.cap_usd: should be an amount in dollars"),
        ("[blueprints.'two words']", "blueprints.two words: A blueprint's name is"),
        ("[blueprints.A]\n[blueprints.a]", "blueprints.a: there are two named a"),
        ("[[blueprints.x.notify]]\nvia = 'email'", "blueprints.x.notify[0].via: the config has no [email] section."),
        ("[channels.irc]", "channels.irc: no installed package provides this channel."),
        ("[memory.gateway]\nbaseURI = 'x'", "memory.gateway.baseURI: unknown key. Did you mean base_url?"),
        ("[limits]\ntotal_monthly_usd = '1,500'", "1,500 can be read in two ways; write 1500 or 1.500. (line 4)"),
        ("[retention]\njournal_days = true", "retention.journal_days: should be a number."),
        ("[blueprints.x]\nmax_repeat_passes = true", "max_repeat_passes: should be a whole number."),
        ("[mcp.a]\ncommand = 'npx'\nargs = '-y server'", "mcp.a.args: should be a list in brackets"),
        ('[mcp.a]\ncommand = "C:\\tools\\node.exe"', "mcp.a.command: in double quotes, a backslash"),
        ('[mcp.a]\ncommand = "x"\nargs = ["--root=D:\\notes"]', "Put it in single quotes. (line 5)"),
        ("[[blueprints.x.notify]]\nvia = 'email'\nto = ['a@x.org', 'b@x.org']", "to: should be one recipient"),
        ("[blueprints.x.permissions]\neveryone = ['grep']\nshell = 'ask'", "everyone: should be a section"),
        ("api_key = '$OPENAI_API_KEY'", "api_key: to take it from the environment, write exactly ${NAME}."),
        ("api_key = '%OPENAI_API_KEY%'", "write exactly ${NAME}."),
        ("api_key = '${OPENAI_API_KEY:-none}'", "write exactly ${NAME}."),
        ("[learning]\nmodel = 'cheap'", "learning: its model should be a name under [models]: default."),
        # Only the engine knows the models and tools.
        ("[chat]\nmodel = 'defualt'", "chat.model: There is no model named 'defualt'"),
        ("[chat]\ntools = ['web_serch']", "chat.tools: There is no tool named web_serch. Did you mean web_search?"),
        (
            "[chat.permissions]\nshel = 'deny'",
            "chat.permissions.everyone.shel: There is no such tool. Did you mean shell?",
        ),
        (
            "[blueprints.x.execute]\ntools = ['shel']",
            "blueprints.x.execute.tools: There is no tool named shel. Did you",
        ),
        (
            "[blueprints.x.execute.tool_options.shell]\nnetwrk = true",
            "blueprints.x.execute.tool_options.shell.netwrk: unknown key. Did you mean network?",
        ),
        ("[models.x]\nmodel = 'openai/gpt-99'", "Set input_usd_per_mtok and output_usd_per_mtok under [models.x]"),
    ],
)
async def test_a_mistake_is_named_with_its_fix(complaint, text, said):
    assert said in await complaint(MODEL + text)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f"database_url = 'mysql://me:{SECRET}@db/x'", "database_url: should begin with postgresql://"),
        ("cluster.temporal = 'temporal:7233'", "cluster: needs database_url"),
        ("database_url = '${UNSET_URL}'", "database_url: the environment variable UNSET_URL is not set"),
        ("datadir = 'x'", "datadir: unknown key. Did you mean data_dir?"),
        ('data_dir = "C:\\temp"', "data_dir: in double quotes, a backslash"),
        ('data_dir = "C:\\Users"', "Put a Windows path or a pattern in single quotes."),
        ("data_dir = '~nobody-of-that-name/x'", "data_dir: the home folder"),
        ("timezone = “UTC”", "Use straight quotes"),
        ("timezone =\xa0'UTC'", "no-break space"),
        (f"api_key = {SECRET}", "line 1, column 11). Text needs quotes around it."),
        ("stream = True", "lower case"),
        ("cap_usd = 0,50", "a point for decimals"),
        ("timezone = 'CEST'", "try a name such as Europe/Berlin. (line 1)"),
        ("data_dir = '$HOME/purser'", "$HOME would be taken for a folder's name. Write ${HOME}."),
        ("data_dir = '%APPDATA%/purser'", "Write ${APPDATA}."),
        ('timezone = "UTC”', "Use straight quotes"),
        ('timezone = "UTC', "A quote is not closed"),
        ("timezone: UTC", "name = value"),
        ("timezone =", "Give the key a value"),
        ("cap_usd = $0.50", "a number alone"),
        ("cap_usd = .5", "a 0 before the point"),
        ("admins = 100, 101", "A list goes in brackets"),
        ("admins = [@ada]", "Text needs quotes"),
        ("stream = yes", "true or false"),
        ("// the zone", "A comment begins with #"),
        ("{\\rtf1\\ansi", "rich text"),
        ("```toml", "backticks"),
        ("[limits]\n[limits]", "may appear only once"),
        ("[models.x]\n[models.x]", "Move these keys into the first [models.x]."),
    ],
)
async def test_a_mistake_at_the_top_is_explained(complaint, text, said):
    told = await complaint(f"{text}\n{MODEL}")
    assert said in told
    assert SECRET not in told


async def test_a_misspelt_required_key_is_one_mistake(complaint):
    told = await complaint(f"{MODEL}[telegram]\ntokn = '7:a'")
    assert told.splitlines()[1:] == ["  telegram.tokn: unknown key. Did you mean token? (line 4)"]


@pytest.mark.skipif(os.name == "nt", reason="there these are paths")
@pytest.mark.parametrize("path", ["C:\\Purser", "D:/purser", ".\\data"])
async def test_a_windows_path_does_not_become_an_oddly_named_folder(complaint, path):
    assert "data_dir: is a Windows path" in await complaint(f"data_dir = '{path}'\n{MODEL}")


async def test_a_mistakes_line_is_found_however_its_key_is_written(complaint):
    lines = [
        "[models.'gpt-4.1']",
        "context_tokens = 'many'",
        "[Blueprints]",
        "[blueprints.Mine]",
        'context = """',
        "[chat]",
        'confirm = "never" """',
        "budget = { cap_usd = 'lots' }",
        "plan.max_tokens = 0",
        "[[blueprints.Mine.notify]]",
        "via = 'email'",
        "[[blueprints.Mine.notify]]",
        "via = 3",
        "[chat]",
        "confirm = 'maybe'",
    ]
    told = await complaint("\r\n".join(lines))
    assert dict(re.findall(r"(\S+): .* \(line (\d+)\)", told)) == {
        "models.gpt-4.1.model": "1",
        "models.gpt-4.1.context_tokens": "2",
        "Blueprints": "3",
        "blueprints.mine.budget.cap_usd": "8",
        "blueprints.mine.plan.max_tokens": "9",
        "blueprints.mine.notify[1].via": "13",
        "chat.confirm": "15",
    }


def test_learning_needs_the_default_model_only_once_it_is_switched_on(load):
    other = MODEL.replace("default", "big")
    assert load(other).learning.model == "default"
    with pytest.raises(Refusal, match="learning: its model"):
        load(f"{other}[learning]\nbackground = true")


def test_a_file_that_an_editor_renamed_is_pointed_out(tmp_path):
    (tmp_path / "config.toml.txt").touch()
    with pytest.raises(Refusal, match=r"There is a config\.toml\.txt: rename it"):
        file.read(tmp_path / "config.toml")


async def test_every_mistake_is_listed_at_once(complaint):
    told = await complaint(f"{MODEL}api_key = '${{UNSET_A}}'\n[telegram]\ntoken = '${{UNSET_B}}'")
    assert "models.default.api_key: the environment variable UNSET_A is not set." in told
    assert "telegram.token: the environment variable UNSET_B is not set." in told
    told = await complaint(f"{MODEL}context_tokens = 'many'\n[chat]\nstream = 3")
    assert "context_tokens: should be a whole number" in told
    assert "chat.stream: should be true or false" in told


def test_what_is_not_a_config_is_refused_plainly(tmp_path):
    (tmp_path / "picture").write_bytes(bytes(range(32)) * 40)
    for name, said in [("picture", "not plain text"), ("missing", "There is no file"), (".", "Can't read")]:
        with pytest.raises(Refusal, match=said):
            file.read(tmp_path / name)


def test_commands_that_read_little_of_the_config_do_not_look_in_the_wrong_database():
    with pytest.raises(Refusal, match="Did you mean database_url"):
        file.database_url({"databse_url": "postgresql://db/x"})


def test_neither_key_for_the_data_is_taken_for_a_slip_in_the_other(tmp_path):
    assert file.database_url({"data_dir": "data"}) is None
    assert file.data_dir(tmp_path / "config.toml", {"database_url": "postgresql://db/x"}).name == "purser"
