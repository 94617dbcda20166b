"""`purser console` and `purser tokens`: sign-in links and API tokens, made on Purser's own machine."""

import sys
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli.common import ConfigOption, ask, do, load_config
from bot.cli.groups import group
from bot.cli.printing import print_table

if TYPE_CHECKING:
    from bot.config.schema import Config

PersonOption = Annotated[
    str | None,
    typer.Option("--as", metavar="PERSON", help="Such as telegram:123. By default this machine's user, an admin."),
]


def console(person: PersonOption = None, config: ConfigOption = None) -> None:
    """Print a link that signs you in to the console, once."""
    from bot.actions.credentials import make_link
    from bot.config.addresses import sign_in_link

    settings = load_config(config, needs_model=False)
    print_link(settings, sign_in_link(settings.web, do(config, make_link, person)))


def print_link(settings: "Config", link: str) -> None:
    from bot.gateway import app as gateway
    from bot.records.credentials import LINK_SECONDS

    print(link)
    print(f"It works once, for {LINK_SECONDS // 60} minutes.", file=sys.stderr)
    if not settings.cluster and not gateway.is_serving(settings.data_dir):
        print("Nothing serves it yet: start `purser serve`.", file=sys.stderr)


def list_tokens(config: ConfigOption = None) -> None:
    """List the API tokens. The tokens themselves are not stored."""
    from bot.actions import credentials

    def day(at: float | None) -> str:
        return datetime.fromtimestamp(at, UTC).date().isoformat() if at else "never"

    if rows := [(t.id, t.person, day(t.created_at), day(t.used_at), t.label) for t in ask(config, credentials.tokens)]:
        print_table(("Id", "Person", "Made", "Last used", "Name"), rows, figures=(), loose="Name")
    else:
        print("There are no API tokens. `purser tokens create NAME` makes one.")


app = group("Make and revoke tokens for the HTTP API.", list_tokens)
app.command("list")(list_tokens)


@app.command()
def create(
    name: Annotated[str, typer.Argument(metavar="NAME", help="What will use it.")],
    person: PersonOption = None,
    config: ConfigOption = None,
) -> None:
    """Print a new token. It can do what its person can, and is shown only now."""
    from bot.actions import credentials

    print(do(config, credentials.make_token, name, person))


@app.command()
def revoke(
    token_id: Annotated[str, typer.Argument(metavar="ID", help="As the list shows it.")], config: ConfigOption = None
) -> None:
    """Revoke a token, at once."""
    from bot.actions import credentials

    print(f"Revoked the token {do(config, credentials.revoke_token, token_id).label}.")
