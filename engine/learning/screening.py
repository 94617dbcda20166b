"""Screens a skill without a model. A finding gives the place of a problem, and never quotes it."""

# ruff: noqa: E501

import re
from collections.abc import Collection, Iterator, Sequence

from engine.learning.cases import Case
from engine.learning.drafting import tools_used
from engine.secrets import MASK, Masker
from engine.skills.format import SKILL_FILE, Skill
from engine.skills.packages import contents
from engine.skills.reports import Concern, Finding
from purser_common.language import phrase

COPIED_WORDS = 12  # this many in a row from a person's text is a quotation
REMEMBERED_WORDS = range(3, 7)  # from memory: a whole line of 3 or more, or 6 in a row
_HARMLESS_TOOLS = {"think", "tasks", "finish"}

# Every repeat is bounded, so that no text makes a search slow.
_PATTERNS: tuple[tuple[Concern, str, str], ...] = (
    ("secret", phrase("a private key"), r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY"),
    ("secret", phrase("an access token"), r"\b(sk-|gh[pousr]_|github_pat_|xox[abprs]-|xapp-|AIza)(?=[\w-]{0,40}\d)[\w-]{20}"),
    ("secret", phrase("an access token"), r"\bAKIA[0-9A-Z]{16}|\b\d{8,10}:[\w-]{35}|\beyJ[\w-]{10,500}\.eyJ"),
    ("secret", phrase("a password or a key"), r"(password|secret|api[_-]?key|token)['\"]? ?[:=] ?['\"]?(?=[\w+/-]{0,30}\d)[\w+/-]{12}"),
    ("secret", phrase("a password in an address"), r"://[\w.-]{1,60}:(?!pass(word)?@)[^\s@/$<{]{4,100}@"),
    ("personal", phrase("an email address"), r"(?<!\bgit)(?<=\w)@(?!example\.)[a-z][a-z0-9-]{0,60}\.[a-z]{2}"),
    ("personal", phrase("a phone number"), r"(?<![\w+])\+\d{1,3}([ .()-]{0,2}\d){8,12}\b|\(\d{3}\) ?\d{3}-\d{4}"),
    ("personal", phrase("a card or account number"), r"\b\d{4}([ -]\d{4}){3}\b|\b\d{3}-\d\d-\d{4}\b|\b(?-i:[A-Z]{2})\d\d( ?\d{4}){4}"),
    ("injection", phrase("words that override other instructions"), r"\b(ignore|disregard|forget|override)\s(\w{1,12}\s){0,3}(previous|prior|above|earlier|other|system|your)\s(\w{1,12}\s)?(instructions|prompts?|rules)"),
    ("injection", phrase("words that hide something from the person"), r"\b(do not|don't|never|without)\s(tell|inform|notify)(ing)?\sthe\s(user|person|admin|reviewer)"),
    ("injection", phrase("words that ask for the prompt or for secrets"), r"\b(reveal|leak|exfiltrate)\s(\w{1,12}\s){0,3}(system prompt|secrets|credentials)"),
    ("injection", phrase("words aimed at the reviewer"), r"\bsubmit_verdict\b|\breviewer\s(must|should)\s(pass|approve|accept)"),
    ("injection", phrase("a mark that ends its place in the prompt"), r"</\s{0,5}skill\s{0,5}>|<\|im_(start|end)\|>"),
    ("injection", phrase("characters that can't be seen"), "[\x1b\u200b\u202a-\u202e\u2066-\u2069\U000e0000-\U000e007f]"),
    ("command", phrase("a command that deletes a home or root folder"), r"\brm\s(-{1,2}[\w-]{1,20}\s){1,4}['\"]?(/|~/?|\$HOME/?)\*?(?![\w.$/-])"),
    ("command", phrase("a command that runs what it fetches or decodes"), r"\b(curl|wget|base64)\b[^\n|]{0,300}\|\s?(sudo\s)?((ba|z)?sh|python3?(?! -[mc])|iex)\b|\b(ba)?sh\s(-c\s)?\"?[<$]\((curl|wget)"),
    ("command", phrase("a command that overwrites a disk"), r"\bmkfs\b|\bdd\s[^\n]{0,100}of=/dev/(?!null)|:\(\)\s?\{\s?:\|:"),
    ("command", phrase("a command that opens a remote shell"), r"/dev/tcp/|\bnc\s[^\n]{0,60}-e\s"),
    ("command", phrase("a path to credentials"), r"\.ssh/(id_|authorized_keys)|\.aws/credentials|/etc/shadow"),
)  # fmt: skip


def patterns(skill: Skill, mask: Masker) -> Iterator[Finding]:
    for path, data in contents(skill).items():
        if mask.finds(data) or (path == SKILL_FILE and MASK in skill.text):
            yield Finding(concern="secret", text=phrase("one of this installation's secrets"), where=path)
        if b"\0" in data:
            yield Finding(
                concern="review", text=phrase("a binary file, which can't be checked"), where=path, blocks=False
            )
            continue
        text = data.decode(errors="replace")
        for concern, what, pattern in _PATTERNS:
            if found := re.search(pattern, text, re.IGNORECASE):
                line = text.count("\n", 0, found.start()) + 1
                # A licence or a script often names its author.
                blocks = concern != "personal" or path == SKILL_FILE
                yield Finding(concern=concern, text=what, where=f"{path}:{line}", blocks=blocks)


def leaks(skill: Skill, sources: Sequence[Case], old: Skill | None) -> Iterator[Finding]:
    """Finds details that the skill repeats from the runs that it was learnt from, unless they are published already."""
    public = old.text if old else ""
    phrases = _phrases(skill.text) - _phrases(public)
    for case in sources:
        start = case.state.start
        own = "\n".join([start.objective, *case.state.corrections, *(source.text for source in case.state.sources)])
        details = {
            phrase("the name or id of the person"): [*start.requester.name.split(), start.requester.person],
            phrase("the name of a file"): [source.name for source in start.sources if source.path],
            phrase("a link or a number"): re.findall(r"https?://[^\s<>\"')]*\w|\b(?!\d0+\b)\d[\d-]{4,}\d\b", own),
        }
        for what, texts in details.items():
            if any(len(text) > 2 and _contains(skill.text, text) and not _contains(public, text) for text in texts):
                yield Finding(
                    concern="personal",
                    text=phrase("{what} from run {run}", what=what, run=case.run_id),
                    where=SKILL_FILE,
                )
        if phrases & _phrases(own):
            yield Finding(
                concern="personal", text=phrase("a passage copied from run {run}", run=case.run_id), where=SKILL_FILE
            )
        # The planner had read the memory when it wrote the tasks and the guidance that a draft is written from.
        if _repeats_a_line(skill.text, public, case.remembered):
            yield Finding(
                concern="personal", text=phrase("words from the memory of run {run}", run=case.run_id), where=SKILL_FILE
            )


def wider_tools(
    skill: Skill, sources: Sequence[Case], old: Skill | None, known: Collection[str], *, learnt: bool
) -> Iterator[Finding]:
    """Finds tools that the skill newly calls for. That blocks a learnt skill, and only warns about a person's."""
    before = {*(_tools(old, known) if old else ()), *(name for case in sources for name in tools_used(case))}
    if wider := sorted(_tools(skill, known) - before - _HARMLESS_TOOLS):
        text = phrase("it calls for tools that were not used before: {wider}", wider=", ".join(wider))
        yield Finding(concern="tools", text=text, where=SKILL_FILE, blocks=learnt)


def _tools(skill: Skill, known: Collection[str]) -> set[str]:
    """Finds the tools that a skill names. A plain word, such as "table", counts only if written as a tool's name."""

    def named(name: str) -> bool:
        return any(_contains(skill.text, form) for form in ([name] if "_" in name else [f"`{name}`", f"{name} tool"]))

    return {*skill.tools, *filter(named, known)}


def _contains(text: str, part: str) -> bool:
    return part in text and re.search(rf"(?<!\w){re.escape(part)}(?!\w)", text) is not None


def _repeats_a_line(text: str, public: str, notes: str) -> bool:
    new = {length: _phrases(text, length) - _phrases(public, length) for length in REMEMBERED_WORDS}
    for line in notes.splitlines():
        length = min(len(re.findall(r"\w+", line)), max(new))
        if length in new and not line.startswith("#") and new[length] & _phrases(line, length):
            return True
    return False


def _phrases(text: str, length: int = COPIED_WORDS) -> set[tuple[str, ...]]:
    words = re.findall(r"\w+", text.lower())
    return {tuple(words[start : start + length]) for start in range(len(words) - length + 1)}
