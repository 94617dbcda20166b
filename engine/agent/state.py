"""The state that runs and conversations both fold from their journals."""

from collections import defaultdict

from engine.agent.thread import Thread
from engine.events import Answered, Asked, BackOnline, Event, FellBack, Question, Steered, Step, WentOffline


class JobState:
    def __init__(self) -> None:
        self.threads: defaultdict[str, Thread] = defaultdict(Thread)
        self.questions: dict[str, Question] = {}
        self.answers: dict[str, Answered] = {}
        self.allowed_tools: set[str] = set()  # those allowed with "Allow for this run"
        self.fallbacks: dict[str, FellBack] = {}  # keyed by the model that answered
        self.offline: WentOffline | None = None  # the wait for a failing provider, while it lasts
        self._steered_by: list[str] = []  # people other than the requester

    @property
    def waits_for_provider(self) -> bool:
        return self.offline is not None

    @property
    def open_questions(self) -> list[Question]:
        return [question for question in self.questions.values() if question.id not in self.answers]

    @property
    def expired(self) -> bool:
        return any(answer.choice == "expired" for answer in self.answers.values())

    @property
    def instructed_by(self) -> tuple[str, ...]:
        """Who, besides the requester, has steered the job or answered an agent's question: a name for each time."""
        replies = (answer for answer in self.answers.values() if answer.choice == "reply" and answer.by_other)
        return (*self._steered_by, *(answer.by for answer in replies))

    def apply(self, event: Event) -> None:
        match event:
            case Step():
                self.threads[event.thread].apply(event)
            case WentOffline():
                self.offline = event
            case BackOnline():
                self.offline = None
            case FellBack():
                self.fallbacks[event.model] = event
            case Steered(by_other=True):
                self._steered_by.append(event.by)
            case Asked():
                self.questions[event.question.id] = event.question
                self.answers.pop(event.question.id, None)
                self._take_back_start(event.question)
            case Answered() if event.question_id in self.questions:
                self.answers[event.question_id] = event
                call = self.questions[event.question_id].call
                if event.choice == "allow_run" and call:
                    self.allowed_tools.add(call.name)

    def _take_back_start(self, question: Question) -> None:
        """A call that was refused for want of a sign-in had no effect, so it is made again afterwards."""
        thread = self.threads.get(question.thread)  # a fold of milestones has none
        if question.kind == "sign_in" and question.call and thread and thread.task:
            thread.task[-1].started.discard(question.call.id)
