"""`purser init` and `purser manifest`."""

import asyncio
import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from bot.cli import serve
from bot.cli.common import ConfigOption, load_config
from bot.cli.printing import program


def _address(given: str | None) -> str | None:
    from bot.config.schema import web_address

    try:
        return web_address(given) if given else None
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def _url_option(help_text: str) -> object:
    return typer.Option(metavar="URL", callback=_address, help=help_text)


def init(
    config: ConfigOption = None,
    data_dir: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Where to keep the data.")] = None,
    public_url: Annotated[str | None, _url_option("Where Slack reaches Purser by HTTP, not Socket Mode.")] = None,
    model_api_base: Annotated[str | None, _url_option("The model's server, or a proxy for its provider.")] = None,
    telegram_api_base: Annotated[str | None, _url_option("A self-hosted Bot API server.")] = None,
    slack_api_base: Annotated[str | None, _url_option("In place of https://slack.com/api/.")] = None,
) -> None:
    """Write a config by asking a few questions. The answers may be piped in, one on each line."""
    from bot import logs
    from bot.cli.setup import interview, invitation
    from bot.config import file
    from bot.gateway import app, platforms
    from purser_common.outbound.certificates import share_with_cloud_libraries

    logs.configure("critical", str)  # each failure is explained where it happens
    share_with_cloud_libraries()  # The interview tries the model.
    path = file.find(config) or file.usual_path()
    interview.write_config(
        path, interview.Given(data_dir, public_url, model_api_base, telegram_api_base, slack_api_base)
    )
    written = load_config(path)
    option = serve.config_option(None if path == file.usual_path() else path)
    if not platforms.receiving(written):
        print(f'\nNow try: {program()} chat{option}, or {program()} run{option} "an objective"')
        return
    print(f"\n{asyncio.run(invitation.invite_admin(written))}\n")
    if app.is_serving(written.data_dir):
        print(f"Purser is serving already. `{program()} reload{option}` puts the new config in force.")
    elif _wants_to_serve():
        serve.serve(path)
    else:
        print(f"Start it with: {program()} serve{option}")


def _wants_to_serve() -> bool:
    from bot.cli.setup import asking

    try:
        return asking.yes("Start serving now?", default=sys.stdin.isatty())
    except asking.NoAnswer:
        return False


def manifest(config: ConfigOption = None) -> None:
    """Print the Slack app's manifest: for Socket Mode, unless the config has a public_url and no app_token."""
    from bot.chat.commands import catalog
    from bot.config import file
    from bot.config.errors import validated
    from bot.config.schema import WebSettings
    from channels.slack import manifest as slack

    # Only [web] is filled in: the tokens that the rest may refer to don't exist until the app does.
    data = file.read(path) if (path := file.find(config)) else {}
    web = validated(WebSettings, file.expanded(data.get("web", {}), "web"), "web")
    socket_mode = isinstance(section := data.get("slack"), dict) and section.get("app_token")
    print(json.dumps(slack.manifest(None if socket_mode else web.public_url, catalog.menu()), indent=2))
