"""The `purser` command. A subcommand's module is imported only when the command line names it."""

import atexit
import gc
import sys
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer
from typer.core import TyperGroup

from bot.cli.text_arguments import TextCommand

OBJECTS_BETWEEN_COLLECTIONS = 20_000  # at Python's own 700, a tenth of start-up goes on scanning what imports make


class Subcommand(NamedTuple):
    panel: str
    target: str  # a function or a group, in a module of this package
    summary: str


SUBCOMMANDS = {
    "init": Subcommand("Set up", "init:init", "Write a config by asking a few questions."),
    "doctor": Subcommand("Set up", "doctor:doctor", "Test every token, model and tool, and say what to fix."),
    "manifest": Subcommand("Set up", "init:manifest", "Print the Slack app's manifest."),
    "demo": Subcommand("Set up", "demo:demo", "Watch a whole run, offline and free."),
    "serve": Subcommand("Work", "serve:serve", "Run the gateway."),
    "worker": Subcommand("Work", "worker:worker", "Do runs and chat turns for a cluster."),
    "chat": Subcommand("Work", "terminal.commands:chat", "Talk to Purser here."),
    "run": Subcommand("Work", "terminal.commands:run", "Do one run here."),
    "resume": Subcommand("Work", "terminal.commands:resume", "Take up a waiting or interrupted run here."),
    "trace": Subcommand("Work", "trace:trace", "Look up a text's figures, quotations and links in its sources."),
    "runs": Subcommand("Runs", "runs:runs", "List runs."),
    "show": Subcommand("Runs", "runs:show", "Show a run and its answer."),
    "stop": Subcommand("Runs", "runs:stop", "Stop a run."),
    "steer": Subcommand("Runs", "runs:steer", "Correct a run while it works."),
    "usage": Subcommand("Runs", "usage:usage", "Show what was spent."),
    "write-off": Subcommand("Runs", "write_off:write_off", "Write assumed costs off against the provider's bill."),
    "console": Subcommand("Runs", "console:console", "Print a link that signs you in to the web console."),
    "blueprint": Subcommand("Manage", "blueprints:app", "List and change the settings that runs start from."),
    "schedules": Subcommand("Manage", "schedules:app", "List, pause, resume and delete schedules."),
    "library": Subcommand("Manage", "library:app", "Add and remove the documents that chats and runs search."),
    "users": Subcommand("Manage", "users:app", "Let people in, remove them or set their daily cap."),
    "keys": Subcommand("Manage", "keys:app", "Store people's own API keys."),
    "accounts": Subcommand("Manage", "accounts:app", "Connect and disconnect accounts at MCP servers."),
    "tokens": Subcommand("Manage", "console:app", "Make and revoke tokens for the HTTP API."),
    "learn": Subcommand("Learn", "learn:learn", "Turn accepted runs into drafts of skills."),
    "eval": Subcommand("Learn", "evaluate:evaluate", "Compare blueprints with a single plain call."),
    "memory": Subcommand("Learn", "memory:app", "Show, edit or erase what Purser remembers."),
    "skills": Subcommand("Learn", "skills:app", "Import, review, publish and roll back skills."),
    "reload": Subcommand("Operate", "reload:reload", "Put a changed config in force, with no restart."),
    "backup": Subcommand("Operate", "operations:backup", "Write all the data into one archive."),
    "restore": Subcommand("Operate", "operations:restore", "Put a backup into an empty data folder."),
    "migrate-db": Subcommand("Operate", "operations:migrate_db", "Move the data from SQLite to Postgres."),
    "prune": Subcommand("Operate", "operations:prune", "Apply the retention settings now."),
    "service": Subcommand("Operate", "service:app", "Keep Purser running with systemd or launchd."),
}
ALIASES = {"blueprints": "blueprint"}


def _target(name: str) -> Any:
    module, _, attribute = SUBCOMMANDS[name].target.partition(":")
    return getattr(import_module(f"{__package__}.{module}"), attribute)


def _with_bare_flags(command: Any, context: Any) -> Any:
    """In help, typer writes <bool> after a flag, as if it took a value."""
    for parameter in command.get_params(context):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    for inner in getattr(command, "commands", {}).values():
        _with_bare_flags(inner, context)
    return command


class _Subcommands(TyperGroup):
    """Holds a stand-in for each subcommand, which is all that `--help` and "Did you mean" need."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        for name, listed in SUBCOMMANDS.items():
            self.add_command(TyperGroup(name=name, help=listed.summary, rich_help_panel=listed.panel))

    def format_help(self, ctx: Any, formatter: Any) -> None:
        _with_bare_flags(self, ctx)
        super().format_help(ctx, formatter)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, _, rest = super().resolve_command(ctx, [ALIASES.get(args[0], args[0]), *args[1:]])
        assert name
        holder, target = typer.Typer(), _target(name)
        if isinstance(target, typer.Typer):
            holder.add_typer(target, name=name)
        else:
            holder.command(name, cls=TextCommand)(target)
        return name, _with_bare_flags(typer.main.get_group(holder).commands[name], ctx), rest


app = typer.Typer(cls=_Subcommands, add_completion=False, pretty_exceptions_enable=False)


@app.callback(invoke_without_command=True)
def purser(
    context: typer.Context,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="The config file to serve with.")] = None,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Budgeted, verified agent work in your chats and the terminal.

    With no command it serves, or helps to set up if there is no config yet.
    """
    if version:
        from importlib.metadata import version as installed

        print(f"purser {installed('purser-gateway')}")
        raise typer.Exit

    from bot.config import file
    from engine.values import Refusal

    if context.invoked_subcommand:
        if config:
            raise Refusal(f"--config goes after the command's name: purser {context.invoked_subcommand} --config FILE")
    elif config or file.usual_path().exists():
        _target("serve")(config)
    elif sys.stdin.isatty() and typer.confirm("There is no config yet. Set Purser up now? (No shows a demo.)", True):
        _target("init")()
    else:
        _target("demo")()


def main() -> None:
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # or Python would scan every object once more, only to exit
    for stream in (sys.stdout, sys.stderr):
        # A console or a pipe on Windows may not be able to show every character of an answer.
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
    try:
        app()
    except Exception as error:
        from engine.values import Refusal  # not at the top, where `--help` would wait for pydantic

        if not isinstance(error, Refusal):
            raise
        sys.exit(str(error))
