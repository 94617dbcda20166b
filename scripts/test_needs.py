"""Installs the programs that the tests drive, where it can. It needs only the standard library.

What it can't install is only reported: those tests then skip, or fail when `CI` is set.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from environment import ROOT, VENV

DEBIAN_PACKAGES = {"bwrap": "bubblewrap", "chromium": "chromium"}  # by program
DEBIAN_FILES = {  # by file
    "/usr/lib/dovecot/imap": "dovecot-imapd",
    "/usr/share/fonts/opentype/noto/NotoSansCJK-Regular.ttc": "fonts-noto-cjk",
}
NPM_PACKAGES = {
    "@modelcontextprotocol/server-everything": "2026.8.31",
    "@modelcontextprotocol/server-filesystem": "2026.8.31",
    "axe-core": "4.14.1",
}
NPM_CACHE = VENV / "npm"


def install() -> None:
    if sys.platform == "linux":
        _install_debian_packages()
    _install_npm_packages()
    if os.name == "posix":
        _install_servers()
        if not _succeeds(sys.executable, str(ROOT / "tests/channels/matrix/synapse.py")):
            _say("Some tests need Synapse, which could not be installed.")


def _install_servers() -> None:
    import servers

    try:
        servers.install()
    except (servers.Failure, OSError) as failure:
        _say(f"Some tests need Postgres and Temporal. {failure}")


def _install_debian_packages() -> None:
    missing = [package for program, package in DEBIAN_PACKAGES.items() if not shutil.which(program)]
    missing += [package for file, package in DEBIAN_FILES.items() if not Path(file).exists()]
    if not missing:
        return
    sudo = [] if os.geteuid() == 0 else ["sudo", "--non-interactive"]
    apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq", "-o", "DPkg::Lock::Timeout=120"]
    if shutil.which("apt-get") and _succeeds(*sudo, "true"):
        _say(f"Installing {', '.join(missing)} for the tests.")
        _succeeds(*apt, "update")
        if "dovecot-imapd" in missing and not Path("/usr/sbin/dovecot").exists():
            # The tests run a Dovecot of their own. Masked, the package's service never listens on this machine.
            _succeeds(*sudo, "systemctl", "mask", "dovecot.service", "dovecot.socket")
        # One at a time, so that a name that this distribution lacks doesn't hold back the others.
        missing = [name for name in missing if not _succeeds(*apt, "install", "-y", "--no-install-recommends", name)]
    if missing:
        _say(f"Some tests need packages that could not be installed: {', '.join(missing)}.")


def _install_npm_packages() -> None:
    if all(_installed_version(name) == version for name, version in NPM_PACKAGES.items()):
        return
    npm = shutil.which("npm")
    wanted = [f"{name}@{version}" for name, version in NPM_PACKAGES.items()]
    options = ["--prefix", str(NPM_CACHE), "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"]
    if not (npm and _succeeds(npm, "install", *options, *wanted)):
        _say("Some tests need the reference MCP servers and axe-core, which could not be installed with npm.")


def _installed_version(package: str) -> str | None:
    manifest = NPM_CACHE / "node_modules" / package / "package.json"
    return str(json.loads(manifest.read_bytes())["version"]) if manifest.exists() else None


def _succeeds(*command: str) -> bool:
    return bool(shutil.which(command[0])) and subprocess.call(command, stdout=subprocess.DEVNULL) == 0


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
