"""What tracing found out about one figure, quotation or link."""

from collections.abc import Iterable

from engine.schema.worded import Worded

MOST_PASSED_ON = 500


class Finding(Worded):
    text: str
    kind: str  # amount, count, percentage, date, quotation or link
    start: int  # with `end`, its place in the traced text
    end: int
    traced: bool
    where: str = ""  # such as "fees.csv, row 2, column fee" or "report.pdf, page 14"
    passage: str = ""  # the evidence around the match
    exact: str = ""  # a number before the text rounded it, as in "4,170,000" for "$4.2 million"
    role: str = ""  # "condition", "constant", "title" or "total", if it restates the work and stands in no source
    why: str = ""  # if it is not traced and yet stands somewhere: why that doesn't count, and what to do

    @property
    def is_figure(self) -> bool:
        return self.kind not in ("quotation", "link")


def passed_on(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """The traced ones, which later work may repeat. If there are too many, the first are kept."""
    kept: dict[tuple[str, str], Finding] = {}
    for one in findings:
        if one.traced and len(kept) < MOST_PASSED_ON:
            kept.setdefault((one.role, one.exact or one.text), one.model_copy(update={"passage": ""}))
    return tuple(kept.values())
