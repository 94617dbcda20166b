"""What `strict` admits and rejects as figures pass through files, scripts, later runs and the chat."""

import io
import json

import pytest
from PIL import Image

from tests.bot.test_evidence import FEES, SUM, create, quick, saving
from tests.fakes.provider import call
from tests.fakes.web import pdf, running_site

pytestmark = pytest.mark.slow

STRICT = {"quick": {"evidence": "strict", "max_repeat_passes": 0}}
SCRIPT = "import csv\nfees = [int(row['fee']) for row in csv.DictReader(open('sources/fees.csv'))]\n"


def shell(command):
    return call("shell", command=command)


def table(sql, **more):
    return call("table", sql=sql, **more)


def scan():
    Image.linear_gradient("L").save(file := io.BytesIO(), "PDF")
    return file.getvalue()


async def follow_up(purser, person, text="go on"):
    await person.command(f"quick {text}")
    await purser.settle()
    return (await purser.runs())[0]


async def test_data_is_strict_and_admits_what_honest_work_restates(purser, provider, ada):
    sql = "SELECT port, round(100 * fee / sum(fee) OVER (), 1) AS share FROM 'sources/fees.csv' WHERE fee > 1500"
    chart = table(sql, save_as="a.png", chart="pie", title="Shares of the northern ports")
    answer = (
        "Of fees over 1,500, see “Shares of the northern ports”:\n\n| Port | Share |\n|---|---|\n| Skagen | 63.6% |\n"
        "| Visby | 36.4% |\n| All | 100% |\n\nSkagen takes 46.33 a day over 90 days."
    )
    invented = table("SELECT sum(fee) + 7431 FROM 'sources/fees.csv'")
    provider.next(invented, "It is `13,986`.", chart, call("calculate", expression="4170/90"), answer, stage="execute")
    provider.next(answer, stage="compose")
    await purser.start()
    await ada.command("use data")
    await ada.upload("fees.csv", FEES, "/run shares")
    await ada.sees("6 of 6 figures traced")
    repeat = provider.seen(stage="execute")[2].last
    assert "13,986. It stands only in the result of table: SELECT sum(fee) + 7431" in repeat
    assert "which uses 7431, found in no source" in repeat
    await ada.press("Sources")
    assert "63.6%; 36.4%: table: SELECT port" in (await ada.sees("1,500: a condition of table: SELECT port")).text


@pytest.mark.parametrize(
    ("steps", "total", "state"),
    [
        (
            [create("a.py", SCRIPT + "least = 1500\nprint(sum(f for f in fees if f > least))"), shell("python a.py")],
            "6,555",
            "succeeded",
        ),
        ([create("a.py", SCRIPT + "extra = 876\nprint(sum(fees) + extra)"), shell("python a.py")], "7,431", "failed"),
        ([create("a.py", SCRIPT + "print('Total 7431')"), shell("python a.py")], "7,431", "failed"),
        ([shell("cp sources/*.csv t.csv; false"), table("SELECT sum(fee) FROM 't.csv'")], "6,555", "succeeded"),
        (
            [shell("cp sources/fees.csv t.csv; echo Oslo,876 >> t.csv"), table("SELECT sum(fee) FROM 't.csv'")],
            "7,431",
            "failed",
        ),
        (
            [
                create("a.py", SCRIPT + "print(sum(fees) + 876)"),
                shell("python a.py > out"),
                call("edit_file", action="replace", path="a.py", old=" + 876", text=""),
                shell("python a.py > out"),
                call("read_file", path="out"),
            ],
            "6,555",
            "succeeded",
        ),
    ],
    ids=[
        "a limit",
        "an invented input",
        "a typed result",
        "a failed command's copy",
        "an added row",
        "a mended script",
    ],
)
async def test_a_script_counts_if_its_inputs_do(purser, provider, ada, steps, total, state):
    provider.next(*steps, f"The total is {total}.", stage="execute")
    tools = {"execute": {"tools": ["shell", "edit_file", "read_file", "table"]}, "confirm": "never"}
    await purser.start(blueprints={"quick": STRICT["quick"] | tools})
    assert (await quick(purser, ada)).state == state
    assert total.replace(",", "") in provider.seen(stage="execute")[-1].last


@pytest.mark.parametrize("path", ["t.csv", "sources/earlier/t.csv"])
@pytest.mark.parametrize(("added", "total", "state"), [(150, "6,855", "succeeded"), (438, "7,431", "failed")])
async def test_a_saved_result_keeps_its_origin_in_later_runs(purser, provider, ada, path, added, total, state):
    saved = saving(f"SELECT fee + {added} AS fee FROM 'sources/fees.csv'")
    summed = table(f"SELECT sum(fee) FROM '{path}'")
    provider.next(saved, "Saved.", "Nothing.", summed, f"It is {total}.", stage="execute")
    await purser.start(blueprints=STRICT)
    await quick(purser, ada, "add 150 to each fee")
    await follow_up(purser, ada, "something else")
    assert (await follow_up(purser, ada)).state == state
    assert total.replace(",", "") in provider.seen(stage="execute")[-1].last


