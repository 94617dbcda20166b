"""Where tokens are kept, and every way in which a sign-in ends."""

from zipfile import ZipFile

import pytest
from sqlalchemy import select

from bot.actions import connected_accounts
from engine.secrets import KEY_FILE
from engine.store import tables
from tests.bot.accounts.support import CONNECT, WHOAMI, connect
from tests.bot.web.console.support import ADA, BEN, OLGA
from tests.fakes.slack import until


async def rows(purser):
    kept = (tables.grants, tables.oauth_records)
    return await purser.read(lambda connection: [row for table in kept for row in connection.execute(select(table))])


async def asks_who(provider, person, answer):
    provider.next(WHOAMI, answer, stage="chat")
    await person.say("who am I?")
    await person.sees(answer)


async def test_no_token_is_readable_in_the_data_or_an_export_and_erasure_leaves_none(
    purser, provider, ada, tracker, cli, tmp_path
):
    await purser.start()
    await connect(purser, ada, "ada")
    await asks_who(provider, ada, "Ada.")
    await cli("users", "export", ADA, tmp_path / "ada.zip")
    with ZipFile(tmp_path / "ada.zip") as archive:
        exported = b"".join(map(archive.read, archive.namelist()))
    stored = b"".join(path.read_bytes() for path in (tmp_path / "data").rglob("*") if path.is_file())

    assert b"file_ticket" in exported  # the sign-in's own row is there
    assert tracker.issued
    assert not any(token.encode() in stored + exported for token in tracker.issued)
    assert not any(row.sealed in exported for row in await rows(purser) if hasattr(row, "sealed"))
    await cli("users", "erase", ADA, "--yes")
    assert await rows(purser) == []
    assert tracker.users() == set()


async def test_erasure_goes_on_and_says_so_if_the_tokens_cannot_be_revoked(purser, ada, tracker, cli):
    await purser.start()
    await connect(purser, ada, "ada")
    await purser.stop()
    purser.write_config(telegram={"token": "${NOT_IN_THIS_SHELL}"})
    said = await cli("users", "erase", ADA, "--yes")
    assert ("may not be revoked" in said, "NOT_IN_THIS_SHELL" in said, f"Erased {ADA}" in said) == (True, True, True)


@pytest.mark.parametrize("surface", ["chat", "console", "admin's console", "command line"])
async def test_disconnecting_revokes_the_tokens(purser, provider, ada, tracker, visitor, cli, surface):
    await purser.start()
    await connect(purser, ada, "ada")
    await connect(purser, ada.other("Ben"), "ben")
    ben = await visitor(BEN)
    assert (await ben.post("/account/disconnect", server="tracker", owner=ADA)).status == 403
    assert "Ada" not in (await ben.get("/account")).text

    if surface == "chat":
        await ada.command("accounts disconnect tracker")
        await ada.sees("its tokens are revoked")
    elif surface == "command line":
        assert "its tokens are revoked" in await cli("accounts", "disconnect", "tracker", ADA)
    else:
        browser = await visitor(ADA if surface == "console" else OLGA)
        await browser.post("/account/disconnect", server="tracker", owner=ADA)
        assert "its tokens are revoked" in (await browser.get("/account")).text

    assert tracker.users() == {"ben"}
    assert {row.owner for row in await rows(purser)} == {BEN}
    provider.next(CONNECT, stage="chat")
    await ada.say("who am I?")
    await ada.sees("needs you to sign in")


async def test_a_service_that_does_not_revoke_is_named(purser, ada, tracker):
    await purser.start()
    await connect(purser, ada, "ada")
    tracker.revokes = False
    await ada.command("accounts disconnect tracker")
    await ada.sees("The service did not confirm")
    assert await rows(purser) == []


@pytest.mark.parametrize("how", ["by an admin", "from the config"])
async def test_a_removed_person_s_tokens_are_revoked(purser, ada, tracker, cli, monkeypatch, how):
    monkeypatch.setattr(connected_accounts, "REVOKE_EVERY_SECONDS", 0.05)
    await purser.start()
    await connect(purser, ada, "ada")
    await connect(purser, ada.other("Ben"), "ben")
    if how == "by an admin":
        await cli("users", "remove", ADA)
    else:
        await purser.restart(telegram={"allow": [102]})
    await until(lambda: tracker.users() == {"ben"}, "the revocation")
    assert ADA not in await cli("accounts")


async def test_a_restore_keeps_sign_ins_but_not_those_that_have_ended_since(
    purser, provider, ada, tracker, cli, tmp_path
):
    await purser.start()
    await connect(purser, ada, "ada")
    await connect(purser, ada.other("Ben"), "ben")
    await cli("backup", tmp_path / "b.zip")
    await cli("accounts", "disconnect", "tracker", BEN)
    await purser.stop()
    purser.write_config(data_dir="new")
    assert "that stay ended: 1" in await cli("restore", tmp_path / "b.zip")
    await purser.start()
    await asks_who(provider, ada, "Ada.")
    assert tracker.calls == [("ada", "whoami")]
    assert BEN not in await cli("accounts")


async def test_sign_ins_move_to_postgres(purser, provider, ada, tracker, cli, postgres_url):
    await purser.start()
    await connect(purser, ada, "ada")
    await purser.stop()
    purser.write_config(database_url=postgres_url)
    await cli("migrate-db")
    await purser.start()
    await asks_who(provider, ada, "Ada.")
    assert tracker.calls == [("ada", "whoami")]


async def test_with_the_key_file_lost_people_sign_in_again(purser, provider, ada, tracker, tmp_path):
    await purser.start()
    await connect(purser, ada, "ada")
    (tmp_path / "data" / KEY_FILE).unlink()
    provider.next(WHOAMI, "Ada.", stage="chat")
    await ada.say("who am I?")
    await ada.sees("The sign-in to tracker has ended")
    await connect(purser, ada, "ada")
    await ada.sees("Ada.")
    assert tracker.calls == [("ada", "whoami")]


@pytest.mark.parametrize("sign_in", [None, "shared"])
async def test_health_says_needs_signing_in_and_not_down(purser, ada, tracker, visitor, sign_in):
    await purser.start(mcp={"tracker": {"sign_in": sign_in}})
    olga = await visitor(OLGA)
    before = (await olga.post("/health")).text
    assert ("Needs signing in" in before, "Down" in before) == (True, False)
    await connect(purser, ada.other("Olga"), "olga")
    requests, after = tracker.requests_with_a_token, (await olga.post("/health")).text
    assert ("2 of 2 tools, with the shared sign-in" if sign_in else "1 person has") in after
    assert (tracker.requests_with_a_token > requests) == bool(sign_in)
