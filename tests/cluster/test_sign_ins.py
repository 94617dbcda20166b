"""A sign-in at the gateway's console wakes a run on a worker."""

from tests.bot.accounts.support import CONNECT, WHOAMI, configure, link_after, open_link
from tests.fakes.oauth_server import running_tracker


async def test_a_worker_goes_on_after_a_sign_in_and_masks_the_token(cluster, provider, ada):
    purser = cluster.purser
    provider.next(CONNECT, WHOAMI, stage="execute")
    async with running_tracker() as tracker:
        configure(purser, tracker)
        await purser.start()
        await cluster.worker_in_this_process()
        await ada.command("quick who am I?")
        await open_link(purser, await link_after(ada, ada.press("Sign in")), "ada")
        await ada.sees("Finished")
    assert "You are ada, with the token [secret]" in provider.seen(stage="execute")[-1].text
