"""The `purser` command."""

import sys
from collections.abc import Callable
from typing import Annotated

import typer

from bot.cli import (
    blueprints,
    console,
    demo,
    doctor,
    evaluate,
    init,
    keys,
    learn,
    memory,
    operations,
    runs,
    schedules,
    serve,
    service,
    skills,
    terminal,
    usage,
    users,
    worker,
)
from bot.cli.common import ConfigOption
from engine.values import Refusal

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


def _offer(panel: str, *commands: Callable[..., None], **groups: typer.Typer) -> None:
    for command in commands:
        app.command(rich_help_panel=panel)(command)
    for name, group in groups.items():
        app.add_typer(group, name=name, rich_help_panel=panel)


_offer("Set up", init.init, doctor.doctor, init.manifest, demo.demo)
_offer("Work", serve.serve, worker.worker, terminal.chat, terminal.run, terminal.resume)
_offer("Runs", runs.runs, runs.show, runs.stop, usage.usage, console.console)
_offer("Manage", blueprint=blueprints.app, schedules=schedules.app, users=users.app, keys=keys.app, tokens=console.app)
_offer("Learn", learn.learn, memory=memory.app, skills=skills.app)
_offer("Operate", operations.backup, operations.restore, operations.migrate_db, operations.prune, service=service.app)
app.command("eval", rich_help_panel="Learn")(evaluate.evaluate)
app.add_typer(blueprints.app, name="blueprints", hidden=True)


@app.callback(invoke_without_command=True)
def purser(
    context: typer.Context,
    config: ConfigOption = None,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Budgeted, verified agent work in Telegram, Slack and the terminal.

    With no command it serves, or helps to set up if there is no config yet.
    """
    from bot.config import file

    if version:
        from importlib.metadata import version as installed

        print(f"purser {installed('purser-gateway')}")
        raise typer.Exit
    if context.invoked_subcommand:
        if config:
            raise Refusal(f"--config goes after the command's name: purser {context.invoked_subcommand} --config FILE")
    elif config or file.usual_path().exists():
        serve.serve(config)
    elif sys.stdin.isatty() and typer.confirm("There is no config yet. Set Purser up now? (No shows a demo.)", True):
        init.init(None)
    else:
        demo.demo()


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        # A console or a pipe on Windows may not be able to show every character of an answer.
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
    try:
        app()
    except Refusal as refusal:
        sys.exit(str(refusal))
