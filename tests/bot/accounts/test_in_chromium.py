"""The round trip through the service's site, in a browser that applies the console's cookie and content rules."""

import pytest

from tests.bot.accounts.support import CONNECT, WHOAMI, configure, link_after
from tests.bot.web.console.test_in_chromium import page, press, sees  # noqa: F401
from tests.fakes.oauth_server import running_tracker


@pytest.mark.parametrize("scripts", [True, False], ids=["with scripts", "without"])
async def test_from_the_chat_through_another_site_and_back(purser, provider, ada, page, scripts):  # noqa: F811
    if not scripts:
        await page.route("**/console.js*", lambda route: route.abort())
    provider.next(CONNECT, WHOAMI, stage="execute")
    async with running_tracker(host="localhost") as tracker:
        configure(purser, tracker)
        await purser.start()
        await ada.command("quick who am I?")
        await page.goto(await link_after(ada, ada.press("Sign in")))
        await press(page, "Sign in")
        await sees(page, "Only the requests of Ada")
        await press(page, "Continue to tracker")
        await page.wait_for_url(f"{tracker.origin}/login*")
        await page.get_by_label("User").fill("ada")
        await press(page, "Approve")
        await sees(page, "Connected to tracker")
        await ada.sees("Finished")
        assert tracker.calls == [("ada", "whoami")]

        await press(page, "See connected accounts")
        page.once("dialog", lambda dialog: dialog.accept())
        await press(page, "Disconnect tracker")
        await sees(page, "its tokens are revoked")
        await purser.stop()
