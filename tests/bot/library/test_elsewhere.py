"""The library in the console, the API and the command line, and in backups, exports and erasures."""

import asyncio
import base64
import json
from functools import partial
from zipfile import ZipFile

import aiohttp
import pytest

from bot.actions.library import adding, documents
from bot.web import library
from engine.library import reading
from engine.values import Refusal
from tests.bot.library.support import HANDBOOK, add, searched
from tests.bot.web.console.support import ADA, BEN, OLGA, requester
from tests.fakes.embeddings import running_embeddings
from tests.fakes.web import pdf


def files(**contents):
    return [{"name": name, "content_base64": base64.b64encode(data).decode()} for name, data in contents.items()]


async def upload(who, contents, **fields):
    form = aiohttp.FormData({"csrf": who.csrf, **fields}, quote_fields=False)
    for name, content in contents.items():
        form.add_field("files", content, filename=name)
    return await who.send("POST", "/console/library", data=form)


async def test_the_api(purser, ada, visitor):
    await purser.start(library={"max_documents": 2})
    hers, olga = await visitor(ADA), await visitor(OLGA)
    body = {"files": files(a=HANDBOOK, A=b"x", b=pdf("One", "Two"), c=b"Too many", d=b"")}
    results = {one["name"]: one for one in (await hers.api("POST", "/library", body)).json["results"]}
    assert [results[name]["state"] for name in "aAbcd"] == ["added", "refused", "added", "refused", "refused"]
    assert "limit of 2 documents" in results["c"]["reason"]

    page = (await hers.api("GET", "/library", params={"after": "a"})).json
    assert (page["total"], [one["name"] for one in page["documents"]]) == (2, ["b"])
    [hit] = (await hers.api("POST", "/library/search", {"query": "two"})).json["passages"]
    detail = (await hers.api("GET", f"/library/{hit['document_id']}", params={"first": 1})).json
    assert detail["content"] == [{"number": 1, "place": "page 2", "text": "Two"}]
    assert (await hers.api("DELETE", f"/library/{detail['id']}")).status == 200
    assert (await hers.api("POST", "/library/search", {"query": "two"})).json["passages"] == []

    for who, owner, status in (
        (hers, "everyone", 403),
        (hers, "group:telegram:-1001", 404),
        (olga, "telegram:-1001", 400),
    ):
        assert (await who.api("POST", "/library", {"owner": owner, "files": files(e=b"x")})).status == status
    await olga.api("POST", "/library", {"owner": "group:telegram:-1001", "files": files(e=b"The quince is ripe")})
    assert "ripe" in await searched(purser, ada.in_group(), "quince")
    assert "a document to the library of group:telegram:-1001" in (await olga.get("/audit")).text.replace(
        "<code>", ""
    ).replace("</code>", "")


async def test_a_run_from_the_api_that_answers_in_a_group_has_no_personal_documents(purser, provider, ada, visitor):
    await purser.start()
    olga = await visitor(OLGA)
    await olga.api("POST", "/library", {"files": files(salaries=b"quince")})
    await olga.api("POST", "/runs", {"objective": "for her"})
    assert "salaries" in str((await provider.arrival(stage="execute")).body)
    assert (await olga.api("POST", "/runs", {"objective": "for the group", "to": "telegram:-1001"})).status < 300
    assert "salaries" not in str((await provider.arrival(2, stage="execute")).body)


async def test_the_console(purser, visitor):
    await purser.start()
    olga, ben = await visitor(OLGA), await visitor(BEN)
    assert "No documents yet" in (await ben.get("/library")).text
    many = {f"{n:02}.txt": b"filler" for n in range(50)}
    assert (await upload(olga, many | {"<b>.md": b"<script>quince</script>"}, owner="everyone")).status == 303
    partly = await upload(ben, {"good.txt": b"quince", "bad.pdf": b"%PDF-1.7"})
    assert (partly.status, "bad.pdf was not added" in partly.text, "1 document added" in partly.text) == (
        400,
        True,
        True,
    )

    first = await ben.get("/library", owner="everyone")
    assert ("51 documents" in first.text, "after=49.txt" in first.text, "Remove" in first.text) == (True, True, False)
    found = await ben.get("/library", q="quince")
    assert ("good.txt" in found.text, "<b>.md" in found.text, "<script>q" in found.raw) == (True, True, False)
    [shared] = (await ben.api("GET", "/library", params={"owner": "everyone", "after": "49.txt"})).json["documents"]
    assert "&lt;script&gt;quince" in (await ben.get(f"/library/{shared['id']}")).raw
    assert (await ben.post(f"/library/{shared['id']}/remove")).status == 403
    assert (await olga.post(f"/library/{shared['id']}/remove")).status == 303
    assert (await ben.get(f"/library/{shared['id']}")).status == 404


