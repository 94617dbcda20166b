"""No sandbox: commands run as Purser's own user and can do whatever that user can."""

import os
import sys
from pathlib import Path

from engine.tools.sandbox.backend import Backend, Launch

INHERITED = ("HOME", "TMPDIR", "USER", "COMSPEC", "PATHEXT", "SYSTEMROOT", "TEMP", "USERPROFILE")


class Host(Backend):
    isolated = False

    async def prepare(self) -> str:
        return "no sandbox: commands can read and change whatever Purser can, its config included"

    def launch(self, workspace: Path, *, network: bool) -> Launch:
        environment = {name: os.environ[name] for name in INHERITED if name in os.environ}
        environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
        return Launch([sys.executable], environment, inside=environment)
