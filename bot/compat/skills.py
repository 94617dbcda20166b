"""Skills' released functions, with the arguments that they had."""

import time
from typing import NoReturn

from sqlalchemy import Connection

from bot.actions import learning, skills
from bot.actions.context import Context
from bot.config.schema import Config
from bot.web import skills as web
from channels.messages import Address
from engine.requester import Requester
from engine.secrets import Masker
from engine.services import Services
from engine.skills.format import Skill
from engine.skills.library import Version
from purser_common.language import ENGLISH


class _NoConfig:
    """The host for callers that have only a connection. They mask their own text."""

    mask = Masker([])
    language = ENGLISH

    @property
    def config(self) -> NoReturn:
        raise NotImplementedError("These functions have no config.")

    def now(self) -> float:
        return time.time()


def _context(connection: Connection) -> Context:
    return Context(connection, _NoConfig())


def get(connection: Connection, by: Requester, name: str, number: int | None = None) -> Version:
    return skills.find(_context(connection), by, name, number)


def submit(connection: Connection, by: Requester, skill: Skill) -> Version:
    return skills.import_skill(_context(connection), by, skill)


def edit(connection: Connection, by: Requester, name: str, number: int, text: str) -> Version:
    return skills.edit(_context(connection), by, name, number, text)


def approve(connection: Connection, by: Requester, name: str, number: int) -> Version:
    return skills.publish(_context(connection), by, name, number)


def reject(connection: Connection, by: Requester, name: str, number: int, reason: str = "") -> Version:
    return skills.reject(_context(connection), by, name, number, reason)


def retire(connection: Connection, by: Requester, name: str) -> Version:
    return skills.retire(_context(connection), by, name)


def roll_back(connection: Connection, by: Requester, name: str, number: int | None = None) -> Version:
    return skills.roll_back(_context(connection), by, name, number)


def decide(
    connection: Connection, by: Requester, name: str, number: int, decision: web.Decision, reason: str
) -> Version:
    return web.decide(_context(connection), by, name, number, decision, reason)


async def check_drafts(config: Config, services: Services, asked_in: Address) -> None:
    await learning.report_in_chat(services, await learning.start_unasked(config, services, drafting=False), asked_in)