async def test_a_folder_is_kept_in_step_beside_a_running_gateway(purser, ada, cli, tmp_path):
    await purser.start()
    folder = tmp_path / "HR"
    (folder / "old").mkdir(parents=True)
    for name, content in {
        "handbook.md": HANDBOOK,
        "old/rules.txt": b"medlar",
        ".env": b"x",
        "broken.docx": b"PK\x03\x04",
    }.items():
        (folder / name).write_bytes(content)
    (folder / "link.toml").symlink_to(purser.config_file)
    (tmp_path / "single.txt").write_text("quince")
    said = await cli("library", "add", folder, tmp_path / "single.txt", "--for", "everyone")
    assert ("Refused HR/broken.docx" in said, "symbolic link" in said, "3 added" in said) == (True, True, True)
    assert "17 weeks" in await searched(purser, ada, "leave")

    (folder / "old/rules.txt").unlink()
    (folder / "handbook.md").write_bytes(b"")  # refused, so the last good version stays
    assert "1 removed" in await cli("library", "add", folder, "--for", "everyone", "--prune")
    listed = json.loads(await cli("library", "list", "--for", "everyone", "--json"))
    assert [one["name"] for one in listed] == ["HR/handbook.md", "single.txt"]
    assert "==> HR/handbook.md, section “Leave” <==" in await cli("library", "search", "parental", "leave")
    assert await cli("library", "remove", "handbook", "--for", "everyone") == "Removed HR/handbook.md.\n"
    assert (await cli("library")).split()[-4:] == ["everyone", "1", "1", "6"]
    for words, why in (((tmp_path / "none",), "Can't read"), ((folder, "--for", "evryone"), "Did you mean everyone")):
        with pytest.raises(Refusal, match=why):
            await cli("library", "add", *words)


async def test_a_large_document_appears_whole_or_not_at_all(purser):
    gateway, by = (await purser.start()).gateway.context, requester(ADA)

    def rules(word):
        text = "".join(f"# Rule {n}\n{word} {n}\n" for n in range(3 * adding.PASSAGES_AT_ONCE + 1))
        return [adding.Wanted.file("rules.md", partial(asyncio.sleep, 0, text.encode()))]

    async def counts():
        return [len(await gateway.ask(documents.search, by, ADA, word)) for word in ("quince", "medlar", "75")]

    await library.add(gateway, by, "me", rules("quince"), [])
    [prepared] = [group async for group in adding.prepare(gateway.services, by, ADA, rules("medlar"))]
    assert await counts() == [6, 0, 1]
    await gateway.do(adding.publish, by, prepared)
    assert await counts() == [0, 6, 1]


async def test_a_file_that_ends_the_reader_spoils_no_other(purser, visitor, monkeypatch):
    async def fragile(function, given, **limits):
        if any(name == "b" for name, _, _ in given):
            raise Refusal("It crashed the reader.")
        return await real(function, given, **limits)

    real = reading.run_isolated
    monkeypatch.setattr(reading, "run_isolated", fragile)
    await purser.start()
    answer = await (await visitor(ADA)).api("POST", "/library", {"files": files(a=b"1", b=b"2", c=b"3")})
    assert [one["state"] for one in answer.json["results"]] == ["added", "refused", "added"]


async def test_it_moves_to_postgres_and_comes_back_from_a_backup(purser, ada, cli, tmp_path, postgres_url):
    async with running_embeddings() as embedder:
        await purser.start(library={"embeddings": embedder.settings()})
        await add(ada)
        await asyncio.gather(*purser.gateway.context.background_tasks)
        await purser.stop()
        purser.write_config(database_url=postgres_url)
        await cli("migrate-db")
        assert "17 weeks" in await cli("library", "search", "leave", "--for", ADA)
        await cli("backup", tmp_path / "b.zip")
        purser.write_config(data_dir="new", database_url=None)
        await cli("restore", tmp_path / "b.zip")
        assert "17 weeks" in await cli("library", "search", "leave", "--for", ADA)
        await purser.start()
        assert "bay 4" in await searched(purser, ada, "automobile")


@pytest.mark.on_both_databases
async def test_export_and_erasure(purser, ada, cli, tmp_path, database_url):
    async with running_embeddings() as embedder:
        await purser.start(database_url=database_url, library={"embeddings": embedder.settings()})
        await add(ada, "diary.txt", b"zzmarzipan")
        await add(ada.in_group(), "minutes.txt", b"nougat")
        await add(ada.other("Ben"), "bens.txt", b"toffee")
        await asyncio.gather(*purser.gateway.context.background_tasks)
    await cli("users", "export", ADA, tmp_path / "ada.zip")
    with ZipFile(tmp_path / "ada.zip") as archive:
        exported = b"".join(map(archive.read, archive.namelist())).decode()
    assert [word in exported for word in ("zzmarzipan", "diary.txt", "toffee")] == [True, True, False]

    await purser.stop()
    await cli("users", "erase", ADA, "--yes")
    assert [one["owner"] for one in json.loads(await cli("library", "--json"))] == ["group:telegram:-1001", BEN]
    [kept] = json.loads(await cli("library", "list", "--for", "group:telegram:-1001", "--json"))
    assert kept["added_by"].startswith("erased:")
    assert "Nothing" in await cli("library", "search", "zzmarzipan", "--for", ADA)
    on_disk = b"".join(file.read_bytes() for file in purser.config.data_dir.glob("purser.db*"))
    assert [word for word in (b"marzipan", b"diary", ADA.encode()) if word in on_disk] == []
