"""The `purser` command."""

import sys

import typer

from bot.cli import runs, serve
from engine.values import Refusal

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
app.command()(serve.serve)
app.command()(runs.runs)


def main() -> None:
    try:
        app()
    except Refusal as refusal:
        sys.exit(str(refusal))
