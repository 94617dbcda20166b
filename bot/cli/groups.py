"""A group of commands that manage a list of things."""

from collections.abc import Callable
from pathlib import Path

import typer

from bot.cli.common import ConfigOption


def group(help_text: str, show_list: Callable[[Path | None], None]) -> typer.Typer:
    """Alone, the group's name shows its list. `--config` may follow that name or a subcommand's."""
    app = typer.Typer()

    @app.callback(invoke_without_command=True, help=help_text)
    def alone(context: typer.Context, config: ConfigOption = None) -> None:
        if context.invoked_subcommand is None:
            show_list(config)
        elif config:
            context.default_map = {context.invoked_subcommand: {"config": config}}

    return app
