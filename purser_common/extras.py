"""How to install a package that Purser leaves out by default."""

import shlex
import sys
from importlib.util import find_spec


def this_python() -> str:
    """The path of this Python, quoted for a shell."""
    return f'"{sys.executable}"' if sys.platform == "win32" else shlex.quote(sys.executable)


def install_command(packages: str) -> str:
    """The command that installs packages into Purser's own environment, which has no pip if uv made it."""
    pip = f"{this_python()} -m pip install" if find_spec("pip") else f"uv pip install --python {this_python()}"
    return f"{pip} {packages}"
