"""Traces the figures, quotations and links of a text to its evidence. It blocks, so a server calls it in a thread."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from engine.schema.trace import Finding
from engine.tracing.arguments import Echoes, with_literals
from engine.tracing.claims import Claim, DateClaim, NumberClaim, TextClaim
from engine.tracing.date_search import look_for_dates
from engine.tracing.document import Document
from engine.tracing.evidence import Evidence
from engine.tracing.inputs import Inputs
from engine.tracing.links import look_for_links
from engine.tracing.markdown import find_claims
from engine.tracing.number_search import NumberSearch
from engine.tracing.quotations import look_for_quotations
from engine.tracing.restated import Restated, Work, whole_shares

__all__ = ["Claims", "Evidence", "trace", "trace_all", "traced_inputs"]

_ECHO = "which only repeats what was typed. Take it from a source, or have a query work it out"
_NOT_A_LIMIT = "If you mean that, word it as a limit, with “over”, “since” or a sign such as >. It is not a result"


def trace(text: str, evidence: Sequence[Evidence]) -> list[Finding]:
    """One finding for each figure, quotation and link in a Markdown text, in the text's order."""
    return trace_all([text], evidence)[0]


def trace_all(texts: Sequence[str], evidence: Sequence[Evidence]) -> list[list[Finding]]:
    """Traces several texts, and reads the evidence once."""
    return Claims(texts).trace(evidence)


def traced_inputs(literals: Sequence[str], evidence: Sequence[Evidence]) -> set[str]:
    """Those of a calculation's inputs that the evidence holds."""
    inputs = Inputs(literals)
    _weigh(inputs.claims, evidence)
    return set(filter(inputs.is_traced, literals))


class Claims:
    """What some texts assert. It is false if they assert nothing, so that a caller need not collect evidence."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._texts = [(text, find_claims(text)) for text in texts]

    def __bool__(self) -> bool:
        return any(claims for _, claims in self._texts)

    def trace(self, evidence: Sequence[Evidence]) -> list[list[Finding]]:
        """The findings of each text. Call it only once."""
        everything = [claim for _, claims in self._texts for claim in claims]
        weighed = _weigh(everything, evidence) if everything else []
        work = Work([one for one in weighed if not one.doubt])
        findings: dict[Claim, Finding] = {}
        for text, claims in self._texts:
            totals = whole_shares(text, claims)
            for claim in claims:
                restated = None if claim.place else totals.get(claim) or work.restated(text, claim)
                findings[claim] = _finding(text, claim, restated)
        for claim, why in _reasons([claim for claim in everything if not findings[claim].traced], weighed, work):
            findings[claim] = findings[claim].model_copy(update={"why": why})
        return [[findings[claim] for claim in claims] for _, claims in self._texts]


class _Search:
    def __init__(self, claims: Sequence[Claim], evidence: Sequence[Evidence]) -> None:
        self._numbers = NumberSearch([claim for claim in claims if isinstance(claim, NumberClaim)], evidence)
        self._dates = [claim for claim in claims if isinstance(claim, DateClaim)]
        self._quotations = [claim for claim in claims if isinstance(claim, TextClaim) and claim.kind == "quotation"]
        self._links = [claim for claim in claims if isinstance(claim, TextClaim) and claim.kind == "link"]

    def look_in(self, evidence: Evidence, echoes: Echoes) -> None:
        document = Document(evidence)
        self._numbers.look_in(document, echoes)
        look_for_dates(self._dates, document, echoes)
        look_for_quotations(self._quotations, document, echoes)
        look_for_links(self._links, document, echoes)


def _weigh(claims: list[Claim], evidence: Sequence[Evidence]) -> list[Evidence]:
    """Looks for the claims in the evidence that counts. Returns all the evidence, with a doubt on the rest."""
    weighed = list(map(with_literals, evidence))
    inputs = Inputs(
        literal
        for one in weighed
        if one.literals
        for literal in one.literals.inputs or (one.literals.constants if one.needs_inputs else ())
    )
    search = _Search([*claims, *inputs.claims], weighed)
    for index, one in enumerate(weighed):
        # The evidence is read in order, so the inputs have so far been looked for only in what came earlier.
        if doubt := one.doubt or (one.literals and inputs.doubt(one.literals, has_data=not one.needs_inputs)):
            weighed[index] = replace(one, doubt=doubt)
        else:
            search.look_in(one, Echoes(one))
    return weighed


def _reasons(missing: list[Claim], evidence: Sequence[Evidence], work: Work) -> Iterable[tuple[Claim, str]]:
    """Why each claim was not accepted, for those that do stand somewhere."""
    if not missing:
        return
    search, no_echoes = _Search(missing, evidence), Echoes(Evidence("", ""))
    for one in reversed(evidence):  # the latest try is the one to mend
        if one.doubt or one.arguments:
            search.look_in(one, no_echoes)
    for claim in missing:
        if claim.place:
            seen = claim.place.document.evidence
            yield claim, f"It stands only in the result of {seen.name}, {seen.doubt or _ECHO}."
        elif condition := work.condition(claim):
            yield claim, f"It is only {condition.where}. {_NOT_A_LIMIT}."


def _finding(text: str, claim: Claim, restated: Restated | None) -> Finding:
    said = text[claim.start : claim.end]
    finding = Finding(text=said, kind=claim.kind, start=claim.start, end=claim.end, traced=False)
    if restated:
        found = {"role": restated.role, "where": restated.where, "exact": restated.literal}
    elif claim.place:
        document, start, end = claim.place
        where = document.where(start) if end else document.evidence.name
        found = {"where": where, "passage": document.passage(start, end), "exact": _exact(claim)}
    else:
        return finding
    return finding.model_copy(update={"traced": True, **found})


def _exact(claim: Claim) -> str:
    if not isinstance(claim, NumberClaim) or claim.value is None or (figure := claim.wanted.figure).is_year:
        return ""
    return f"{claim.value.scaleb(figure.scale):,f}{'%' if figure.is_percentage else ''}"
