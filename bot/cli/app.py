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

COMMANDS: dict[str, list[Callable[..., None]]] = {
    "Set up": [init.init, doctor.doctor, init.manifest, demo.demo],
    "Work": [serve.serve, worker.worker, terminal.chat, terminal.run, terminal.resume],
    "Runs": [runs.runs, runs.show, runs.stop, usage.usage, console.console],
    "Manage": [learn.learn],
    "Operate": [operations.backup, operations.restore, operations.migrate_db, operations.prune],
}
GROUPS = {
    "blueprint": blueprints.app,
    "users": users.app,
    "keys": keys.app,
    "schedules": schedules.app,
    "tokens": console.app,
    "memory": memory.app,
    "skills": skills.app,
}

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
for panel, commands in COMMANDS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)
app.command("eval", rich_help_panel="Manage")(evaluate.evaluate)
for name, group in GROUPS.items():
    app.add_typer(group, name=name, rich_help_panel="Manage")
app.add_typer(service.app, name="service", rich_help_panel="Operate")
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
