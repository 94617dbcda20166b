"""A real Synapse on loopback, which talks to no other server. Run as a program, this file installs it.

Synapse is under the AGPL and has many dependencies, so it is a separate program in an environment of its own.
`scripts/test` runs this before anything is installed, so it needs only the standard library.
"""

import base64
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

VERSION = "1.163.2"
SERVER_NAME = "localhost"
SHARED_SECRET = secrets.token_hex(16)
LARGEST_UPLOAD = 2 * 1024 * 1024
PATIENCE_SECONDS = 240

# Is read as this file loads, since some tests change HOME.
_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
_HOME = _CACHE / f"purser-synapse-{VERSION}"
_PYTHON, _STAMP = _HOME / "bin" / "python", _HOME / "purser-installed"

# It ends when its input closes, so also when the tests are killed.
_SERVE = """
import os, sys, threading
threading.Thread(target=lambda: (os.read(0, 1), os._exit(0)), daemon=True).start()
from synapse.app.homeserver import main
main()
"""


class Failure(Exception):
    pass


def is_installed():
    return _STAMP.exists() and _PYTHON.exists()


def install():
    import fcntl

    _CACHE.mkdir(parents=True, exist_ok=True)
    with (_CACHE / "purser-synapse.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not is_installed():
            print("Installing Synapse for the tests.", file=sys.stderr, flush=True)
            shutil.rmtree(_HOME, ignore_errors=True)
            _run(sys.executable, "-m", "venv", _HOME)
            _run(_PYTHON, "-m", "pip", "install", "--quiet", f"matrix-synapse=={VERSION}")
            _STAMP.touch()


@contextmanager
def running(folder):
    """Gives the address of a new, empty homeserver."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    (folder / "config.json").write_text(json.dumps(_config(port)))  # JSON is YAML
    (folder / "signing.key").write_text(f"ed25519 a_test {base64.b64encode(os.urandom(32)).decode().rstrip('=')}\n")
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(
            [_PYTHON, "-c", _SERVE, "-c", "config.json"], cwd=folder, stdin=subprocess.PIPE, stdout=log, stderr=log
        ) as process,
    ):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not _is_listening(port):
            if process.poll() is not None or time.monotonic() > deadline:
                raise Failure(f"Synapse did not start:\n{(folder / 'log').read_text(errors='replace')[-2000:]}")
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}"


def _config(port):
    """Is written by hand, because the file that Synapse generates turns federation on and trusts matrix.org.

    The rate limits are Synapse's own. `Homeserver.register` lifts them for an account unless a test wants them.
    """
    plenty = {"per_second": 1000, "burst_count": 1000}
    listener = {"port": port, "bind_addresses": ["127.0.0.1"], "type": "http", "resources": [{"names": ["client"]}]}
    return {
        "server_name": SERVER_NAME,
        "report_stats": False,
        "trusted_key_servers": [],
        "federation_domain_whitelist": [],
        "send_federation": False,
        "url_preview_enabled": False,
        "presence": {"enabled": False},
        "listeners": [listener],
        "database": {"name": "sqlite3", "args": {"database": ":memory:"}},
        "media_store_path": "media",
        "max_upload_size": LARGEST_UPLOAD,
        "signing_key_path": "signing.key",
        "registration_shared_secret": SHARED_SECRET,
        "macaroon_secret_key": secrets.token_hex(16),
        "bcrypt_rounds": 4,
        "rc_login": {"address": plenty, "account": plenty, "failed_attempts": plenty},
    }


def _is_listening(port):
    with suppress(OSError):
        socket.create_connection(("127.0.0.1", port)).close()
        return True
    return False


def _run(*command):
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise Failure(f"Synapse could not be installed:\n{(done.stderr or done.stdout)[-2000:]}")


if __name__ == "__main__":
    try:
        install()
    except (Failure, OSError) as failure:
        sys.exit(str(failure))
