"""Real Postgres and Temporal on loopback, for trials and tests. It needs only the standard library.

Each `Servers` lives in a folder of its own, on ports of its own, so any number can run at once.
"""

import contextlib
import fcntl
import json
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

PACKAGES = ("postgresql>=14", "temporalio-cli")
PATIENCE_SECONDS = 120


class Failure(Exception):
    pass


def install() -> Path:
    """The folder that holds the programs."""
    # Postgres won't run as root, and whoever runs it instead may not enter root's home.
    cache = (
        Path("/var/cache") if os.geteuid() == 0 else Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    )
    prefix = cache / "purser-cluster"
    stamp = prefix / "purser-installed"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "purser-cluster.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists():
            if not (installer := next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)):
                raise Failure("Postgres and Temporal are installed with micromamba, mamba or conda. Install one first.")
            print("Installing Postgres and Temporal from conda-forge.", file=sys.stderr, flush=True)
            shutil.rmtree(prefix, ignore_errors=True)
            options = ["--yes", "--quiet", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"]
            _run(installer, "create", *options, *PACKAGES, umask=0o022)
            stamp.touch()
    return prefix / "bin"


class Servers:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.about: dict[str, Any] = json.loads((folder / "about.json").read_text())
        self._programs = Path(self.about["programs"])
        self._children: dict[str, subprocess.Popen[bytes]] = {}

    @classmethod
    def create(cls, *, durable: bool = True) -> "Servers":
        """Starts nothing yet. Without `durable`, Postgres survives its own crash but not the machine's."""
        about = {"programs": str(install()), "password": secrets.token_hex(12), "durable": durable}
        about |= {"postgres": _free_port(), "temporal": _free_port()}
        # Root's own temporary folder may be closed to the user who runs Postgres.
        folder = Path(tempfile.mkdtemp(prefix="purser-cluster-", dir="/tmp" if os.geteuid() == 0 else None))
        folder.chmod(0o711)
        (folder / "about.json").touch(0o600)
        (folder / "about.json").write_text(json.dumps(about))
        return cls(folder)

    def remove_when_this_process_ends(self) -> "subprocess.Popen[bytes]":
        """Even if it is killed. Returns the watcher, which also acts once its input is closed."""
        return subprocess.Popen([sys.executable, __file__, self.folder], stdin=subprocess.PIPE, start_new_session=True)

    @property
    def temporal(self) -> str:
        return f"127.0.0.1:{self.about['temporal']}"

    def database_url(self, name: str = "purser") -> str:
        return f"postgresql://purser:{self.about['password']}@127.0.0.1:{self.about['postgres']}/{name}"

    def sql(self, statement: str) -> None:
        self._client("psql", "--no-psqlrc", "--command", statement)

    def start_postgres(self) -> None:
        home = self.folder / "postgres"
        if new := not home.exists():
            self._initialise(home)
        settings = {"listen_addresses": "127.0.0.1", "port": self.about["postgres"], "unix_socket_directories": ""}
        settings |= {"max_connections": 200, "fsync": "on" if self.about["durable"] else "off"}
        options = [f"--{name}={value}" for name, value in settings.items()]
        self._start("postgres", ["-D", home / "data", *options], lambda: self._client("pg_isready"), **_unprivileged())
        if new:
            self.sql("CREATE DATABASE purser")

    def start_temporal(self) -> None:
        home = self.folder / "temporal"
        home.mkdir(0o700, exist_ok=True)
        options = ["--headless", "--ip", "127.0.0.1", "--port", self.about["temporal"], "--log-level", "error"]
        self._start(
            "temporal",
            ["server", "start-dev", *options, "--db-filename", home / "temporal.db"],
            lambda: _run(self._programs / "temporal", "operator", "cluster", "health", "--address", self.temporal),
        )

    def stop_postgres(self) -> None:
        self._stop("postgres", signal.SIGQUIT)  # like a crash, but it takes its child processes along

    def stop_temporal(self) -> None:
        self._stop("temporal", signal.SIGKILL)

    def remove(self) -> None:
        self.stop_temporal()
        self.stop_postgres()
        shutil.rmtree(self.folder)

    def _initialise(self, home: Path) -> None:
        home.mkdir(0o700)
        (home / "password").write_text(self.about["password"])
        if user := _unprivileged():
            for path in (home, home / "password"):
                os.chown(path, user["user"], user["group"])
        access = ["--username=purser", f"--pwfile={home / 'password'}", "--auth=scram-sha-256"]
        # It sorts text by a language's rules, as most hosted databases do and SQLite does not.
        language = ["--encoding=UTF8", "--locale=C", "--locale-provider=icu", "--icu-locale=en-US"]
        _run(self._programs / "initdb", "--no-sync", *access, *language, home / "data", cwd=self.folder, **user)

    def _client(self, program: str, *arguments: str) -> None:
        address = f"postgresql://purser@127.0.0.1:{self.about['postgres']}/postgres"
        _run(self._programs / program, "--dbname", address, *arguments, env={"PGPASSWORD": self.about["password"]})

    def _start(self, name: str, arguments: list[Any], check: Callable[[], None], **user: Any) -> None:
        log = self.folder / f"{name}.log"
        log.touch(0o600)
        with log.open("a") as output:
            self._children[name] = process = subprocess.Popen(
                [self._programs / name, *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=self.folder,
                start_new_session=True,
                **user,
            )
        (self.folder / f"{name}.pid").write_text(str(process.pid))
        deadline = time.monotonic() + PATIENCE_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(Failure, OSError):
                socket.create_connection(("127.0.0.1", self.about[name])).close()
                return check()
            time.sleep(0.1)
        raise Failure(f"{name} did not start:\n{log.read_text(errors='replace')[-2000:]}")

    def _stop(self, name: str, how: signal.Signals) -> None:
        record = self.folder / f"{name}.pid"
        if child := self._children.pop(name, None):
            child.send_signal(how)
            child.wait(PATIENCE_SECONDS)
        elif record.exists() and self._is_ours(pid := int(record.read_text())):
            os.kill(pid, how)
            deadline = time.monotonic() + PATIENCE_SECONDS
            while self._is_ours(pid) and time.monotonic() < deadline:
                time.sleep(0.05)
        record.unlink(missing_ok=True)

    def _is_ours(self, pid: int) -> bool:
        """After a restart of the machine, the number may be another program's."""
        if Path("/proc/self").exists():
            with contextlib.suppress(OSError):
                return bytes(self.folder) in Path(f"/proc/{pid}/cmdline").read_bytes()
            return False
        listed = subprocess.run(["ps", "-ww", "-o", "command=", "-p", str(pid)], capture_output=True)
        return bytes(self.folder) in listed.stdout


def _unprivileged() -> dict[str, Any]:
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def _free_port() -> int:
    """Below the range that the system hands out by itself, so that it is still free when a server is restarted."""
    while True:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port := 15_000 + secrets.randbelow(15_000)))
            return port


def _run(*command: Any, **options: Any) -> None:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options)
    if done.returncode:
        raise Failure(f"{Path(command[0]).name} failed:\n{(done.stderr or done.stdout)[-2000:]}")


if __name__ == "__main__":
    sys.stdin.read()
    if Path(sys.argv[1]).exists():
        Servers(Path(sys.argv[1])).remove()
