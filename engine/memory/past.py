"""What a person or a group has asked and been answered, and a search of it that every database can do."""

import re
import unicodedata
from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, case, exists, insert, select

from engine.memory import curated
from engine.store.prepared import Prepared
from engine.store.tables import memories, past

MOST_SEARCHED = 50_000  # of one owner's exchanges, each a message and its answer
LONGEST_TEXT = 8000  # characters kept of each of the two
MOST_WORDS = 8
MOST_FOUND = 5
EXCERPT = 500

# Every turn ends with this statement, so it is built once, and checks for an erasure itself.
_GIVEN = {column.name: bindparam(column.name, type_=column.type) for column in past.c if not column.primary_key}
_ERASED_SINCE = exists().where(memories.c.owner == _GIVEN["owner"], memories.c.forgotten_at >= _GIVEN["at"])
_RECORD = Prepared(insert(past).from_select(list(_GIVEN), select(*_GIVEN.values()).where(~_ERASED_SINCE)))
_ACCENTS = re.compile("[\u0300-\u036f]")


@dataclass(frozen=True)
class Exchange:
    at: float
    run_id: str | None
    asked: str
    answered: str


@dataclass(frozen=True)
class Found:
    exchanges: list[Exchange]  # cut down to the part that matches
    complete: bool  # whether the search went all the way back


def record(connection: Connection, owner: str, exchange: Exchange) -> None:
    """Stores an exchange, unless it began before its owner's memory was erased."""
    asked, answered = (curated.tidy(text[:LONGEST_TEXT]) for text in (exchange.asked, exchange.answered))
    texts = {"asked": asked, "answered": answered, "folded": _folded(f"{asked}\n{answered}")}
    curated.lock_memory(connection, owner)  # or an erasure that is under way would miss this exchange
    _RECORD.send(connection, owner=owner, at=exchange.at, run_id=exchange.run_id, **texts)


def search(connection: Connection, owner: str, query: str, *, among: int = MOST_SEARCHED) -> Found:
    """Finds the exchanges with the most of the query's words, newest first. An empty query finds the newest."""
    words = sorted(dict.fromkeys(re.findall(r"\w+", _folded(query[:500]))), key=len, reverse=True)[:MOST_WORDS]
    own, newest = past.c.owner == owner, past.c.id.desc()
    too_old = connection.scalar(select(past.c.id).where(own).order_by(newest).offset(among).limit(1))
    searched = select(past).where(own, past.c.id > (too_old or 0)).limit(MOST_FOUND)
    matches = [past.c.folded.contains(word, autoescape=True) for word in words]
    # Requiring every word can stop at the first few rows, while ranking has to read them all.
    rows = connection.execute(searched.where(*matches).order_by(newest)).all()
    if not rows and len(words) > 1:
        first, *others = (case((match, 1), else_=0) for match in matches)
        score = sum(others, first + 0)
        rows = connection.execute(searched.where(score > 0).order_by(score.desc(), newest)).all()
    found = [Exchange(row.at, row.run_id, _excerpt(row.asked, words), _excerpt(row.answered, words)) for row in rows]
    return Found(found, complete=too_old is None)


def _folded(text: str) -> str:
    return _ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold()))


def _excerpt(text: str, words: list[str]) -> str:
    if len(text) <= EXCERPT:
        return text
    folded = _folded(text)
    place = next((folded.index(word) for word in words if word in folded), 0)
    # Folding may change the length, so the place is counted back in the original's characters.
    seen = index = 0
    while seen < place:
        seen += len(_folded(text[index]))
        index += 1
    start = max(0, min(index - EXCERPT // 3, len(text) - EXCERPT))
    return ("…" if start else "") + text[start : start + EXCERPT] + ("…" if start + EXCERPT < len(text) else "")
