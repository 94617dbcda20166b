"""Finds and starts Chromium, behind the guarding proxy."""

import importlib.util
import os
import shutil
import sys
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from engine.tools.web.guard import Guard, system_resolver
from engine.tools.web.proxy import Proxy
from engine.tools.web.settings import WebSettings
from engine.values import Refusal
from purser_common.extras import install_command, this_python

if TYPE_CHECKING:
    from playwright.async_api import Browser

_PROGRAMS = (
    *("chromium", "chromium-browser", "google-chrome", "microsoft-edge"),
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    r"C:\Program Files\Google\Chrome\Application\chrome.exe",
    r"C:\Program Files (x86)\Microsoft\Edge\Application\msedge.exe",
)
_INHERITED = ("PATH", "HOME", "TMPDIR", "LANG", "SYSTEMROOT", "USERPROFILE", "LOCALAPPDATA", "TEMP", "TMP")
# These close the ways round a proxy: UDP, and name look-ups of the browser's own.
_FLAGS = (
    "--disable-quic",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",  # the headless shell's name for it
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--js-flags=--max-old-space-size=512",
)


def problem(settings: WebSettings) -> str | None:
    if importlib.util.find_spec("playwright") is None:
        return f"The browser needs Playwright. Run: {install_command('playwright')}"
    if settings.browser_path and not _program(settings):
        return "browser_path under [internet] names no program."
    if not _program(settings) and not _playwright_has_chromium():
        command = f"{this_python()} -m playwright install chromium"
        return f"The browser needs Chromium. Install it from your system's packages, or run: {command}"
    if settings.browser_sandbox and sys.platform == "linux" and os.geteuid() == 0:
        return "Chromium has no sandbox as root. Run as another user, or set browser_sandbox = false under [internet]."
    return None


def _program(settings: WebSettings) -> str | None:
    return next(filter(None, map(shutil.which, [settings.browser_path] if settings.browser_path else _PROGRAMS)), None)


def _playwright_has_chromium() -> bool:
    caches = {"darwin": "~/Library/Caches", "win32": "~/AppData/Local"}
    cache = Path(caches.get(sys.platform) or os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
    return any(Path(os.environ.get("PLAYWRIGHT_BROWSERS_PATH") or cache / "ms-playwright").glob("chromium*"))


async def launch(settings: WebSettings, proxy: Proxy, stack: AsyncExitStack) -> "Browser":
    """Starts Chromium and its proxy. Closing `stack` ends both."""
    from playwright.async_api import async_playwright

    server = await stack.enter_async_context(proxy)
    playwright = await stack.enter_async_context(async_playwright())
    browser = await playwright.chromium.launch(
        executable_path=_program(settings),
        chromium_sandbox=settings.browser_sandbox,
        proxy={"server": server, "bypass": "<-loopback>"},  # by default, loopback and link-local skip a proxy
        args=_FLAGS,
        env={name: os.environ[name] for name in _INHERITED if name in os.environ},
        timeout=45_000,
    )
    stack.push_async_callback(browser.close)
    return browser


async def version(settings: WebSettings) -> str:
    """Starts Chromium once, to see that it can start. Raises Refusal if it can't."""
    from playwright.async_api import Error

    try:
        async with AsyncExitStack() as stack:
            return (await launch(settings, Proxy(Guard((), (), system_resolver)), stack)).version
    except Error as error:
        advice = "Check browser_path and browser_sandbox under [internet]."
        raise Refusal(f"Chromium doesn't start ({error.message.splitlines()[0]}). {advice}") from None
