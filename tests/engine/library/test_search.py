"""Storing documents and finding their passages, on SQLite and on Postgres."""

import pytest
from sqlalchemy import func, select

from engine.library import extraction, search, shelves
from engine.library.settings import LibrarySettings
from engine.store.opening import open_store
from engine.store.tables import library_passages
from engine.values import Refusal, new_id

pytestmark = pytest.mark.on_both_databases

OWNER = "test:1"
ROOMY = LibrarySettings()


@pytest.fixture
async def store(tmp_path, database_url):
    async with open_store(tmp_path, database_url) as opened:
        yield opened


def draft(connection, name, text, owner=OWNER, at=1e9):
    [read] = extraction.extract_some([(name, name, text.encode())])
    document = shelves.Document(new_id(), owner, name, "", "", len(read["passages"]), len(text), [], OWNER, at)
    shelves.begin_draft(connection, document)
    shelves.extend_draft(connection, document, 0, read["passages"])
    return document


async def put(store, texts, owner=OWNER, limits=ROOMY):
    return await store.write(lambda c: [shelves.publish(c, draft(c, *one, owner), limits) for one in texts.items()])


async def found(store, query, owner=OWNER):
    return [hit.name for hit in await store.read(lambda c: search.by_words(c, [owner, shelves.EVERYONE], query))]


async def test_words_are_found_in_any_script_and_form(store):
    cases = {
        "请在月底前提交发票和收据。": ["发票", "什么时候提交发票？", "票"],
        "出張の経費はｶｰﾄﾞで精算します。": ["経費", "カード"],
        "출장비 정산은 매월 말일에 합니다.": ["정산", "정산을 언제 하나요"],
        "พนักงานลาพักร้อนได้สิบวัน": ["ลาพักร้อน"],
        "कर्मचारियों को छुट्टी मिलती है": ["छुट्टी"],
        "Das Café in der Straße": ["CAFE", "strasse"],
        "HR reimburses travelling policies, see form W-9.": ["hr", "reimbursed", "what's the travel policy?", "w-9"],
    }
    await put(store, {f"{n}.txt": text for n, text in enumerate(cases)})
    for n, queries in enumerate(cases.values()):
        for query in queries:
            assert (await found(store, query))[:1] == [f"{n}.txt"], query
    for query in (
        '"',
        "a:* & !b | (",
        "NEAR(x y) OR",
        "'; --",
        "\\",
        "\0\ud83d",
        "_ __",
        shelves.tag(OWNER),
        "x" * 999,
    ):
        assert await found(store, query) == [], query


async def test_a_question_finds_other_forms_of_its_words(store):
    cases = {
        "Ежегодный отпуск длится 28 дней.": ["Какая продолжительность отпуска?", "дней отпуску"],
        "Больничные оформляет отдел кадров.": ["больни́чный", "кто в отделе"],
        "Для новой учёбы": ["новая", "учеба"],
        "Der Urlaub beträgt 28 Tage.": ["Wie viele Urlaubstage habe ich?"],
        "Bei Krankheit gelten die Kündigungsfristen weiter.": ["krank", "Wie kann ich kündigen?"],
        "Los reembolsos tardan un mes.": ["reembolsar"],
        "住宿费每晚最多报销600元。": ["你好，我想请问一下，我下个星期要和几位同事一起去上海见客户，住宿费能报销多少？"],
        "The policy, and the policy on policies.": ["policy"],
        "Call the police if someone has broken in.": ["police"],
    }
    await put(store, {f"{n}.txt": text for n, text in enumerate(cases)})
    for n, queries in enumerate(cases.values()):
        for query in queries:
            assert (await found(store, query))[:1] == [f"{n}.txt"], query


async def test_the_passage_that_is_about_it_comes_first(store):
    filler = "The office opens at nine and closes at five. " * 5
    texts = {
        "apart.txt": f"Parental consent is needed. {filler} Leave the key.",
        "heading.md": f"# Parental leave\n\nIt lasts 17 weeks. {filler}",
        "together.txt": f"Ask about parental leave. {filler} Take the key.",
        "one.txt": f"Leave the door open. {filler}",
        "none.txt": filler,
    }
    await put(store, texts)
    assert await found(store, "How long is the parental leave?") == [
        "heading.md",
        "together.txt",
        "apart.txt",
        "one.txt",
    ]
    assert await found(store, "together") == ["together.txt"]
    await put(store, {"a.txt": "Service and terms", "b.txt": "The usual terms of service"})
    assert await found(store, "terms of service") == ["b.txt", "a.txt"]


async def test_common_words_hide_no_good_passage(store, monkeypatch):
    for module in ("index", "search"):
        monkeypatch.setattr(f"engine.library.{module}.MOST_POSTINGS", 10)
    monkeypatch.setattr(search, "CANDIDATES", 4)

    def noise(side):
        return {f"{side}{n}.txt": ("annual fee", "sick leave", "quota of staff")[n % 3] for n in range(45)}

    good = {"both.txt": "annual leave", "topic.md": "# Staff\nNames", "rare.txt": "zebra fee"}
    await put(store, noise("old") | good | {f"zebra{n}.txt": "zebra" for n in range(6)} | noise("new"))
    assert (await found(store, "annual leave"))[0] == "both.txt"
    assert "both.txt" in await found(store, "annual leave names")
    assert (await found(store, "staff"))[0] == "topic.md"
    assert "rare.txt" in await found(store, "zebra fee")


async def test_a_search_keeps_to_its_shelves_and_sees_no_draft(store):
    for owner in (OWNER, "test:2", "group:test:1", shelves.EVERYONE):
        await put(store, {f"{owner}.txt": "quince"}, owner)
    await store.write(lambda c: draft(c, "draft.txt", "quince"))
    assert sorted(await found(store, "quince")) == ["everyone.txt", "test:1.txt"]

    await store.write(lambda c: shelves.move_group(c, "test:1", "test:9"))
    assert await found(store, "quince", "group:test:1") == ["everyone.txt"]
    assert sorted(await found(store, "quince", "group:test:9")) == ["everyone.txt", "group:test:1.txt"]


async def test_a_new_version_replaces_the_old_within_the_limits(store):
    limits = LibrarySettings(max_documents=1, max_characters=10)
    await put(store, {"Rules.txt": "quince"}, limits=limits)
    [new] = await put(store, {"rules.TXT": "medlar"}, limits=limits)
    for texts, key in (({"other.txt": "a"}, "max_documents"), ({"rules.txt": "much too long"}, "max_characters")):
        with pytest.raises(Refusal, match=key):
            await put(store, texts, limits=limits)
    assert (new.version, await found(store, "quince"), await found(store, "medlar")) == (2, [], ["rules.TXT"])
    assert await store.read(shelves.every_shelf) == [shelves.Shelf(OWNER, 1, 1, 6)]
    await store.write(lambda c: shelves.remove(c, new))
    assert (await store.read(shelves.every_shelf), await found(store, "medlar")) == ([], [])


async def test_a_draft_that_a_crash_left_goes_with_a_later_one(store):
    left = await store.write(lambda c: draft(c, "left.txt", "quince"))
    await store.write(lambda c: draft(c, "soon.txt", "quince", at=1e9 + 60))
    await store.write(lambda c: draft(c, "later.txt", "quince", at=1e9 + shelves.DRAFT_SECONDS + 1))
    assert await store.read(lambda c: c.scalar(select(func.count()).select_from(library_passages))) == 2
    with pytest.raises(Refusal, match="erased"):
        await store.write(lambda c: shelves.publish(c, left, ROOMY))
