"""Where commands run: bubblewrap, a container or, only when the config says so, the host."""

from engine.tools.sandbox.sandbox import Outcome, Sandbox
from engine.tools.sandbox.settings import SandboxSettings

__all__ = ["Outcome", "Sandbox", "SandboxSettings"]
