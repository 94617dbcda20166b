"""Traces a node's output or an answer, with its documents, and tells the reviewer what came of it."""

import asyncio
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from engine.agent.view import as_data
from engine.events import Delivery, Traced
from engine.files.sources.intake import text_of
from engine.files.writing import outline
from engine.run import grounds
from engine.run.grounds import Grounds
from engine.run.state import RunState
from engine.schema.plan import Verdict
from engine.schema.trace import Finding
from engine.services import Services
from engine.values import Refusal, shortened

DOCUMENTS = (".docx", ".pdf", ".pptx", ".odt", ".html", ".md", ".txt")
MOST_WITH_PASSAGES = 150  # in one event; further findings keep their place and lose only the passage
MOST_LISTED = 60  # for a reviewer, of each sort
QUICK_CHARS = 500  # so short a text is searched for figures without a thread
_ADVICE = {
    "quotation": "Copy the words exactly from a source, or take away the quotation marks if they are your own.",
    "link": "Give only an address that you fetched or that stands in a source.",
    "date": "Copy the date from a source, have calculate or a query work it out, or leave it out.",
}
_FIGURE_ADVICE = (
    "Copy the figure from a source, have calculate or a query work it out (a count of rows too), or leave it out. "
    "If you rounded it to end in zeros, say “about”. A target that is only your own proposal may be put in words."
)


async def traced(
    services: Services, run_id: str, state: RunState, node: str | None, text: str, files: Sequence[Delivery]
) -> Traced | None:
    """Returns None if there is nothing to trace. `node` is None for the composed answer."""
    from engine.tracing.trace import Claims  # here, since its patterns would slow every start

    documents = [file for file in files if file.name.lower().endswith(DOCUMENTS)]
    quick = Claims([text]) if not documents and len(text) <= QUICK_CHARS else None
    if quick is not None and not quick:
        return None
    read_grounds = cache(grounds.of_run(services, run_id, state))
    texts = {"": text} | await _texts_of(services, state, documents, read_grounds)

    def work() -> list[list[Finding]] | None:
        claims = quick or Claims(texts.values())
        return claims.trace(read_grounds().evidence) if claims else None

    if not (found := await asyncio.to_thread(work)):
        return None
    kept = dict(zip(texts, map(_for_storing, found), strict=True))
    return Traced(node=node, findings=kept.pop(""), documents={name: one for name, one in kept.items() if one})


def _for_storing(findings: Sequence[Finding]) -> tuple[Finding, ...]:
    bare = (one.model_copy(update={"passage": ""}) for one in findings[MOST_WITH_PASSAGES:])
    return (*findings[:MOST_WITH_PASSAGES], *bare)


async def _texts_of(
    services: Services, state: RunState, documents: Sequence[Delivery], read_grounds: Callable[[], Grounds]
) -> dict[str, str]:
    """The documents' texts by their names. A query's result that `table` saved needs no tracing, if that counts."""
    results = (pair for thread in state.threads.values() for pair in thread.observations())
    made_by = {file.path: call for call, result in results for file in result.files}
    share, texts = services.toolbox.capacity.share(state.start.requester.person), {}
    for file in documents:
        call = made_by.get(file.path)
        with suppress(Refusal):  # the reviewer's sample of it says that it can't be read
            if call and call.name == "write_document":
                texts[file.name] = await asyncio.to_thread(outline.text_of, json.loads(call.arguments)["markdown"])
            elif not (call and call.name == "table" and await asyncio.to_thread(_counts, file, read_grounds)):
                data = await asyncio.to_thread(Path.read_bytes, services.workspaces.path(file))
                texts[file.name] = await text_of(file.name, data, share)
    return {name: services.mask(text) for name, text in texts.items()}


def _counts(file: Delivery, read_grounds: Callable[[], Grounds]) -> bool:
    origin = read_grounds().checked([file.path])[file.path]
    return origin.has_data and not origin.literals.inputs


def rejection(trace: Traced | None) -> Verdict | None:
    """The verdict of `evidence = "strict"`, if anything was not found. It says how to mend each."""
    by_advice: dict[str, list[str]] = {}
    for name, one in _missing(trace).items():
        by_advice.setdefault(one.why or _ADVICE.get(one.kind, _FIGURE_ADVICE), []).append(name)
    lines = [f"- {'; '.join(names)}. {advice}" for advice, names in by_advice.items()]
    feedback = "\n".join(["Not found in any source or tool result that counts:", *lines])
    return Verdict(passed=False, feedback=feedback) if lines else None


def for_reviewer(trace: Traced | None) -> list[str]:
    if trace is None:
        return []
    # Quotations come first, since a reviewer who can't find one takes it for invented.
    in_order = sorted((one for _, one in trace.everything if one.traced), key=lambda one: one.is_figure)
    found = list(dict.fromkeys(f"{one.text} ({one.where}): {one.passage}".removesuffix(": ") for one in in_order))
    parts = []
    if found:
        label = "where code found its figures, quotations and links; check that each is used in the same sense"
        parts.append(as_data(label, "\n\n".join(found[:MOST_LISTED])))
    if missing := [f"{name}. {one.why}" if one.why else name for name, one in _missing(trace).items()]:
        label = "what code found in no source or tool result; reject it unless it is sure knowledge or plainly follows"
        parts.append(as_data(label, "\n".join(missing)))
    return parts


def _missing(trace: Traced | None) -> dict[str, Finding]:
    """The findings that were not traced, by how they are named to a model."""
    missing = [(document, one) for document, one in (trace.everything if trace else ()) if not one.traced]
    named = {shortened(one.text, 200) + (document and f" (in {document})"): one for document, one in missing}
    return dict(list(named.items())[:MOST_LISTED])
