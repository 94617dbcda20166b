"""One agent's history: a fold over its steps."""

from dataclasses import dataclass, field

from engine.events import Condensed, Measured, Observed, Prompted, Replied, Step, ToolStarted
from engine.model.messages import Message, ToolCall


@dataclass
class Exchange:
    """A prompt, or a reply with the results of its calls. History is only ever cut between two of these."""

    opening: Prompted | Replied
    started: set[str] = field(default_factory=set)
    results: dict[str, Observed] = field(default_factory=dict)
    rendered: list[Message] | None = None

    @property
    def calls(self) -> tuple[ToolCall, ...]:
        """A reply that was cut off may hold calls that parse and are still incomplete, so it has none."""
        opening = self.opening
        return opening.reply.calls if isinstance(opening, Replied) and opening.reply.finish == "stop" else ()

    @property
    def unanswered(self) -> list[ToolCall]:
        return [call for call in self.calls if call.id not in self.results]

    @property
    def images(self) -> tuple[str, ...]:
        if isinstance(self.opening, Prompted):
            return self.opening.images
        return tuple(image for result in self.results.values() for image in result.images)

    @property
    def size(self) -> int:
        """In characters, which is enough to decide when to condense."""
        text = self.opening.text if isinstance(self.opening, Prompted) else self.opening.reply.text
        return len(text) + sum(len(c.arguments) for c in self.calls) + sum(len(r.text) for r in self.results.values())


@dataclass
class Thread:
    system: str = ""
    summary: str = ""
    visible: list[Exchange] = field(default_factory=list)  # what the model still sees
    task: list[Exchange] = field(default_factory=list)  # everything since the latest task was given
    replies: int = 0  # in that task
    measured: Measured | None = None
    just_condensed: bool = False

    def apply(self, step: Step) -> None:
        match step:
            case Prompted() | Replied():
                self._open(step)
            case ToolStarted():
                self.task[-1].started.add(step.call_id)
            case Observed():
                self.task[-1].results[step.call_id] = step
                self.task[-1].rendered = None
            case Condensed():
                kept_task = [exchange for exchange in self.visible[: step.dropped] if exchange is self.task[0]]
                self.visible = [*kept_task, *self.visible[step.dropped :]]
                self.summary, self.measured, self.just_condensed = step.summary, None, True

    def _open(self, step: Prompted | Replied) -> None:
        if isinstance(step, Replied):
            self.replies += 1
            self.measured, self.just_condensed = step.measured, False
        elif step.purpose == "task":
            self.task, self.replies = [], 0
        if isinstance(step, Prompted) and step.system is not None:
            self.system = step.system
        exchange = Exchange(step)
        self.visible.append(exchange)
        self.task.append(exchange)

    def prompts(self, purpose: str) -> int:
        return sum(isinstance(e.opening, Prompted) and e.opening.purpose == purpose for e in self.task)

    def observations(self) -> list[tuple[ToolCall, Observed]]:
        return [(call, e.results[call.id]) for e in self.task for call in e.calls if call.id in e.results]
