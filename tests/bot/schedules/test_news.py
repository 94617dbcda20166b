"""Schedules that remember their last runs, keep quiet without news, and watch pages."""

import asyncio

import pytest
from aiohttp import web
from sqlalchemy import update

from bot.actions.privacy import retention
from bot.config.operations import RetentionSettings
from bot.gateway.scheduler import Scheduler
from bot.records import schedules
from engine.files.sources.pages import page_lines
from engine.store import tables
from tests.fakes.provider import Failure, call, verdict
from tests.fakes.slack import until


async def test_a_digest_sees_its_last_answers_notes_and_files(purser, provider, calendar, ada):
    await purser.start()
    await calendar.save(ada)
    note = call("keep_note", name="seen", text="Told them of the strike")
    provider.next(note, call("edit_file", action="create", path="data/seen.csv", text="strike"), stage="execute")
    for answer in ("Strike", call("stay_silent"), "Storm", "Regatta", "Dredging"):
        provider.next(answer, stage="compose")
        await calendar.next_slot()
        await ada.command("new")
        await purser.settle()
    await retention.sweep(purser.engine.store, purser.config.data_dir, RetentionSettings(journal_days=1), 1e10)

    provider.next(call("read_file", path="data/seen.csv"), stage="execute")
    await calendar.next_slot()
    brief, after_reading = provider.seen(stage="execute")[-2:]
    assert [word in brief.text for word in ("Strike", "Storm", "Regatta", "Dredging")] == [False, True, True, True]
    assert "Told them of the strike" in brief.text
    assert "strike" in after_reading.last
    assert "Dredging" in provider.seen(stage="compose")[-1].text


async def test_a_failed_runs_notes_are_not_passed_on(purser, provider, calendar, ada):
    await purser.start()
    await calendar.save(ada)
    provider.next(call("keep_note", name="seen", text="Told them of the strike"), Failure(401), stage="execute")
    await calendar.next_slot()
    await ada.sees("Failed")
    assert ada.showing("sum up the news")[-1].text.startswith("❌")
    await calendar.next_slot()
    assert "the strike" not in provider.seen(stage="execute")[-1].text


@pytest.mark.parametrize("stage", ["execute", "compose"])
async def test_a_run_with_nothing_to_say_posts_nothing_and_shows_in_the_log(purser, provider, calendar, anyone, stage):
    provider.script = lambda seen: call("stay_silent") if seen.stage == stage else None
    await purser.start(
        blueprints={"default": {"notify": {"via": anyone.person.partition(":")[0], "to": anyone.other("Ben").id}}}
    )
    await calendar.save(anyone)
    before = anyone.texts
    await calendar.next_slot()
    assert (anyone.texts, anyone.other("Ben").texts) == (before, [])
    assert provider.requests[-1].stage == {"execute": "verify", "compose": "check"}[stage]
    await anyone.command("runs")
    await anyone.sees("nothing to say")


async def test_silence_is_checked_like_any_answer(purser, provider, calendar, ada):
    provider.next(call("stay_silent"), "There is a strike.", stage="compose")
    provider.next(verdict(False, "The strike is news"), stage="check")
    await purser.start()
    await calendar.save(ada)
    await calendar.next_slot()
    [_, message] = ada.messages
    assert " ".join(message.text.split()).startswith("🗓 sum up the news There is a strike. ✅ Finished")


async def test_an_unscheduled_run_cannot_stay_silent(purser, provider, ada):
    await purser.start()
    await ada.command("run sum up the news")
    await purser.settle()
    assert not {"stay_silent", "keep_note"} & {tool for seen in provider.requests for tool in seen.tools}


def offer(price, visit=0, filler=1):
    """Its script, its menu and its footer differ at each visit."""
    goods = "".join(f"<div>Rope {number}<div>{number} €</div></div>" for number in range(filler))
    return (
        f"<html><head><script>var nonce = {visit}</script></head><body><nav>Basket {visit}</nav><!-- {visit} -->"
        f"{goods}<h1>Dinghy</h1><span class=price><b>{price}</b> €</span><footer>Made at {visit}</footer></body></html>"
    )


@pytest.fixture
def watch(purser, site, calendar, ada):
    async def save(**page):
        site.serve("/dinghy", offer(549, **page))
        await purser.start()
        await ada.command(f"watch every day at 9: {site.link('/dinghy')} tell me when it is under 500")
        await ada.press("Save")
        await ada.sees("Scheduled:")
        return await calendar.schedule()

    return save


