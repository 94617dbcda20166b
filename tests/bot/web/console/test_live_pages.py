"""Pages that change under a person's eyes and pointer, in a real browser."""

import pytest
from playwright.async_api import expect

from bot.records import credentials
from engine import questions
from tests.bot.web.console.support import ADA, OLGA, TOO_LITTLE, start_run
from tests.bot.web.console.test_in_chromium import page, press, sees, sign_in  # noqa: F401
from tests.fakes.provider import call, verdict

pytestmark = pytest.mark.on_both_databases

# Clicks at a spot once that many questions are left, before any timer of the page can fire.
CLICK_ON_ARRIVAL = """([x, y, count]) => new Promise((resolve) => {
  new MutationObserver((_, observer) => {
    if (document.querySelectorAll("form.question").length !== count) return;
    observer.disconnect();
    const target = document.elementFromPoint(x, y);
    target.dispatchEvent(new MouseEvent("click", { bubbles: true, cancelable: true, detail: 1 }));
    resolve([target.textContent, Boolean(target.form.ariaBusy)]);
  }).observe(document.body, { childList: true, subtree: true });
})"""


@pytest.fixture(autouse=True)
def _database(purser, telegram, database_url):
    purser.write_config(database_url=database_url)


async def middle(locator):
    await expect(locator).to_be_enabled()
    box = await locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


async def test_a_question_that_slides_under_the_pointer_is_not_answered(purser, provider, page):  # noqa: F811
    await purser.start(blueprints={"default": {"confirm": "always"}})
    provider.nodes = 3
    provider.next(*[call("glob", pattern="*")] * 3, stage="execute")
    run_id = await start_run(purser, ADA, "Look around", "waiting")
    await sign_in(purser, page)
    await page.goto(f"{purser.url}/console/runs/{run_id}")
    allow = page.get_by_role("button", name="Allow", exact=True)
    await expect(allow).to_have_count(3)
    sent = []
    page.on("request", lambda request: request.method == "POST" and sent.append(request.url))

    # The second half of a double-click, however late it comes.
    spot = await middle(allow.first)
    await page.mouse.click(*spot)
    await expect(allow).to_have_count(2)
    assert await middle(allow.first) == spot
    await page.mouse.down(click_count=2)
    await page.mouse.up(click_count=2)

    # A separate click, just as the next question arrives there.
    arrival = await page.evaluate_handle(f"(args) => ({{ result: ({CLICK_ON_ARRIVAL})(args) }})", [*spot, 1])
    await page.mouse.click(*spot)
    assert await arrival.evaluate("(arrival) => arrival.result") == ["Allow", False]
    assert len(sent) == 2
    assert len(await purser.read(lambda connection: questions.open_in(connection, run_id))) == 1

    await allow.click()
    await sees(page, "The composed answer")


async def test_a_double_click_does_not_reach_the_next_row_of_a_page_that_loads_again(purser, page):  # noqa: F811
    await purser.start()
    for label in ("one", "two"):
        await purser.write(lambda connection, label=label: credentials.new_token(connection, OLGA, label, 1.0))
    await sign_in(purser, page)
    await page.set_viewport_size({"width": 1280, "height": 1400})
    await page.goto(f"{purser.url}/console/account")
    page.on("dialog", lambda dialog: dialog.accept())
    revoke = page.get_by_role("button", name="Revoke")
    await page.clock.install()
    await page.clock.pause_at(await page.evaluate("Date.now() / 1000 + 60"))

    spot = await middle(revoke.first)
    await page.mouse.click(*spot)
    await expect(revoke).to_have_count(1)
    await expect(revoke).to_be_disabled()
    await page.mouse.click(*spot)
    await page.clock.resume()
    await middle(revoke)

    assert len(await purser.read(lambda connection: credentials.tokens(connection, OLGA))) == 1


