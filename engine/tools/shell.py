"""Commands, run in the sandbox."""

import asyncio
import re

from pydantic import BaseModel, ConfigDict, Field

from engine.tools import command_provenance
from engine.tools.base import PartlyDone, Result, Tool, ToolContext, ToolError
from engine.tools.sandbox.sandbox import START_SECONDS, Outcome, Sandbox
from engine.values import Settings

MAX_COMMAND_BYTES = 100_000  # Linux takes 128 KiB in one argument
KILLED, FILE_TOO_LARGE = 128 + 9, 128 + 25  # a shell's status after SIGKILL and SIGXFSZ


class ShellOptions(Settings):
    network: bool = False
    timeout: float = Field(120, gt=0)


class ShellArguments(BaseModel):
    model_config = ConfigDict(extra="forbid")

    command: str


class Shell(Tool[ShellArguments]):
    name = "shell"
    arguments = ShellArguments
    needs = "commands"
    Options = ShellOptions

    def __init__(self, options: ShellOptions, sandbox: Sandbox) -> None:
        self._options = options
        self._sandbox = sandbox
        self.deadline = options.timeout + START_SECONDS
        self.description = (
            f"Runs a bash command in the workspace, for up to {options.timeout:g} s. "
            "Only workspace files outlast it; sources/ is read-only. "
            "python has pandas, duckdb, numpy, matplotlib, openpyxl, docx and pypdf."
        )
        if sandbox.isolates and not options.network:
            self.description += " No network."

    def risky(self, arguments: ShellArguments, context: ToolContext) -> bool:
        return self._options.network or bool(context.secrets) or not self._sandbox.isolates

    async def run(self, arguments: ShellArguments, context: ToolContext) -> Result:
        command, options = arguments.command, self._options
        if re.search("[\0\ud800-\udfff]", command):
            raise ToolError("The command holds a NUL or a character that is not Unicode.")
        if len(command.encode()) > MAX_COMMAND_BYTES:
            raise ToolError("The command is too long. Put its text in files, in parts.")
        before = await asyncio.to_thread(command_provenance.snapshot, context.workspace)
        outcome = await self._sandbox.run(
            command, context.workspace, timeout=options.timeout, network=options.network, secrets=context.secrets
        )
        has_network = options.network or not self._sandbox.isolates
        provenance = await asyncio.to_thread(
            command_provenance.provenance, context.workspace, command, before, network=has_network
        )
        if outcome.status == 0:
            return Result(outcome.output or "[No output.]", provenance=provenance)
        output = outcome.output
        if outcome.stopped_by:
            # A secret that was cut in two would no longer be recognised, and so not masked.
            output = output[: len(output) - max((_overlap(output, s) for s in context.secrets.values()), default=0)]
        raise PartlyDone(f"[{self._failure(outcome)}]\n{output}".rstrip(), provenance)

    def _failure(self, outcome: Outcome) -> str:
        limits = self._sandbox.settings
        if outcome.stopped_by == "time":
            return f"Stopped at the time limit of {self._options.timeout:g} s."
        if outcome.stopped_by == "memory":
            return f"Stopped at the memory limit of {limits.memory_mb} MB."
        if outcome.stopped_by == "output":
            return f"Stopped at the output limit of {limits.output_kb} KB. Write long output to a file."
        if outcome.status == FILE_TOO_LARGE:
            return f"Exit status {outcome.status}: a file reached the limit of {limits.file_mb} MB."
        if outcome.status == KILLED:
            return f"Exit status {outcome.status}: killed, perhaps for lack of memory."
        return f"Exit status {outcome.status}."


def _overlap(text: str, secret: str) -> int:
    """How much of the secret's beginning the text ends with."""
    return next((size for size in range(len(secret), 0, -1) if text.endswith(secret[:size])), 0)