async def test_a_watch_is_free_until_the_page_changes_and_quiet_until_it_matters(provider, site, calendar, ada, watch):
    await watch()
    site.serve("/dinghy", offer(549, visit=1))
    await calendar.next_slot()
    assert (await calendar.schedule()).fired_at
    assert (len(site.requests) > 1, provider.requests, len(ada.messages)) == (True, [], 1)

    provider.next(call("stay_silent"), "It now costs 449 €.", stage="execute")
    for price, calls, messages in ((529, 2, 1), (529, 2, 1), (449, 4, 2), (449, 4, 2)):
        site.serve("/dinghy", offer(price))
        await calendar.next_slot()
        assert (len(provider.requests), len(ada.messages)) == (calls, messages)
    assert all(words in provider.requests[2].text for words in ("- 529 €", "+ 449 €", "under 500"))
    assert "It now costs 449 €." in ada.texts[-1]
    assert provider.requests[2].last.count(f"source {site.link('/dinghy')}") == 1


async def test_a_watch_that_changes_as_it_falls_due_still_looks(purser, site, calendar, watch, monkeypatch):
    saved, store = await watch(), purser.gateway.context.services.store
    scheduler = Scheduler(purser.gateway.context)
    fire = scheduler._fire

    async def after_a_change(schedule, now):
        await store.write(lambda db: db.execute(update(tables.schedules).values(failures=1)))
        await fire(schedule, now)

    monkeypatch.setattr(scheduler, "_fire", after_a_change)
    calendar.set(saved.next_at + 1)
    await scheduler.catch_up()
    assert (await calendar.schedule()).next_at > saved.next_at


async def test_a_change_deep_in_a_long_page_reaches_the_run(provider, site, calendar, watch):
    await watch(filler=5000)
    site.serve("/dinghy", offer(449, filler=5000))
    await calendar.next_slot()
    brief = provider.requests[0].last
    assert "  Dinghy\n- 549 €" in brief
    assert "  Dinghy\n+ 449 €" in brief
    assert len(brief) < 3000


async def test_a_change_is_not_lost_when_its_run_fails(provider, site, calendar, ada, watch):
    await watch()
    site.serve("/dinghy", offer(449))
    provider.next(Failure(401), "It now costs 449 €.", stage="execute")
    await calendar.next_slot()
    await ada.sees("Failed")
    await calendar.next_slot()
    assert "- 549 €" in provider.seen(stage="execute")[-1].text
    await ada.sees("It now costs 449 €.")


async def test_a_page_that_cannot_be_read_is_reported_once(provider, site, calendar, ada, watch):
    await watch()
    for status, reports in ((503, 1), (503, 1), (200, 1), (404, 2)):
        site.serve("/dinghy", offer(549), status=status)
        await calendar.next_slot()
        assert len(ada.showing("can't read its page")) == reports
    assert not provider.requests


async def test_a_slow_page_holds_up_no_reminder(purser, site, calendar, ada, watch):
    saved = await watch()
    over = asyncio.Event()

    async def slow(request):
        await over.wait()
        return web.Response(status=503)

    site.handlers["/dinghy"] = slow
    await ada.command(f"schedule run {saved.id}")
    await until(lambda: len(site.requests) == 2, "the look")
    await ada.command("remind in 1 minute water the ferns")
    await ada.sees("I'll remind you")
    await ada.command(f"schedule run {(await purser.read(schedules.search))[-1].id}")
    await ada.sees("Reminder: water the ferns")
    over.set()  # or the site would wait a minute for this request before it closed


async def test_a_removed_persons_page_is_not_fetched(purser, site, calendar, ada, watch):
    saved = await watch()
    await ada.other("Olga").command("users remove 101")
    await purser.settle()
    calendar.set(saved.next_at + 1)
    await Scheduler(purser.gateway.context).catch_up()
    assert len(site.requests) == 1


@pytest.mark.parametrize(
    ("text", "why"), [("every day at 9: the shop", "which page"), ("every day at 9: {}/gone", "HTTP status 404")]
)
async def test_a_watch_needs_a_page_that_can_be_read(purser, site, ada, text, why):
    await purser.start()
    await ada.command(f"watch {text.format(site.link(''))}")
    assert not (await ada.sees(why)).buttons


async def test_the_agent_watches_only_a_page_that_it_was_given(purser, provider, site, ada):
    site.serve("/dinghy", offer(549))
    proposals = [
        call("propose_schedule", when="daily at 9", objective="Say when it drops", watch=site.link(path))
        for path in ("/dinghy?quince", "/dinghy")
    ]
    provider.next(*proposals)
    await purser.start()
    await ada.say(f"keep an eye on {site.link('/dinghy')}")
    await ada.sees("Save this watch?")
    assert not any(request.query for request in site.requests)


@pytest.mark.parametrize(
    "page",
    [
        "<main>Dinghy</main><div>{} €</div>",
        "<div><header>Dinghy {} €</header></div>",
        "<p>Dinghy</p><aside>${}</aside>",
    ],
)
def test_a_price_counts_wherever_it_stands(page):
    assert "449" in page_lines(f"<html><body>{page.format(449)}</body></html>".encode(), None)
