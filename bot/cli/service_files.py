"""Files that have systemd or launchd keep Purser running, as the user who installs them."""

import os
import plistlib
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

from engine.values import Refusal

STOP_SECONDS = 30


@dataclass(frozen=True)
class Service:
    path: Path
    text: str
    next_steps: tuple[str, ...]


def for_this_system(command: str, config: Path) -> Service:
    """The service file that suits this operating system. `command` is serve or worker."""
    # The path keeps its symbolic link, because the link is what selects the virtual environment.
    words = [sys.executable, "-P", "-m", "bot", command, "--config", str(config)]
    search_path = os.pathsep.join(part for part in os.get_exec_path() if Path(part).is_absolute())  # for MCP servers
    if not "".join([*words, search_path]).isprintable():
        raise Refusal("A service can't have a control character in its paths.")
    name = "purser" if command == "serve" else f"purser-{command}"
    if (makes := {"linux": systemd, "darwin": launchd}.get(sys.platform)) is None:
        raise Refusal(f"A service needs systemd or launchd. On Windows, have Task Scheduler start: purser {command}")
    return makes(name, words, search_path, config)


def systemd(name: str, words: list[str], search_path: str, config: Path) -> Service:
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "systemd/user"
    program, *arguments = words
    text = f"""\
[Unit]
Description=Purser
StartLimitIntervalSec=0

[Service]
ExecStart={" ".join([_quoted(program), *(_quoted(word.replace("$", "$$")) for word in arguments)])}
ExecReload=kill -HUP $MAINPID
Environment={_quoted(f"PATH={search_path}")}
EnvironmentFile=-{str(config.with_name("purser.env")).replace("%", "%%")}
Restart=always
RestartSec=5
# Purser ends its own child processes once their work is recorded.
KillMode=mixed
TimeoutStopSec={STOP_SECONDS}
UMask=0077

[Install]
WantedBy=default.target
"""
    steps = (
        "systemctl --user daemon-reload",
        f"systemctl --user enable --now {name}",
        "loginctl enable-linger  # keeps it running while you are logged out",
        f"journalctl --user -u {name} -f  # its log",
    )
    return Service(folder / f"{name}.service", text, steps)


def launchd(name: str, words: list[str], search_path: str, config: Path) -> Service:
    label, library = f"local.{name}", Path.home() / "Library"
    path, log = library / f"LaunchAgents/{label}.plist", library / f"Logs/{name}.log"
    # launchd reads no file of variables, so a shell does.
    with_variables = 'set -a; [ ! -f "$0" ] || . "$0"; exec "$@"'
    job = {
        "Label": label,
        "ProgramArguments": ["/bin/sh", "-c", with_variables, str(config.with_name("purser.env")), *words],
        "EnvironmentVariables": {"PATH": search_path},
        "RunAtLoad": True,
        "KeepAlive": True,
        "ExitTimeOut": STOP_SECONDS,
        "Umask": 0o077,
        "StandardOutPath": str(log),
        "StandardErrorPath": str(log),
    }
    steps = (f"launchctl bootstrap gui/$(id -u) {shlex.quote(str(path))}", f"tail -f {shlex.quote(str(log))}")
    return Service(path, plistlib.dumps(job).decode(), steps)


def install(service: Service, *, replace: bool) -> None:
    try:
        if service.path.exists() and not replace and service.path.read_bytes() != service.text.encode():
            raise Refusal(f"{service.path} exists, and differs. --force replaces it.")
        service.path.parent.mkdir(parents=True, exist_ok=True)
        service.path.write_text(service.text, encoding="utf-8")
    except OSError as error:
        raise Refusal(f"Can't write {service.path}: {error.strerror}.") from None


def _quoted(word: str) -> str:
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'
