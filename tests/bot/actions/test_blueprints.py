"""Each use-case of blueprints, on every surface that offers it."""

import tomllib

import pytest

from bot.actions import blueprints
from engine.blueprints import library
from engine.values import NeedsAdmin
from tests.bot.web.console.support import ADA, requester

EDITING = ("console", "api", "cli")
SECRET = "hunter2-0123456789"


async def stored(purser, name):
    return await purser.read(lambda connection: library.named(connection, name))


async def store(purser, name, data):
    """Without any check, as an earlier release or another config might have left it."""
    await purser.write(lambda connection: library.create(connection, name, data))


async def change(surfaces, surface, name, section, key, value):
    """Sets one key as the admin. Returns whether it was accepted, and what the surface said."""
    olga, number = surfaces.olga, (await stored(surfaces.purser, name)).number
    if surface == "cli":
        done = await olga.cli("blueprint", "set", name, f"{section}.{key}={value}".lstrip("."))
        return done.status == 0, done.text
    if surface == "api":
        settings = (await olga.api("GET", f"/blueprints/{name}")).json["settings"]
        settings = library.merged(settings, {section: {key: value}} if section else {key: value})
        answer = await olga.api("PUT", f"/blueprints/{name}", {"based_on": number, "settings": settings})
    else:
        panel = section or ("repeat" if key == "max_repeat_passes" else "general")
        form = {"panel": panel, "revision": str(number), "do": "save", key: str(value)}
        answer = await olga.console(f"/blueprints/{name}", form)
    return answer.status < 400, answer.text


@pytest.mark.parametrize("surface", EDITING)
async def test_creating_saving_renaming_archiving_and_restoring(surfaces, purser, surface):
    olga, chat = surfaces.olga, surfaces.ada.chat

    await olga.act(
        surface,
        console=("/blueprints", {"new_name": "Brief"}),
        api=("POST", "/blueprints", {"name": "Brief"}),
        cli=("blueprint", "create", "Brief"),
    )
    await chat.command("use brief")
    await chat.sees("now use brief (cap $1.00)")

    for _ in range(2):  # here and below, doing it again changes nothing and is not logged
        assert (await change(surfaces, surface, "brief", "budget", "cap_usd", 2))[0]
    for name in ("brief", "memo"):
        await olga.act(
            surface,
            console=(f"/blueprints/{name}/rename", {"new_name": "memo"}),
            api=("PATCH", f"/blueprints/{name}", {"name": "memo"}),
            cli=("blueprint", "rename", name, "memo"),
        )
    await chat.command("use")
    await chat.sees("memo (cap $2.00) ← in use")

    for verb, then in (("archive", "memo is archived"), ("restore", "now use memo")):
        for _ in range(2):
            await olga.act(
                surface,
                console=("/blueprints/memo/archive", {"do": verb}),
                api=("PATCH", "/blueprints/memo", {"archived": verb == "archive"}),
                cli=("blueprint", verb, "memo"),
            )
        await chat.command("use memo")
        await chat.sees(then)

    found = await stored(purser, "memo")
    assert (found.number, found.archived, found.data) == (2, False, {"budget": {"cap_usd": 2}})
    assert await surfaces.audit() == [
        olga.entry(surface, "created a blueprint", "brief"),
        olga.entry(surface, "changed a blueprint", "brief", "revision 2: budget"),
        olga.entry(surface, "renamed a blueprint", "memo", "from brief"),
        olga.entry(surface, "archived a blueprint", "memo"),
        olga.entry(surface, "restored a blueprint", "memo"),
    ]


@pytest.mark.parametrize("surface", ["console", "cli"])
async def test_copying_importing_and_rolling_back(surfaces, purser, surface, tmp_path):
    olga, path = surfaces.olga, tmp_path / "import.toml"

    async def imported(text):
        path.write_text(text)
        if surface == "cli":
            return await olga.cli("blueprint", "set", "brief", "--file", path)
        return await olga.console("/blueprints/brief/revisions", {"revision": "1", "toml": text})

    await olga.act(
        surface,
        console=("/blueprints", {"from": "research", "new_name": "brief"}),
        cli=("blueprint", "copy", "research", "brief"),
    )
    for nothing in ("# nothing yet", "[blueprints.brief]"):
        assert "is empty" in (await imported(nothing)).text
    for headings in ("[budget]", "[blueprints.brief.budget]", "plan = {}\n[execute.tool_options.grep]"):
        assert "sets no key" in (await imported(headings)).text
    assert "several blueprints (a, b)" in (await imported("[blueprints.a]\n[blueprints.b]")).text
    assert "under [budget]. (line 2)" in (await imported("[blueprints.a]\ncap_usd = 3")).text
    await imported("[blueprints.other]\nconfirm = 'never'\n[blueprints.brief.budget]\ncap_usd = 3")
    assert (await stored(purser, "brief")).data == {"budget": {"cap_usd": 3}}

    path.write_text((await olga.cli("blueprint", "show", "brief", "--revision", 1)).text)
    await olga.act(
        surface,
        console=("/blueprints/brief/revisions", {"revision": "2", "restore": "1"}),
        cli=("blueprint", "set", "brief", "--file", path),
    )
    assert (await stored(purser, "brief")).data == (await stored(purser, "research")).data
    keys = "budget, check_citations, criteria, description, evidence, execute, verify"
    assert await surfaces.audit() == [
        olga.entry(surface, "created a blueprint", "brief"),
        *(olga.entry(surface, "changed a blueprint", "brief", f"revision {number}: {keys}") for number in (2, 3)),
    ]


