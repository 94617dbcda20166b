"""A text that may vouch for a figure, a quotation or a link."""

from dataclasses import dataclass

from engine.schema.provenance import Literals

# How a finding names a value that only restates part of the work, by that part.
INTRODUCTIONS = {"condition": "a condition of ", "constant": "a constant in ", "title": "the title of "}


@dataclass(frozen=True)
class Evidence:
    name: str  # a file's name, an address, "the person's message", or a tool call in short
    text: str  # all of it, with the marks that the readers put before pages and sheets
    is_table: bool = False  # CSV or a workbook, so that a finding can name the cell
    arguments: str = ""  # what the model passed to the tool. A value that only echoes these is no evidence
    needs_inputs: bool = False  # no data went into it, so it counts only if it starts from a traced figure
    literals: Literals | None = None  # what the model wrote into it. It counts only if the inputs are traced
    titles: tuple[str, ...] = ()  # its own, which a text may put in quotation marks
    doubt: str = ""  # if set, it counts for nothing, and this says why
    decimal_mark: str = ""  # if that is known
