"""The console in a real browser."""

import shutil
import sys
from pathlib import Path

import pytest
from playwright.async_api import async_playwright, expect

from bot.cli import demo_console
from engine.blueprints import library
from tests.bot.web.console.support import (
    ADA,
    OLGA,
    furnish,
    link_for,
    lose_calls,
    pages,
    reaches,
    services_to_sign_in_to,
    start_run,
)
from tests.fakes.provider import Answer, verdict
from tests.fakes.tool_calls import lacking

AXE = Path(sys.prefix, "npm", "node_modules", "axe-core", "axe.min.js")
PATIENCE = 60_000


@pytest.fixture
async def page(telegram):
    """Fails the test on any script error, or anything that the content security policy had to block."""
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        lacking("These tests need Chromium.")
    expect.set_options(timeout=PATIENCE)
    async with async_playwright() as playwright, await playwright.chromium.launch(executable_path=program) as browser:
        page, faults = await browser.new_page(reduced_motion="reduce"), []
        page.set_default_timeout(PATIENCE)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Security Policy" in message.text and faults.append(message.text))
        yield page
    assert not faults


async def sign_in(purser, page):
    await page.goto(await link_for(purser, OLGA))
    await press(page, "Sign in")
    await page.wait_for_url("**/runs")


async def press(page, name):
    """By keyboard, as everything here is done."""
    shown = page.locator("dialog[open]") if await page.locator("dialog[open]").count() else page
    await shown.get_by_role("button", name=name).or_(shown.get_by_role("link", name=name)).first.press("Enter")


async def sees(page, words):
    await expect(page.get_by_text(words).filter(visible=True).first).to_be_visible()


async def test_from_a_new_blueprint_to_an_approved_run_and_a_published_skill(purser, provider, page):
    await purser.start(models={"claude": provider.settings("anthropic/claude-fake")})
    await sign_in(purser, page)

    await press(page, "Blueprints")
    await press(page, "New blueprint")
    await page.keyboard.type("brief\n")
    await sees(page, "Created brief.")
    await press(page, "verify")
    await page.get_by_label("Token limit").fill("900")
    await page.get_by_label("Model").select_option("claude")
    await expect(page.get_by_label("Most tool calls")).to_have_count(0)
    await press(page, "Add tool")
    await press(page, "grep")
    await expect(page.get_by_role("button", name="Remove grep")).to_be_visible()
    await expect(page.get_by_role("button", name="Add tool")).to_be_focused()
    await page.locator("#tool-grep summary").press("Enter")
    await page.get_by_label("Max results").fill("many")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("alert")).to_contain_text("should be a whole number")
    await page.get_by_label("Max results").fill("5")
    await press(page, "Save")
    await sees(page, "Saved as revision 2.")
    await press(page, "Budget:")
    await page.get_by_label("Cap ($)").fill("0.001")
    await press(page, "Save")
    await sees(page, "Saved as revision 3.")
    assert (await purser.read(lambda connection: library.named(connection, "brief"))).data == {
        "budget": {"cap_usd": 0.001},
        "verify": {
            "model": "claude",
            "max_tokens": 900,
            "tools": ["grep"],
            "tool_options": {"grep": {"max_results": 5}},
        },
    }

    provider.nodes = 1
    provider.next(Answer("A first draft"), stage="execute")
    gate = provider.hold(stage="verify")
    await press(page, "Start run")
    await page.get_by_label("Objective").fill("Compare two offers")
    await press(page, "Start run")
    await sees(page, "could pass the cap")
    approve = page.get_by_role("button", name="Approve +$")
    await page.get_by_label("Steer the run").fill("half a thought")

    async def approve_until(shown):
        while True:
            await expect(approve.or_(shown)).to_be_visible()
            if await shown.is_visible():
                return
            pressed = await approve.element_handle()
            await pressed.press("Enter")
            await pressed.wait_for_element_state("hidden")

    await approve_until(page.locator(".node", has_text="Verifying"))
    await expect(page.get_by_label("Steer the run")).to_have_value("half a thought")
    await page.locator(".node").press("Enter")
    await sees(page, "A first draft")
    gate.open()
    await approve_until(page.get_by_text("Succeeded"))
    await sees(page, "The composed answer")
    await sees(page, "A first draft")  # what was opened stays open

    await press(page, "Runs")
    await page.get_by_label("Search").fill("offers")
    await page.keyboard.press("Enter")
    await page.wait_for_url("**/runs?q=offers*")
    await press(page, "Compare two offers")
    await sees(page, "approved +$")

    provider.script = lambda seen: verdict() if "submit_verdict" in seen.tools else None
    await press(page, "Skills")
    await press(page, "Import a skill")
    await page.get_by_label("A SKILL.md or a zip").set_input_files(
        {"name": "SKILL.md", "mimeType": "text/markdown", "buffer": demo_console.SKILL.encode()}
    )
    await press(page, "Import")
    await sees(page, "is a draft")
    await press(page, "Make the reports")
    await press(page, "Approve and publish")
    await sees(page, "compare-costs v1 is published.")