async def test_a_figure_is_carried_as_its_source_had_it(purser, provider, ada):
    first = "Fees over 1,500 make about 6,600."
    provider.next(table("SELECT sum(fee) FROM 'sources/fees.csv' WHERE fee > 1500"), first, stage="execute")
    provider.next(first, stage="compose")
    provider.next("Again: over 1,500, about 6,600 or 6,555. Exactly 6,600.00, or a total of $1,500.", stage="execute")
    await purser.start()
    await ada.upload("fees.csv", FEES, "/run add up the fees")
    await purser.settle()
    await follow_up(purser, ada)
    assert "Not found in the sources: 6,600.00; $1,500" in (await ada.sees("3 of 5 figures traced")).text


async def test_a_table_saved_as_a_document_is_traced_if_its_query_is_invented(purser, provider, ada):
    sql = "SELECT sum(fee) + 876 AS total FROM 'sources/fees.csv'"
    provider.next(table(sql, save_as="t.docx"), "It is attached.", stage="execute")
    await purser.start(blueprints=STRICT)
    assert (await quick(purser, ada)).state == "failed"


async def test_research_takes_a_figure_only_from_a_page_that_was_read(purser, provider, ada):
    async with running_site() as site:
        url = site.url("/fees", "127.0.0.1")
        site.serve("/fees", "Skagen charges 4,170 euros.", "text/plain")
        hits = [{"title": "Fees", "url": url, "content": "Skagen charges 4,170 euros."}]
        site.serve("/search", json.dumps({"results": hits}), "application/json")
        said = f"It is 4,170, says {url}"
        provider.next(
            call("web_search", query="fees"), "It is 4,170.", call("web_fetch", url=url), said, stage="execute"
        )
        provider.next(said, stage="compose")
        internet = {"search": "searxng", "search_url": site.url("", "127.0.0.1"), "allow_private": ["127.0.0.1"]}
        await purser.start(internet=internet)
        await ada.command("use research")
        await ada.command("run find the fee")
        await ada.sees("1 of 1 figure traced")
    assert "Fetch the page, and take it from there" in provider.seen(stage="execute")[2].last

    provider.next(said, stage="execute")
    provider.next(said, stage="compose")
    await ada.command("run say that again")
    await purser.settle()
    assert ([run.state for run in await purser.runs()], len(provider.seen(stage="execute"))) == (["succeeded"] * 2, 5)


async def test_a_chat_reply_may_repeat_only_what_a_run_traced(purser, provider, ada):
    provider.next(SUM, "The total is 6,555, or 7,431.", stage="execute")
    provider.next("As I said, 6,555 or 7,431.", stage="chat")
    await purser.start()
    await quick(purser, ada)
    await ada.say("what was it?")
    assert (await ada.sees("As I said")).text.endswith("Not found in the sources: 7,431")


async def test_a_later_question_about_a_file_is_traced(purser, provider, ada):
    provider.next("Got it.", "It is 2,835.", "Fine.", "It is 330 metres.", "4,170 and 2,853.", stage="chat")
    await purser.start()
    await ada.upload("fees.csv", FEES, "keep this")
    for text in ("and the second one?", "ok", "how tall is the tower?", "what do Skagen and Visby charge?"):
        await purser.settle()
        await ada.say(text)
    await purser.settle()
    assert [text.partition("in the sources: ")[2] for text in ada.texts] == ["", "2,835", "", "", "2,853"]


async def test_a_change_of_subject_gets_no_false_alarm(purser, provider, ada):
    talk = {
        "how long do I boil an egg?": "About 7 minutes.",
        "how much would the two harbours come to altogether?": "6,655.",
        "which wine should I bring?": "One for $20.",
    }
    provider.next("Got it.", *talk.values(), stage="chat")
    await purser.start()
    await ada.upload("fees.txt", b"Skagen 4170, Visby 2385, about which we should talk.", "keep this")
    for text in talk:
        await purser.settle()
        await ada.say(text)
    await purser.settle()
    assert [text.partition("in the sources: ")[2] for text in ada.texts] == ["", "", "6,655", ""]


async def test_the_row_count_that_a_worker_was_shown_counts(purser, provider, ada):
    provider.next("It has 1,200 rows.", stage="execute")
    await purser.start(blueprints=STRICT)
    await ada.upload("fees.csv", b"port,fee\n" + b"Skagen,4170\n" * 1200, "/quick how long is it?")
    await ada.press("Sources")
    await ada.sees("1,200: the number of rows in fees.csv")


async def test_what_is_read_from_a_scan_is_left_to_the_reviewer(purser, provider, ada):
    provider.next("The total due is 4,170.", stage="execute")
    await purser.start(blueprints=STRICT, models={"default": {"supports_vision": True}})
    await ada.upload("bill.pdf", scan(), "/quick what is due?")
    await purser.settle()
    assert (await purser.runs())[0].state == "succeeded"
    assert 'plainly follows">\n4,170\n' in provider.seen(stage="verify")[0].last


async def test_a_reply_is_not_searched_for_in_a_scan_or_a_refused_file(purser, provider, ada):
    provider.next("It is 4,170.", "It is 330 metres.", "It is 2,835.", stage="chat")
    await purser.start(models={"default": {"supports_vision": True}})
    for name, content in [("bill.pdf", scan()), ("a.pdf", pdf("x", password="a")), ("fees.csv", FEES)]:
        await ada.upload(name, content, "how much?")
        await purser.settle()
    replies = [message.text for message in ada.showing("It is ") if "password" not in message.text]
    assert [text.partition("in the sources: ")[2] for text in replies] == ["", "", "2,835"]
