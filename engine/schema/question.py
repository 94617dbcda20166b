"""The questions that a job can wait on: one class for each kind, told apart by `kind`.

To add a kind, write its class here and list it in `Kind` and `AnyQuestion`. The type checker then asks for its wording
in bot/cards/questions.py.
"""

from typing import Any, ClassVar, Literal, Self, cast, get_args

from pydantic import ModelWrapValidatorHandler, model_validator

from engine.money import dollars
from engine.requester import Requester
from engine.schema.limit import Limit
from engine.schema.messages import ToolCall
from engine.schema.worded import Worded
from engine.values import NeedsAdmin, Refusal
from purser_common.language import phrase

Kind = Literal["cap", "pause", "limit", "consent", "input", "sign_in", "account"]
# A person gives the first five. The last three close a question that nobody answered.
Choice = Literal["approve", "allow", "allow_run", "deny", "reply", "lifted", "expired", "withdrawn"]


class Question(Worded):
    """What all questions have. Building or reading one gives the subclass for its `kind`."""

    choices: ClassVar[tuple[Choice, ...]] = ()  # what a person may answer
    shared: ClassVar[bool] = False  # whether many jobs ask it under one id, and it can be answered after they move on

    id: str
    kind: Kind
    requester: Requester
    expires_at: float
    admin_only: bool = False
    # The stored form has the fields below in every question. Each subclass says which of them it needs.
    limit: Limit | None = None
    ceiling: int = 0  # the limit's, with its raises so far
    spent: int = 0
    needed: int = 0  # the next call's worst case
    least: int = 0  # the same at the call's lowest token limit, where that is known
    amount: int = 0  # what an approval adds to the ceiling
    assumed: int = 0  # the part of `spent` that is calls counted at their reservation
    shortfall: int = 0  # an estimate of how much more than the cap a run needs to finish
    thread: str = ""  # the agent that asks
    call: ToolCall | None = None
    text: str = ""
    options: tuple[str, ...] = ()
    server: str = ""  # the MCP server whose sign-in is asked for, or would be used
    instructed_by: tuple[str, ...] = ()  # the other people who had given the job instructions by then

    def __new__(cls, **fields: Any) -> Self:
        return super().__new__(cast("type[Self]", _class_for(fields)) if cls is Question else cls)

    @model_validator(mode="wrap")
    @classmethod
    def _read_as_its_kind(cls, data: Any, read: ModelWrapValidatorHandler[Self]) -> Self:
        if cls is Question and isinstance(data, dict) and (kind := _class_for(data)) is not Question:
            return cast("Self", kind.model_validate(data))
        return read(data)

    def may_answer(self, by: Requester) -> bool:
        if self.server and not self.admin_only:  # not even an admin decides about another's account
            return by.person == self.requester.person
        return by.admin or (by.person == self.requester.person and not self.admin_only)

    def require_may_answer(self, by: Requester) -> None:
        if self.may_answer(by):
            return
        if self.admin_only:
            raise NeedsAdmin(phrase("Only an admin can approve this."))
        if self.server:
            raise Refusal(
                phrase("Only {who} can answer this, since it is their account.", who=self.requester.label),
                code="not_yours",
            )
        raise Refusal(phrase("Only {who} or an admin can answer this.", who=self.requester.label), code="not_yours")

    @property
    def audit_detail(self) -> str:
        """What an answer decides, for the audit log."""
        return self.call.name if self.call else ""


class MoneyQuestion(Question):
    """The next call doesn't fit `limit`. An approval adds `amount` to it."""

    choices = ("approve",)

    limit: Limit

    @property
    def audit_detail(self) -> str:
        raised = f"budget {self.limit.budget}" if self.limit.budget else self.kind
        return f"+{dollars(self.amount)} on the {raised}" if self.amount else ""


class CapQuestion(MoneyQuestion):
    """Asks to raise a run's cap."""

    kind: Literal["cap"] = "cap"


class PauseQuestion(MoneyQuestion):
    """Asks whether a conservative run may use the rest of a cap that can't be raised."""

    kind: Literal["pause"] = "pause"


class LimitQuestion(MoneyQuestion):
    """Asks an admin, or one of the limit's approvers, to raise a daily or monthly limit for the current period."""

    shared = True

    kind: Literal["limit"] = "limit"
    admin_only: bool = True

    def may_answer(self, by: Requester) -> bool:
        return by.person in self.limit.approvers or super().may_answer(by)

    def require_may_answer(self, by: Requester) -> None:
        if self.limit.approvers and not self.may_answer(by):
            if self.limit.budget:
                raise NeedsAdmin(phrase("Only an admin or one of this budget's managers can approve this."))
            raise NeedsAdmin(phrase("Only an admin or one of this limit's approvers can approve this."))
        super().require_may_answer(by)


class ConsentQuestion(Question):
    """Asks whether a tool call may be made."""

    choices = ("allow", "allow_run", "deny")

    kind: Literal["consent"] = "consent"
    call: ToolCall


class InputQuestion(Question):
    """An agent's own question: `text`, with any `options` to choose from."""

    choices = ("reply",)

    kind: Literal["input"] = "input"


class SignInQuestion(Question):
    """Waits for a sign-in to `server`, which lifts it. With `admin_only`, that is the shared one."""

    choices = ("deny",)

    kind: Literal["sign_in"] = "sign_in"
    call: ToolCall

    def may_answer(self, by: Requester) -> bool:
        return by.person == self.requester.person or super().may_answer(by)


class AccountQuestion(Question):
    """Asks whether the requester's own account at `server` may be used for work that involves other people."""

    choices = ("allow", "deny")

    kind: Literal["account"] = "account"
    call: ToolCall


AnyQuestion = (
    CapQuestion | PauseQuestion | LimitQuestion | ConsentQuestion | InputQuestion | SignInQuestion | AccountQuestion
)
_CLASSES: dict[str, type[Question]] = {each.model_fields["kind"].default: each for each in get_args(AnyQuestion)}


def _class_for(fields: dict[str, Any]) -> type[Question]:
    """The subclass with this tag. A question that lacks what its kind needs stays a plain `Question`."""
    found = _CLASSES.get(str(fields.get("kind")), Question)
    required = (name for name, field in found.model_fields.items() if field.is_required())
    return found if all(fields.get(name) is not None for name in required) else Question