@pytest.mark.on_both_databases
@pytest.mark.parametrize("surface", EDITING)
async def test_two_stages_whose_model_has_left_are_mended_one_at_a_time(surfaces, purser, surface):
    await store(purser, "old", {"plan": {"model": "gone"}, "verify": {"model": "gone"}})

    assert not (await change(surfaces, surface, "old", "compose", "model", "gone"))[0]
    assert not (await change(surfaces, surface, "old", "plan", "model", "also-gone"))[0]
    accepted, said = await change(surfaces, surface, "old", "plan", "model", "default")
    assert accepted
    if surface == "cli":
        assert "Doesn't fit the config: verify.model" in said
    if surface == "console":
        assert "Still to mend: Verify › Model." in (await (await surfaces.olga.client()).get("/blueprints/old")).text
    assert (await change(surfaces, surface, "old", "verify", "model", "default"))[0]

    await surfaces.ada.chat.command("use old")
    await surfaces.ada.chat.command("run a short story")
    await surfaces.ada.chat.sees("The composed answer")


@pytest.mark.on_both_databases
@pytest.mark.parametrize("surface", EDITING)
async def test_a_value_out_of_range_is_refused_unless_it_was_there_already(surfaces, purser, provider, surface):
    claude = provider.settings("anthropic/claude-haiku-4-5", context_tokens=30_000)
    released = {"max_repeat_passes": 10**22, "budget": {"hint_usd": 5}, "plan": {"model": "claude", "temperature": 1.7}}
    await purser.restart(models={"claude": claude}, blueprints={"released": released})
    await store(purser, "mine", {"plan": {"model": "claude"}})

    for section, key, value, why in [
        ("budget", "hint_usd", 6, "more than the cap of $1.00"),
        ("plan", "max_tokens", 40_000, "a window of 30,000 tokens"),
        ("plan", "temperature", 1.8, "takes 0 to 1"),
        ("", "max_repeat_passes", 10**21, "at most 1,000"),
    ]:
        for name in ("mine", "released"):
            accepted, said = await change(surfaces, surface, name, section, key, value)
            assert (accepted, why in said) == (False, True)
    assert await surfaces.audit() == []

    assert (await change(surfaces, surface, "released", "", "description", "Old"))[0]
    assert (await stored(purser, "released")).data == released | {"description": "Old"}


@pytest.mark.on_both_databases
@pytest.mark.parametrize("surface", EDITING)
async def test_a_masked_secret_is_saved_as_the_secret(surfaces, purser, surface, tmp_path):
    await purser.restart(secrets={"TOKEN": SECRET})
    await store(purser, "mine", {"context": f"Sign in with {SECRET}.", "plan": {"context": f"{SECRET} too"}})

    assert (await change(surfaces, surface, "mine", "", "context", "Always sign in with [secret]."))[0]
    accepted, said = await change(surfaces, surface, "mine", "", "description", "Has [secret]")
    assert (accepted, "can't tell which" in said, SECRET in said) == (False, True, False)

    (path := tmp_path / "shown.toml").write_text((await surfaces.olga.cli("blueprint", "show", "mine")).text)
    assert tomllib.loads(path.read_text())["plan"] == {"context": "[secret] too"}
    assert "stays at revision 2" in (await surfaces.olga.cli("blueprint", "set", "mine", "--file", path)).text
    expected = {"context": f"Always sign in with {SECRET}.", "plan": {"context": f"{SECRET} too"}}
    assert (await stored(purser, "mine")).data == expected


async def test_every_change_needs_an_admin_whatever_the_surface_checked(surfaces, purser):
    gateway = purser.gateway.context
    draft = await blueprints.check(gateway.config, gateway.services, {})
    for action, *arguments in [
        (blueprints.create, "mine", draft),
        (blueprints.save, "code", 1, draft),
        (blueprints.rename, "code", "mine"),
        (blueprints.set_archived, "code", True),
    ]:
        with pytest.raises(NeedsAdmin):
            await gateway.do(action, requester(ADA), *arguments)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
async def test_the_released_functions_still_do_their_work(surfaces, purser):
    from bot.console import blueprints as released
    from bot.setup.shelf import Shelf
    from bot.setup.workshop import Workshop

    gateway, by = purser.gateway.context, requester(ADA)
    await released.create(hub=gateway, name="a", data={}, by=by)
    assert (await released.save(gateway, "a", 1, {"confirm": "never"}, by)).number == 2
    assert await purser.write(lambda connection: released.rename(connection, "a", "B", by)) == "b"
    await purser.write(lambda connection: released.set_archived(connection, "b", True, by))

    workshop, shelf = Workshop(gateway.config, gateway.services, by), Shelf(gateway.config)
    assert await workshop.copy("b", "c", 1) == "Created c."
    assert await workshop.change("c", None, ["confirm=always"], []) == "Saved c as revision 2."
    rows = await purser.read(lambda connection: shelf.listed(connection, archived=True))
    assert rows == [("b", "2", "a command", "$1.00", "")]
    found = await purser.read(lambda connection: shelf.named(connection, "c", None))
    assert tomllib.loads(shelf.as_toml(found, [], defaults=False)) == {"confirm": "always"}
