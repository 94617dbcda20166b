"""What the API takes and gives. The OpenAPI document is generated from these."""

from datetime import date, datetime
from typing import Any, Literal

from pydantic import Base64Bytes, Field

from engine.run.spending import Grouping
from engine.run.state import Phase
from engine.schema.blueprint import Blueprint
from engine.schema.question import Kind
from engine.values import Settings, Value

RunState = Literal["queued", "running", "waiting", "succeeded", "failed", "stopped"]


class Problem(Value):
    error: str = Field(description="What is wrong, in words for a person")
    code: str = Field("refused", description="What is wrong, for a program. More codes may be added")
    params: dict[str, str | int | float | None] = Field({}, description="The values that `error` mentions")


class BlueprintsQuery(Settings):
    archived: bool = Field(False, description="List the archived ones instead")


class RevisionQuery(Settings):
    revision: int | None = Field(None, ge=1, le=10**9, description="By default the newest")


class NewBlueprint(Settings):
    name: str
    settings: Blueprint = Field(default_factory=Blueprint)


class BlueprintChange(Settings):
    based_on: int = Field(description="The revision that was read. If it is no longer the newest, the answer is 409")
    settings: Blueprint = Field(description="All of them: a key that is left out gets its default")


class BlueprintStanding(Settings):
    name: str | None = Field(None, description="A new name")
    archived: bool | None = None


class StoredBlueprint(Value):
    name: str
    revision: int
    archived: bool
    settings: dict[str, Any] = Field(description="The keys of a Blueprint that are set")


class Blueprints(Value):
    blueprints: list[StoredBlueprint]


class Upload(Settings):
    name: str = Field(min_length=1)
    content_base64: Base64Bytes


class NewRun(Settings):
    objective: str
    blueprint: str = "default"
    cap_usd: float | None = Field(None, gt=0, strict=True, description="In place of the blueprint's cap")
    links: list[str] = Field([], description="Web pages to fetch as sources")
    files: list[Upload] = []
    to: str | None = Field(None, description="A chat to answer in too, such as slack:C0123ABCD")


class RunsQuery(Settings):
    q: str = Field("", description="Words of the objective, or a run's id")
    state: RunState | None = None
    blueprint: str = ""
    person: str = ""
    since: date | None = None
    until: date | None = None
    after: str = Field("", description="`next` from the page before")
    limit: int = Field(30, ge=1, le=200)


class RunSummary(Value):
    id: str
    objective: str
    state: RunState
    person: str
    blueprint: str
    revision: int
    created_at: datetime
    ended_at: datetime | None
    spent_usd: float = Field(description="Calls whose outcome is not known count at their reservation")
    billed_usd: float = Field(0, description="The part of it that is known to be charged")
    assumed_usd: float = Field(0, description="The part of it that is calls counted at their reservation")
    cap_usd: float


class Runs(Value):
    runs: list[RunSummary]
    next: str | None = Field(description="Pass it as `after` for older runs")


class RunNode(Value):
    id: str
    title: str
    depends_on: list[str]
    phase: Phase
    attempts: int
    reused: bool = Field(False, description="Whether a revision took it over from the earlier run, at no cost")
    output: str | None = Field(description="Only once it is verified")
    feedback: str = Field(description="Why it was last rejected or given up")


class OpenQuestion(Value):
    id: str
    kind: Kind
    choices: list[str]
    admin_only: bool
    expires_at: datetime
    amount_usd: float = Field(description="What `approve` adds to the cap or limit")
    text: str
    options: list[str]
    tool: str | None
    arguments: str | None = Field(description="The tool call's, as JSON")


class RunFile(Value):
    name: str
    url: str


class Fallback(Value):
    model: str = Field(description="The model that answered, by its name in the config")
    instead_of: str


class Outage(Value):
    reason: str
    until: datetime | None = Field(description="When the run gives up")


class Evidence(Value):
    """A figure, a quotation or a link in the answer, and where code found it."""

    text: str
    kind: str = Field(description="Such as amount, count, percentage, date, quotation or link")
    document: str = Field(description="The file that it stands in, or empty for the answer itself")
    start: int = Field(description="With `end`, its place in that text, in characters")
    end: int
    traced: bool
    where: str = Field(description="A file with its page or cell, an address, or a query")
    passage: str


class RunDetail(RunSummary):
    nodes: list[RunNode]
    questions: list[OpenQuestion]
    answer: str | None = Field(description="Markdown. It leaves out any node that is not verified")
    files: list[RunFile]
    reason: str = Field(description="Why it failed or was stopped")
    code: str = Field("", description="The same as `reason`, for a program. More codes may be added")
    params: dict[str, str | int | float | None] = Field({}, description="The values that `reason` mentions")
    pruned: bool = Field(description="Retention or an erasure has removed its nodes, its answer and its files")
    evidence: list[Evidence] = []
    fallbacks: list[Fallback] = []
    outage: Outage | None = Field(None, description="Set while the run waits for its model's provider")


class Decision(Settings):
    choice: Literal["approve", "allow", "allow_run", "deny", "reply"]
    text: str = Field("", description="For `reply`")


class Correction(Settings):
    text: str


class EventsQuery(Settings):
    after: int = Field(0, ge=0, le=10**9, description="The last `seq` seen. A `Last-Event-ID` header does the same")


class RunEvent(Value):
    """The data of each server-sent event but the last, which is named `end` and holds the run's state."""

    seq: int
    kind: str = Field(description="Such as Planned, NodeJudged, Asked or RunEnded. More may be added")
    at: datetime
    details: dict[str, Any]


class UsageQuery(Settings):
    by: Grouping = "day"
    since: date | None = Field(None, description="By default the first of this month")
    until: date | None = Field(None, description="By default today")
    budget: str | None = Field(None, min_length=1, description="Only what counted in this budget. For its managers")


class UsageRow(Value):
    key: str | None = Field(description="Null in the total, and for calls that have no blueprint, chat or budget")
    spent_usd: float
    billed_usd: float = Field(0, description="The part of it that is known to be charged")
    assumed_usd: float = Field(description="The part of it that is calls counted at their reservation")
    own_key_usd: float = Field(0, description="The part of `spent_usd` that went on people's own keys")
    written_off_usd: float = Field(0, description="Assumed once, and no longer a part of `spent_usd`")
    calls: int = Field(description="Every try")
    paid_calls: int = Field(0, description="Without those that were refused or written off in full")
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    month_end_usd: float | None = Field(None, description="Where it will end at this rate, if the period is this month")


class Usage(Value):
    since: date
    until: date
    total: UsageRow
    rows: list[UsageRow]


class NewWriteOff(Settings):
    since: date
    until: date | None = Field(None, description="By default today")
    model: str | None = Field(None, min_length=1, description="As `GET /usage?by=model` names it. By default all")
    bill_usd: float | None = Field(
        None,
        ge=0,
        le=1e9,
        strict=True,
        description="All that the provider charged for these calls. Without it, all that is assumed is written off",
    )


class WriteOff(Value):
    billed_usd: float = Field(description="Before the write-off")
    assumed_usd: float = Field(description="Before the write-off, and without open calls")
    written_off_usd: float