async def test_a_live_page_says_when_it_is_out_of_date(purser, page):  # noqa: F811
    await purser.start()
    run_id = await start_run(purser, ADA, "Compare two offers", "waiting", cap_usd=TOO_LITTLE)
    await sign_in(purser, page)
    await page.clock.install()
    async with page.expect_response("**/live"):
        await page.goto(f"{purser.url}/console/runs/{run_id}")
    notice = page.get_by_role("alert")
    await expect(notice).to_be_hidden()

    await purser.stop()
    await expect(notice).to_contain_text("can't be reached")
    await page.route("**/live", lambda route: route.fulfill(status=502), times=1)
    async with page.expect_response("**/live"):  # as a proxy answers while Purser is down
        await page.clock.fast_forward(3000)
    await purser.start()
    await expect(notice).to_be_hidden()

    await page.route("**/live", lambda route: None)  # a server that takes the request and says nothing
    await page.clock.fast_forward(60_000)
    await expect(notice).to_contain_text("can't be reached")

    await page.unroute("**/live")
    await page.context.clear_cookies()
    await page.clock.fast_forward(60_000)
    await expect(notice).to_contain_text("Load it again")


async def test_revise_pressed_again_after_a_lost_reply_starts_one_run(purser, page):  # noqa: F811
    await purser.start()
    original = await start_run(purser, ADA, "Write it up", "succeeded")
    await sign_in(purser, page)
    await page.goto(f"{purser.url}/console/runs/{original}")

    async def lose_the_reply(route):
        await route.fetch()
        await route.abort()

    await page.route("**/feedback", lose_the_reply, times=1)
    await press(page, "Revise")
    await page.get_by_label("What should change?").first.fill("Shorter.")
    await press(page, "Start run")
    await sees(page, "can't be reached")
    [revision] = {run.id for run in await purser.runs()} - {original}

    await press(page, "Start run")
    await page.wait_for_url(f"**/runs/{revision}")
    assert len(await purser.runs()) == 2


async def test_a_redraw_keeps_the_focus_on_a_link(purser, provider, page):  # noqa: F811
    await purser.start()
    first = await start_run(purser, ADA, "Write it up", "succeeded")
    await sign_in(purser, page)
    await page.goto(f"{purser.url}/console/runs/{first}")
    await press(page, "Revise")
    await page.get_by_label("What should change?").first.fill("Shorter.")
    gate = provider.hold()
    await press(page, "Start run")
    await page.get_by_role("link", name="an earlier run").evaluate("link => (window.focused = link).focus()")
    gate.open()
    await page.wait_for_function("() => !window.focused.isConnected")
    await expect(page.get_by_role("link", name="an earlier run")).to_be_focused()


async def test_on_a_phone_feedback_keeps_its_lines_and_a_long_file_name_fits(purser, provider, page):  # noqa: F811
    await purser.start()
    name = "quarterly_" * 9 + "report.txt"
    provider.next(call("edit_file", action="create", path=name, text="x"), call("send_file", path=name), node="n1")
    provider.next(verdict(False, "Two faults:\nthe sum\nthe date"), stage="verify")
    run_id = await start_run(purser, ADA, "Write it up", "succeeded")
    await sign_in(purser, page)
    await page.set_viewport_size({"width": 375, "height": 800})
    await page.goto(f"{purser.url}/console/runs/{run_id}")
    await page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")

    await expect(page.get_by_role("link", name=name)).to_be_visible()
    assert await page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert "Two faults:\nthe sum\nthe date" in await page.locator("#node-n1").inner_text()

    await press(page, "Revise")
    await page.get_by_label("What should change?").first.fill("Shorter.\nAnd in euros.")
    await press(page, "Start run")
    await sees(page, "an earlier run")
    assert "Shorter.\nAnd in euros." in await page.locator("#run-head").inner_text()
    await press(page, "an earlier run")
    await sees(page, "a later run")
    assert "Shorter.\nAnd in euros." in await page.locator("#run-head").inner_text()
