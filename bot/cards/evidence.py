"""What a chat is shown of where an answer's figures came from."""

from collections.abc import Iterable, Sequence

from bot.cards.text import bold, lines, paragraphs, quoted
from engine.schema.trace import Finding
from purser_common.language import gettext, ngettext

MOST_NAMED = 6
MOST_LISTED = 100
Findings = Sequence[tuple[str, Finding]]  # each with the name of its document, or "" if it is in the answer


def tally(findings: Findings) -> str:
    """Such as "11 of 12 figures traced". A figure that is repeated counts once."""
    figures = {(one.text, one.traced) for _, one in findings if one.is_figure}
    if not figures:
        return ""
    traced = sum(traced for _, traced in figures)
    # Translators: the numbers in an answer that were found in its sources.
    return ngettext(
        "{traced} of {count} figure traced", "{traced} of {count} figures traced", len(figures), traced=traced
    )


def not_found(texts: Iterable[str]) -> str | None:
    named = [quoted(text, 80) for text in dict.fromkeys(texts)]
    if more := len(named[MOST_NAMED:]):
        named[MOST_NAMED:] = [ngettext("and {count} more", "and {count} more", more)]
    return "⚠ " + gettext("Not found in the sources: {texts}", texts="; ".join(named)) if named else None


def sources(findings: Findings) -> str:
    def entry(document: str, one: Finding) -> str:
        what = f"**{quoted(one.text, 120)}**"
        if document:
            # Translators: a figure or a quotation, and the file that it stands in.
            what = gettext("{text} in {document}", text=what, document=quoted(document, 60))
        return what

    def section(title: str, *, traced: bool) -> str | None:
        chosen = ((entry(document, one), one.where) for document, one in findings if one.traced == traced)
        entries = list(dict.fromkeys(chosen))
        more = len(entries[MOST_LISTED:])
        rest = ngettext("The console has {count} more.", "The console has {count} more.", more) if more else None
        listed = _by_place(entries[:MOST_LISTED]) if traced else [f"- {what}" for what, _ in entries[:MOST_LISTED]]
        return lines(title, *listed, rest) if entries else None

    missing = section("⚠ " + bold(gettext("Not found in any source or tool result")), traced=False)
    found = section(bold(gettext("Found in")), traced=True)
    return paragraphs(missing, found) or gettext("This answer has nothing to trace.")


def _by_place(entries: Iterable[tuple[str, str]]) -> list[str]:
    """One line for each place, since one long query often gives a whole table's figures."""
    found: dict[str, list[str]] = {}
    for what, where in entries:
        found.setdefault(where, []).append(what)
    return [f"- {'; '.join(things)}: {quoted(where, 300)}" for where, things in found.items()]
