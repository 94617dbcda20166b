"""How a channel asks for its section of the config in `purser init`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, get_args

from pydantic import BaseModel, SecretStr

from channels.commands import Commands

__all__ = ["Interview", "Question", "required_questions"]


@dataclass(frozen=True)
class Question:
    """Asks for one key of the section."""

    key: str
    label: str
    secret: bool = False  # the answer is not shown as it is typed
    variable: str = ""  # if the environment has this variable, the config can refer to it in place of an answer
    default: str | None = None  # what an empty answer means. With "", the key is then left out
    parse: Callable[[str], Any] = str  # makes the value to write. The text of its ValueError is shown


class Interview(Protocol):
    """The conversation with whoever runs `purser init`. It fills in one channel's section."""

    section: dict[str, Any]  # what will be written. A channel may also set keys here itself
    public_url: str | None  # where the gateway will be reached, if that was given
    commands: Commands
    interactive: bool  # false if the answers are piped in, and so were written before the questions were seen

    def tell(self, text: str) -> None:
        """Shows instructions, such as where a token comes from."""

    def yes(self, question: str, *, default: bool) -> bool:
        """Asks for a yes or a no."""

    def answer(self, question: Question) -> Any:
        """Asks for something that is not added to `section`, such as a password with which to get a token."""

    def ask(self, *questions: Question, assuming: Mapping[str, Any] | None = None) -> None:
        """Asks until the channel's `Settings` take the answers and its `check` passes, and adds them to `section`.

        `assuming` stands in for required keys that a later call will ask for. It is not written.
        """


def required_questions(channel: str, settings: type[BaseModel]) -> list[Question]:
    """Returns a question for each key that has no default, labelled with the field's description or its name."""
    questions = []
    for name, field in settings.model_fields.items():
        if field.is_required():
            secret = SecretStr in (field.annotation, *get_args(field.annotation))
            label = field.description or name.replace("_", " ").capitalize()
            variable = f"{channel}_{name}".upper().replace("-", "_") if secret else ""
            questions.append(Question(field.alias or name, label, secret=secret, variable=variable))
    return questions
