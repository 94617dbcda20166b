"""What has to be settled before a call uses someone's sign-in to an MCP server."""

from collections.abc import Callable
from typing import Any

from sqlalchemy import Connection

from engine import questions
from engine.agent.outcomes import Waiting
from engine.agent.session import Session
from engine.events import Event
from engine.schema.blueprint import Blueprint
from engine.schema.messages import ToolCall
from engine.schema.question import AccountQuestion, Question, SignInQuestion
from engine.tools.mcp import grants
from engine.tools.mcp.account_tools import AccountTool, ConnectAccount
from engine.tools.mcp.errors import SignInNeeded
from purser_common.language import joined, phrase


class Declined(Exception):
    """The person has said no. The text is for the model."""


class AccountGate:
    """Asks for a sign-in where there is none, and for the owner's leave where the request is not theirs alone."""

    def __init__(
        self, session: Session, thread: str, call: ToolCall, tool: AccountTool, id_for: Callable[[str], str]
    ) -> None:
        """`id_for` gives an id that is this call's own, and the same after a restart."""
        self._session, self._state, self._thread, self._call = session, session.journal.state, thread, call
        self._account, self._server, self._id_for = tool.account, tool.account.server.name, id_for
        self._reaches_the_server = not isinstance(tool, ConnectAccount)

    @property
    def personal_server(self) -> str:
        """The server's name if the call would use the requester's own account there."""
        return self._server if self._account.is_personal else ""

    @property
    def gave_consent(self) -> bool:
        """Whether the owner has been shown this very call and has allowed it, which needs no second question."""
        answer = self._state.answers.get(self._leave_id)
        return answer is not None and answer.choice == "allow"

    async def before_call(self) -> Waiting | None:
        """Returns None if the call may go ahead. Raises Declined."""
        if None in self._choices(self._asked(SignInQuestion)):
            return Waiting(self._server)
        grant, store = self._account.grant, self._session.journal.store
        if self._account.required and not (grant and grant.id == await store.read(self._working_grant)):
            return await self._ask_to_sign_in(None)
        if self._account.is_personal and self._reaches_the_server and self._involves_others():
            return await self._ask_for_leave()
        return None

    async def after_refusal(self, refusal: SignInNeeded) -> Waiting:
        """Parks a call that the server turned down for want of a sign-in. Raises Declined."""
        return await self._ask_to_sign_in(refusal)

    def _working_grant(self, connection: Connection) -> str | None:
        return grants.working_id(connection, self._account.owner, self._server)

    async def _ask_to_sign_in(self, refusal: SignInNeeded | None) -> Waiting:
        asked, job_id, grant = self._asked(SignInQuestion), self._session.journal.claim.id, self._account.grant
        if "deny" in self._choices(asked):
            raise Declined(f"Not run: the person chose not to sign in to {self._server}. Say what is missing.")
        shared = self._account.owner == grants.SHARED
        if refusal and refusal.scopes is not None:
            need = phrase("This needs more access to {server} than the sign-in gave.", server=self._server)
        elif grant:
            need = phrase("The sign-in to {server} has ended.", server=self._server)
        elif shared:
            need = phrase("This needs an admin to sign in to {server}.", server=self._server)
        else:
            need = phrase("This needs you to sign in to {server}.", server=self._server)
        question = SignInQuestion(**self._fields(self._id_for(f"sign_in {len(asked)}"), need), admin_only=shared)

        def ask(connection: Connection) -> list[Event]:
            # A call that was recorded as started needs a question of its own, which takes that record back.
            if not refusal and self._is_open(connection, question):
                return []
            grants.lock_sign_ins(connection, self._account.owner)  # a new sign-in sees the question, or is seen below
            events = questions.ask(connection, job_id, question)
            if self._working_grant(connection) not in (None, grant and grant.id):
                # There is a newer sign-in than the agent's tools know of. Going on gives it the tools afresh.
                events += questions.close(connection, job_id, question.id, "lifted")
            return events

        await self._session.journal.commit(ask)
        return Waiting(self._server)

    async def _ask_for_leave(self) -> Waiting | None:
        """One answer holds for the run or turn, until someone else gives it further instructions."""
        others, asked = self._state.instructed_by, self._asked(AccountQuestion)
        if "deny" in self._choices(asked):
            raise Declined(f"Not run: the person won't have their {self._server} account used for this. Do without it.")
        current = self._choices([question for question in asked if question.instructed_by == others])
        if "allow" in current:
            return None
        if not current:
            why = (
                phrase("{who} has given this work instructions too.", who=others[-1])
                if others
                else phrase("Others will see the result.")
            )
            text = joined([phrase("May I use your {server} account?", server=self._server), why])
            question = AccountQuestion(**self._fields(self._leave_id, text), instructed_by=others)
            job_id = self._session.journal.claim.id
            await self._session.journal.commit(
                lambda c: [] if self._is_open(c, question) else questions.ask(c, job_id, question)
            )
        return Waiting(self._server)

    @property
    def _leave_id(self) -> str:
        return self._id_for(f"account {len(self._state.instructed_by)}")

    def _involves_others(self) -> bool:
        """Whether someone else will read the result, or has had a say in the work."""
        policy = self._session.policy
        sent_on = isinstance(policy, Blueprint) and any(one.to and "finish" in one.on for one in policy.notify)
        return not self._session.requester.private or sent_on or bool(self._state.instructed_by)

    def _is_open(self, connection: Connection, like: Question) -> bool:
        """Whether a call beside this one has just asked the same."""
        waiting = questions.open_in(connection, self._session.journal.claim.id)
        return any((question.kind, question.server) == (like.kind, like.server) for question in waiting)

    def _asked(self, kind: type[Question]) -> list[Question]:
        return [one for one in self._state.questions.values() if isinstance(one, kind) and one.server == self._server]

    def _choices(self, asked: list[Question]) -> list[str | None]:
        """The answer to each question, or None while it is open."""
        return [answer.choice if (answer := self._state.answers.get(one.id)) else None for one in asked]

    def _fields(self, question_id: str, text: str) -> dict[str, Any]:
        session = self._session
        return {
            "id": question_id,
            "requester": session.requester,
            "expires_at": session.meter.budget.clock() + session.question_seconds,
            "thread": self._thread,
            "call": self._call,
            "server": self._server,
            "text": text,
        }
