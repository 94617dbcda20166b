"""Where a tool's result came from. The tool records it, and tracing decides from it what the result may vouch for."""

from typing import Literal

from engine.values import Value


class Passage(Value):
    """A part of a result that has an origin of its own."""

    where: str  # as the person is told it, such as "handbook.pdf, page 14"
    text: str
    path: str = ""  # set if it is from a file in the workspace


class Literals(Value):
    """The values that a model wrote into a formula, a query or a script, by the part that they play."""

    inputs: tuple[str, ...] = ()  # they go into the result, so each needs a source
    constants: tuple[str, ...] = ()  # they go into the result too, but are common knowledge
    conditions: tuple[str, ...] = ()  # they only choose rows


class Provenance(Value):
    """The default suits a tool that brings in text from outside: its result counts, unless it echoes the call."""

    # "computed" is worked out from the files in `read` and the `literals` alone. "typed" is the model's own words.
    # "preview" is a glimpse of pages that have not been read.
    kind: Literal["found", "computed", "typed", "preview"] = "found"
    passages: tuple[Passage, ...] = ()  # if there are any, they count in place of the result's text
    read: tuple[str, ...] = ()  # paths in the workspace
    wrote: tuple[str, ...] = ()  # files or folders that it made from the same things as its result
    literals: Literals = Literals()
    titles: tuple[str, ...] = ()  # of the charts and documents that it made


class Origin(Value):
    """What went into a file in the workspace, over all the calls that led to it."""

    has_data: bool = False  # something other than a model's words
    typed: tuple[str, ...] = ()  # what models wrote in those calls, which the file may echo
    literals: Literals = Literals()
