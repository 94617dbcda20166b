"""Makes or refreshes the checkout's .venv. It needs only the standard library."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
STAMP = VENV / "purser-installed"
OLDEST_PYTHON = (3, 11)


def program(name: str) -> str:
    return str(VENV / "Scripts" / f"{name}.exe" if os.name == "nt" else VENV / "bin" / name)


def prepare(*extras: str) -> None:
    """Installs Purser with `extras`, unless the same files are installed with them already."""
    inputs = [(ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt")]
    digest = hashlib.sha256(b"".join([*inputs, bytes(ROOT)])).hexdigest()
    usable = STAMP.exists() and Path(program("python")).exists()
    installed = STAMP.read_text().split() if usable else []
    if {digest, *extras} <= set(installed):
        return
    wanted = sorted({*installed[1:], *extras})
    print("Installing Purser into .venv. The first time takes a few minutes.", file=sys.stderr, flush=True)
    if not Path(program("pip")).exists() or not Path(program("python")).exists():
        _run(_recent_python(), "-m", "venv", "--clear", str(VENV))
    project = f".[{','.join(wanted)}]" if wanted else "."
    _run(program("python"), "-m", "pip", "install", "--quiet", "--constraint", "constraints.txt", "--editable", project)
    STAMP.write_text(" ".join([digest, *wanted]))


def become(name: str, *arguments: str) -> None:
    """Hands this process over to a program in .venv, so that signals reach it directly."""
    command = [program(name), *arguments]
    if os.name == "nt":  # there, exec returns to the shell while the new program still runs
        sys.exit(subprocess.call(command))
    os.execv(command[0], command)


def _recent_python() -> str:
    if sys.version_info >= OLDEST_PYTHON:
        return sys.executable
    for minor in range(OLDEST_PYTHON[1], OLDEST_PYTHON[1] + 10):
        if found := shutil.which(f"python3.{minor}"):
            return found
    sys.exit(f"Purser needs Python 3.11 or later; this is {sys.version.split()[0]}.")


def _run(*command: str) -> None:
    # stdout is kept for the answer of `scripts/run run`.
    if subprocess.call(command, cwd=ROOT, stdout=sys.stderr):
        sys.exit(f"Set-up failed at: {' '.join(command)}")
