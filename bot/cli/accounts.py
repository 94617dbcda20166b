"""`purser accounts`: sign-ins to MCP servers."""

import asyncio
from datetime import UTC, datetime
from typing import Annotated

import typer

from bot.cli.common import ConfigOption, ask, do, load_config, open_engine
from bot.cli.console import print_link
from bot.cli.groups import group
from bot.cli.printing import print_table

Server = Annotated[str, typer.Argument(metavar="SERVER", help="The MCP server's name in the config.")]
Owner = Annotated[
    str | None,
    typer.Argument(metavar="[PERSON]", help="As the list shows it. By default the shared sign-in, or your own."),
]


def list_accounts(config: ConfigOption = None) -> None:
    """List who has signed in to which server. Tokens are never shown."""
    from bot.actions import connected_accounts

    def day(at: float | None) -> str:
        return datetime.fromtimestamp(at, UTC).date().isoformat() if at else "never"

    rows = [
        (
            one.server,
            one.owner,
            day(one.created_at),
            day(one.used_at),
            "needs signing in" if one.lapsed else "connected",
        )
        for one in ask(config, connected_accounts.listed)
    ]
    if rows:
        print_table(("Server", "Person", "Since", "Last used", "State"), rows, figures=(), loose="State")
    else:
        print("Nobody has signed in to an MCP server. `purser accounts connect SERVER` prints a link to do so.")


app = group("Connect and disconnect accounts at MCP servers.", list_accounts)
app.command("list")(list_accounts)


@app.command()
def connect(server: Server, config: ConfigOption = None) -> None:
    """Print a link for signing in: for everyone if the server's sign-in is shared, or else for this terminal."""
    from bot.actions import connected_accounts

    print_link(load_config(config, needs_model=False), do(config, connected_accounts.make_link, server))


@app.command()
def disconnect(server: Server, person: Owner = None, config: ConfigOption = None) -> None:
    """End a sign-in, and revoke its tokens at the service."""
    from bot.actions import connected_accounts

    settings = load_config(config)
    owner = do(config, connected_accounts.disconnect, server, person)

    async def revoke() -> str:
        async with open_engine(config, settings) as engine:
            return await connected_accounts.revoke(engine.services, server, owner)

    print(asyncio.run(revoke()))