async def test_from_a_run_at_a_limit_to_a_write_off(purser, page):
    await purser.start(limits={"total_monthly_usd": 10})
    await lose_calls(purser, 9, billed=1)
    run = await start_run(purser, ADA, "Compare two offers", "waiting")
    await sign_in(purser, page)
    await press(page, "Compare two offers")
    await sees(page, "($1.00 billed, $9.00 assumed)")

    await press(page, "write it off")
    await page.get_by_label("Model").select_option("openai/fake")
    await press(page, "Show")
    await page.wait_for_url("**/write-off?*model=openai*")
    page.on("dialog", lambda dialog: dialog.accept())
    await page.get_by_label("The provider's bill").fill("a little")
    await press(page, "Write off")
    await expect(page.get_by_role("alert")).to_contain_text("The bill is an amount in dollars")
    await page.get_by_label("The provider's bill").fill("1.50")
    await press(page, "Write off")
    await sees(page, "Wrote off $8.50 of the $9.00 assumed")

    await page.goto(f"{purser.url}/console/runs/{run}")
    await sees(page, "The composed answer")
    await sees(page, "wrote off assumed costs")


async def test_from_a_new_budget_to_a_raise_that_frees_a_run(purser, page):
    await purser.start()
    await sign_in(purser, page)
    await press(page, "Budgets")
    await press(page, "Add a budget")
    await page.get_by_label("Name").fill("harbour")
    await page.get_by_label("Dollars a month").fill("0")
    await press(page, "Add budget")
    await expect(page.get_by_role("alert")).to_contain_text("covers nothing")
    await page.get_by_role("group", name="People").get_by_label(ADA).press("Space")
    await page.get_by_label("Other people, by id").fill("telegram:777")
    await press(page, "Add budget")
    await sees(page, f"{ADA}, telegram:777")

    run = await start_run(purser, ADA, "Compare two offers", "waiting")
    await page.reload()
    await sees(page, "Holds up 1 run")
    await press(page, "Raise harbour for this month")
    await page.keyboard.type("5\n")
    await sees(page, "Raised from $0.00")
    await reaches(purser, run, "succeeded")


async def test_every_page_passes_axe_and_fits_a_phone(purser, ada, page):
    if not AXE.exists():
        lacking("This test needs axe-core, which scripts/test installs.")
    await purser.start(mcp=services_to_sign_in_to(purser))
    made, problems = await furnish(purser, ada), []
    await page.add_init_script(path=AXE)

    async def examine(path):
        await page.goto(f"{purser.url}/console{path}")
        await page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
        for scheme, width in (("light", 1280), ("dark", 375)):
            await page.emulate_media(color_scheme=scheme)
            await page.set_viewport_size({"width": width, "height": 800})
            found = await page.evaluate(
                "axe.run({preload: false, resultTypes: ['violations']}).then(r => r.violations)"
            )
            problems.extend((path, scheme, rule["id"], rule["nodes"][0]["html"]) for rule in found)
            if await page.evaluate("document.documentElement.scrollWidth > innerWidth"):
                problems.append((path, width, "scrolls sideways"))

    await examine("/runs")
    await sign_in(purser, page)
    for path in pages(made):
        await examine(path)

    assert problems == []
