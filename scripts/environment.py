"""Makes or refreshes the checkout's .venv.

It needs only the standard library, and must load on Python 3.6 in order to say that that is too old.
"""

import hashlib
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
STAMP = VENV / "purser-installed"  # a digest of where it was installed, one of what from, and the extras
LOCK = VENV / "purser-installing"
OLDEST_PYTHON = (3, 11)
_IS_RECENT = f"import sys; sys.exit(sys.version_info < {OLDEST_PYTHON})"


def program(name: str) -> str:
    return str(VENV / "Scripts" / f"{name}.exe" if os.name == "nt" else VENV / "bin" / name)


def prepare(*extras: str) -> None:
    """Installs Purser with `extras`, unless the same files are installed with them already."""
    if _is_ready(*extras):
        return
    try:
        VENV.mkdir(exist_ok=True)
        with LOCK.open("a") as lock:
            _take(lock.fileno())
            if not _is_ready(*extras):  # whoever held the lock may have done it
                _install(*extras)
    except OSError as error:
        sys.exit(f"Can't install into {VENV}: {error.strerror}.")
    except KeyboardInterrupt:
        sys.exit("Set-up was interrupted. Run this again to finish it.")


def become(name: str, *arguments: str) -> None:
    """Hands this process over to a program in .venv, so that signals reach it directly."""
    command = [program(name), *arguments]
    if os.name == "nt":  # there, exec returns to the shell while the new program still runs
        signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C reaches the program too, which decides when to end
        sys.exit(subprocess.call(command))
    os.execv(command[0], command)


def _is_ready(*extras: str) -> bool:
    programs_exist = all(Path(program(name)).exists() for name in ("python", "purser"))
    return programs_exist and {_place(), _inputs(), *extras} <= set(_stamp())


def _stamp() -> "list[str]":
    try:
        return STAMP.read_text().split()
    except OSError:
        return []


def _place() -> str:
    """A .venv holds full paths, so it survives neither a move of the checkout nor a change of its Python."""
    return hashlib.sha256(bytes(ROOT) + bytes(Path(program("python")).resolve())).hexdigest()


def _inputs() -> str:
    return hashlib.sha256(
        b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    ).hexdigest()


def _install(*extras: str) -> None:
    stamp, python = _stamp(), program("python")
    wanted = sorted({*stamp[2:], *extras})
    usable = stamp[:1] in ([], [_place()]) and _succeeds(python, "-c", f"import pip; {_IS_RECENT}")
    base = None if usable else _base_python()
    _say("Installing Purser into .venv. The first time takes a few minutes.")
    if base:
        _empty_venv()
        _run(base, "-m", "venv", str(VENV))
    STAMP.write_text(" ".join([_place(), "unfinished", *wanted]))
    project = f".[{','.join(wanted)}]" if wanted else "."
    options = ["--quiet", "--disable-pip-version-check", "--constraint", "constraints.txt"]
    _run(python, "-m", "pip", "install", *options, "--editable", project)
    STAMP.write_text(" ".join([_place(), _inputs(), *wanted]))


def _base_python() -> str:
    """One that is recent enough and can make a .venv: this one, or else another on PATH."""
    others = [shutil.which(f"python3.{minor}") for minor in range(OLDEST_PYTHON[1], OLDEST_PYTHON[1] + 10)]
    # An activated .venv is about to be emptied, so its own programs won't do.
    found = [os.path.realpath(python) for python in (sys.executable, *others) if python]
    recent = [python for python in found if VENV not in Path(python).parents and _succeeds(python, "-c", _IS_RECENT)]
    if not recent:
        sys.exit(
            f"Purser needs Python 3.11 or later, and this is {sys.version.split()[0]}. "
            "Install a newer one from your system's packages or from python.org, then run this again."
        )
    for python in recent:
        if _succeeds(python, "-c", "import ensurepip, venv"):
            return python
    sys.exit(
        f"{recent[0]} lacks the venv module or its pip, which some systems package apart. "
        f"On Debian or Ubuntu: sudo apt install {Path(recent[0]).name}-venv"
    )


def _empty_venv() -> None:
    """Like `venv --clear`, but it spares the lock, on which others may be waiting."""
    for entry in set(VENV.iterdir()) - {LOCK}:
        if entry.is_dir() and not entry.is_symlink():
            shutil.rmtree(entry)
        else:
            entry.unlink()


def _take(lock: int) -> None:
    """The system frees it when the file is closed, or this process dies."""
    if not _try_to_take(lock):
        _say("Waiting for another set-up of .venv to finish.")
        while not _try_to_take(lock):
            time.sleep(0.2)


def _try_to_take(lock: int) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(lock, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True


def _succeeds(*command: str) -> bool:
    nowhere = subprocess.DEVNULL
    try:
        return subprocess.call(command, stdin=nowhere, stdout=nowhere, stderr=nowhere) == 0
    except OSError:
        return False


def _run(*command: str) -> None:
    # stdin and stdout are kept for the objective and the answer of `scripts/run run`.
    if subprocess.call(command, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=sys.stderr):
        sys.exit(f"Set-up failed at: {' '.join(command)}")


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
