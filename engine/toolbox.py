"""Finds the installed tools, checks a stage's choice of them, and builds them for its agent."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from functools import cache, cached_property
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from engine.agent.builtin_tools import AskUser, Finish, Tasks, Think
from engine.agent.delegate import Delegate, DelegateOptions
from engine.agent.structured import complaint
from engine.capacity import Capacity
from engine.model.catalog import Model
from engine.schema.blueprint import Stage
from engine.settings import EngineSettings
from engine.tools.base import Tool, ToolError
from engine.tools.calculator import Calculate
from engine.tools.document.tool import WriteDocument
from engine.tools.files import Editor, ReadFile, SendFile
from engine.tools.mcp.errors import SignInNeeded
from engine.tools.mcp.servers import McpServers
from engine.tools.sandbox.sandbox import Sandbox
from engine.tools.search_files import Glob, Grep
from engine.tools.shell import Shell
from engine.tools.table.tool import Table
from engine.tools.web.browser import Browser
from engine.tools.web.fetch import WebFetch
from engine.tools.web.search import WebSearch
from engine.values import did_you_mean
from purser_common.logs import get_logger

log = get_logger(__name__)

ENTRY_POINT = "purser.tools"
MCP = "mcp:"
_READING = ("read_file", "glob", "grep", "think", "calculate", "web_search", "web_fetch")
SETS = {
    "default": (*_READING, "shell", "edit_file", "table", "write_document", "tasks", "ask_user", "send_file", "finish"),
    "planning": (*_READING, "edit_file"),  # here the editor writes only PLAN.md
}
_SWITCHES = {
    "enable_shell": ("shell",),
    "enable_editor": ("edit_file",),
    "enable_table": ("table",),
    "enable_web": ("web_search", "web_fetch"),
    "enable_browser": ("browser",),
    "enable_ask_user": ("ask_user",),
    "enable_delegate": ("delegate",),
}
_BUILT_IN = (
    *(Think, Calculate, Tasks, Finish, AskUser, Delegate),
    *(ReadFile, Editor, SendFile, Glob, Grep, Shell, Table, WriteDocument),
    *(WebFetch, WebSearch, Browser),
)
# Outside EXECUTE and the chat a tool must be read-only, apart from these exceptions either way.
_UNRESTRICTED = ("execute", "chat")
_ALSO_FITS = {"plan": {"table"}, "verify": {"table"}}  # in these stages it saves no files
_DOES_NOT_FIT = {
    "plan": {"send_file"},
    "verify": {"send_file", "ask_user"},
    "compose": {"ask_user", "web_search", "web_fetch"},
}


class Toolbox:
    def __init__(self, settings: EngineSettings, hidden: Sequence[Path], previous: "Toolbox | None" = None) -> None:
        """Takes over the queues and MCP connections of the `previous` toolbox, where their settings are unchanged."""
        self._settings = settings
        self.sandbox = Sandbox(settings.sandbox, hidden)
        self.capacity: Capacity = (
            previous.capacity
            if previous and previous._settings.capacity == settings.capacity
            else Capacity(settings.capacity)
        )
        self.mcp: McpServers = (
            previous.mcp if previous and previous._settings.mcp == settings.mcp else McpServers(settings.mcp)
        )

    @cached_property
    def classes(self) -> dict[str, type[Tool[Any]]]:
        found: dict[str, type[Tool[Any]]] = {}
        for entry in entry_points(group=ENTRY_POINT):
            try:
                tool = entry.load()
                found[tool.name] = tool
            except Exception:
                log.exception("a package's tool can't be loaded", entry_point=entry.name)
        return found | {tool.name: tool for tool in _BUILT_IN}

    def names(self, stage: Stage) -> list[str]:
        """The stage's tools, with its sets and switches worked out."""
        names = [name for entry in stage.tools for name in SETS.get(entry, (entry,))]
        for switch, affected in _SWITCHES.items():
            if (wanted := getattr(stage, switch)) is not None:
                names = [*names, *affected] if wanted else [name for name in names if name not in affected]
        return list(dict.fromkeys(names))

    def problems(self, kind: str, stage: Stage) -> dict[str, str]:
        """What is wrong with a stage's tools, by key. `kind` is the stage's name, or "chat"."""
        found = {}
        if problems := [problem for name in self.names(stage) if (problem := self._problem_with(kind, stage, name))]:
            found["tools"] = " ".join(problems)
        for name, options in stage.tool_options.items():
            if name not in self.classes:
                found[f"tool_options.{name}"] = f"There is no such tool.{did_you_mean(name, self.classes)}"
                continue
            known = self.classes[name].Options.model_fields
            if unknown := [key for key in options if key not in known]:
                found[f"tool_options.{name}.{unknown[0]}"] = f"unknown key.{did_you_mean(unknown[0], known)}"
                continue
            try:
                self.classes[name].Options.model_validate(options)
            except ValidationError as error:
                found[f"tool_options.{name}"] = complaint(error)
        return found

    def unsupported(self, stage: Stage, model: Model) -> dict[str, str]:
        """Tools that stay in the blueprint but that this model isn't offered, each with the reason."""
        if not model.calls_tools:
            return dict.fromkeys(self.names(stage), f"{model.settings.model} can't call tools")
        blind = [name for name in self.names(stage) if name in self.classes and self.classes[name].needs_vision]
        return {} if model.sees else dict.fromkeys(blind, f"{model.settings.model} can't see images")

    async def unavailable(self, name: str) -> str | None:
        """Why a tool is off on this machine."""
        if name == Shell.name:
            return await self.sandbox.problem()
        return Browser(Browser.Options(), self._settings.internet).problem() if name == Browser.name else None

    async def attach(
        self,
        kind: str,
        stage: Stage,
        model: Model,
        built: dict[tuple[str, str], Tool[Any]],
        mcp_tools: Callable[[str], Awaitable[list[Tool[Any]]]] | None = None,
    ) -> tuple[list[Tool[Any]], list[str]]:
        """The tools that work now, and a line for each that doesn't. `delegate` is added by the caller.

        `built` keeps one job's tools, because its nodes must share a browser and the editor's lock. `mcp_tools` gives
        a server's tools under the requester's sign-in; without it, no sign-in is used.
        """
        tools: list[Tool[Any]] = []
        missing, unsupported = [], self.unsupported(stage, model)
        for name in self.names(stage):
            if name in unsupported or name == Delegate.name:
                continue
            if self._problem_with(kind, stage, name) or await self.unavailable(name):
                missing.append(f"{name} is not available on this machine.")
            elif name.startswith(MCP):
                try:
                    listed = await (mcp_tools or self.mcp.tools)(name.removeprefix(MCP))
                except SignInNeeded:
                    missing.append(f"{name} takes a person's own sign-in, and this work has none.")
                except ToolError:  # its text counts down to the next try, which would change the prompt each time
                    missing.append(f"The MCP server {name.removeprefix(MCP)} is down.")
                else:
                    tools += [tool for tool in listed if tool.read_only or kind in _UNRESTRICTED]
            elif tool := built.get((kind, name)) or self._build(kind, name, stage):
                tools.append(built.setdefault((kind, name), tool))
            else:
                missing.append(f"{name} could not be set up.")
        return tools, missing

    def delegate_depth(self, stage: Stage) -> int:
        if Delegate.name not in self.names(stage):
            return 0
        return DelegateOptions.model_validate(stage.tool_options.get(Delegate.name, {}), extra="ignore").max_depth

    def _build(self, kind: str, name: str, stage: Stage) -> Tool[Any] | None:
        build: Callable[..., Tool[Any]] = self.classes[name]
        given = stage.tool_options.get(name, {})
        if name == Table.name and kind not in _UNRESTRICTED:
            given = {**given, "save": False}
        needs: dict[str, Any] = {
            Shell.name: self.sandbox,
            Editor.name: "PLAN.md" if _writes_only_the_plan(stage) else None,
            **dict.fromkeys((WebFetch.name, WebSearch.name, Browser.name), self._settings.internet),
        }
        try:
            options = self.classes[name].Options.model_validate(
                given, extra="ignore"
            )  # a newer Purser may have stored them
            if name in needs:
                return build(options, needs[name])
            return build(options) if _takes_options(build) else build()
        except Exception:
            log.exception("a tool can't be set up", tool=name)
            return None

    def _problem_with(self, kind: str, stage: Stage, name: str) -> str | None:
        free = kind in _UNRESTRICTED
        if name.startswith(MCP):
            server = self._settings.mcp.get(name.removeprefix(MCP))
            if server is None:
                return f"The config has no [mcp.{name.removeprefix(MCP)}]."
            return (
                None
                if free or server.read_only
                else f"{name} fits {kind} only with tools that its config lists as read_only."
            )
        if name not in self.classes:
            known = [*self.classes, *SETS, *(MCP + server for server in self._settings.mcp)]
            return f"There is no tool named {name}.{did_you_mean(name, known)}"
        if name == Table.name and not free and stage.tool_options.get(name, {}).get("save"):
            return f"{name} can't save files in the {kind} stage."
        plans = kind == "plan" and name == Editor.name and _writes_only_the_plan(stage)
        fits = self.classes[name].read_only or plans or name in _ALSO_FITS.get(kind, ())
        return (
            None
            if free or (fits and name not in _DOES_NOT_FIT.get(kind, ()))
            else f"{name} doesn't fit the {kind} stage."
        )


@cache
def _takes_options(build: Callable[..., Tool[Any]]) -> bool:
    return bool(inspect.signature(build).parameters)


def _writes_only_the_plan(stage: Stage) -> bool:
    return "planning" in stage.tools and not {"default", Editor.name}.intersection(stage.tools)
