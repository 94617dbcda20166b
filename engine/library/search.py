"""Finds the passages that fit a query best, with work that doesn't grow with the library.

Ranking in the database would read every passage that has a common word. So the index gives a bounded list for each
term, those lists choose a hundred candidates, and only the candidates are read and ranked, by BM25.
"""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from sqlalchemy import ColumnElement, Connection, select

from engine.library import index, shelves, terms
from engine.library.index import MOST_POSTINGS, Condition
from engine.library.terms import TOPIC
from engine.store.tables import library_documents as documents
from engine.store.tables import library_passages as passages
from engine.store.tables import library_shelves

LONGEST_QUERY = 400
MOST_FOUND = 6
CANDIDATES = 100
SATURATION, LENGTH_WEIGHT = 1.2, 0.75  # BM25's usual k1 and b
TOPIC_BONUS = NEIGHBOUR_BONUS = 0.5  # as a share of the terms' own weight
BEGINNING_WEIGHT = 0.5  # of a word that only begins like the query's
FUSION_CONSTANT = 60  # the usual one for reciprocal ranks


@dataclass(frozen=True)
class Hit:
    document_id: str
    owner: str
    name: str
    link: str
    number: int
    place: str
    text: str

    @property
    def where(self) -> str:
        return f"{self.name}, {self.place}" if self.place else self.name


def by_words(connection: Connection, owners: Sequence[str], query: str, most: int = MOST_FOUND) -> list[Hit]:
    asked = terms.terms(query[:LONGEST_QUERY])
    wanted = terms.telling(asked)
    held = connection.execute(select(library_shelves).where(library_shelves.c.owner.in_(owners))).all()
    if not (wanted and held):
        return []
    tags, total = [shelves.tag(shelf.owner) for shelf in held], sum(shelf.passages for shelf in held)
    begun = terms.beginnings(wanted)
    having = _postings(connection, tags, wanted) | _postings(connection, tags, begun)
    shares = dict.fromkeys(wanted, 1.0) | dict.fromkeys(begun, BEGINNING_WEIGHT)
    weights = {term: share * _rarity(len(having[term]), total) for term, share in shares.items() if having[term]}

    rough: defaultdict[int, float] = defaultdict(float)
    for term, weight in weights.items():
        for ids, gain in ((having[term], weight), (having[TOPIC + term], weight * TOPIC_BONUS)):
            for passage_id in ids:
                rough[passage_id] += gain
    candidates = [passage_id for _, passage_id in heapq.nlargest(CANDIDATES, zip(rough.values(), rough, strict=True))]
    read = select(passages.c.id, passages.c.terms).join(documents, documents.c.id == passages.c.document_id)
    rows = connection.execute(read.where(passages.c.id.in_(candidates), _is_visible(owners))).all()
    average = sum(len(row.terms) for row in rows) / (len(rows) or 1)
    pairs = {f" {one} {other} ": weights.get(one, 0) + weights.get(other, 0) for one, other in pairwise(asked)}
    best = heapq.nlargest(most, rows, key=lambda row: (_score(row.terms, weights, pairs, average), -row.id))
    found = hits(connection, owners, passages.c.id.in_([row.id for row in best]))
    return [found[row.id] for row in best]


def hits(connection: Connection, owners: Sequence[str], which: ColumnElement[bool]) -> dict[int, Hit]:
    """The passages by their ids. Whatever an index says, only those of the owners' published documents are given."""
    about = (documents.c.id, documents.c.owner, documents.c.name, documents.c.link)
    query = select(passages.c.id, *about, passages.c.number, passages.c.place, passages.c.text)
    query = query.join(documents, documents.c.id == passages.c.document_id).where(which, _is_visible(owners))
    return {row[0]: Hit(*row[1:]) for row in connection.execute(query)}


def fused(*rankings: Iterable[Hit]) -> list[Hit]:
    """Merges rankings whose scores can't be compared, by reciprocal rank."""
    scores: Counter[Hit] = Counter()
    for ranking in rankings:
        for rank, hit in enumerate(ranking, 1):
            scores[hit] += 10**9 // (FUSION_CONSTANT + rank)
    return [hit for hit, _ in scores.most_common(MOST_FOUND)]


def _is_visible(owners: Sequence[str]) -> ColumnElement[bool]:
    # `IS TRUE` keeps SQLite off the owner's index, by which it would go through all of the owner's documents.
    return (documents.c.owner.in_(owners) & documents.c.key.is_not(None)).is_(True)


def _postings(connection: Connection, tags: Sequence[str], wanted: Sequence[str]) -> dict[str, set[int]]:
    """For each term and each topic, passages that have it: all of them, or for a common one those that matter most."""
    keys = [*wanted, *(TOPIC + term for term in wanted)]
    having = dict(zip(keys, index.postings(connection, [[tags, [key]] for key in keys]), strict=True))
    common = [term for term in wanted if len(having[term]) == MOST_POSTINGS]
    rare = [term for term in wanted if 0 < len(having[term]) < MOST_POSTINGS]
    # A common term's list is cut off, so it is asked for again: beside a rare term, and beside the other common ones.
    again: list[tuple[Sequence[str], Condition]] = [([term], [[term], rare]) for term in common if rare]
    if common[1:]:
        together = [[term] for term in common]
        again += [(common, together), (common, [*together, [TOPIC + term for term in common]])]
    found = index.postings(connection, [[tags, *condition] for _, condition in again])
    for (proven, _), ids in zip(again, found, strict=True):
        for term in proven:
            having[term] |= ids
    for term in common:
        having[term] |= having[TOPIC + term]
    return having


def _rarity(count: int, total: int) -> float:
    """BM25's weight of a term. A common one is not counted, and is taken to lie midway between the bounds."""
    frequency = count if count < MOST_POSTINGS else math.sqrt(MOST_POSTINGS * total)
    return math.log(1 + (max(total - frequency, 0) + 0.5) / (frequency + 0.5))


def _score(stored: str, weights: Mapping[str, float], pairs: Mapping[str, float], average_length: float) -> float:
    """BM25, with more for a term that the passage is about, and for two that stand together as in the query."""
    spaced, score = f"{stored} ", 0.0
    damping = SATURATION * (1 - LENGTH_WEIGHT + LENGTH_WEIGHT * len(stored) / average_length)
    for term, weight in weights.items():
        if count := spaced.count(f" {term} "):
            is_topic = f" {TOPIC}{term} " in spaced
            score += weight * (count * (SATURATION + 1) / (count + damping) + TOPIC_BONUS * is_topic)
    return score + NEIGHBOUR_BONUS * sum(weight for pair, weight in pairs.items() if pair in spaced)
