"""Stores passages' embeddings, and finds those that are nearest to a query's.

A vector is kept twice: as a bit for each dimension, which a search reads of every passage, and as a byte for each,
which it reads only of the nearest by those bits.
"""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection, delete, func, insert, select, tuple_

from engine.library import search, shelves
from engine.library.search import Hit
from engine.library.shelves import Document
from engine.model.catalog import Model
from engine.store.base import Store
from engine.store.tables import library_documents as documents
from engine.store.tables import library_passages as passages
from engine.store.tables import library_vectors as vectors

if TYPE_CHECKING:
    from numpy.typing import NDArray

BATCH = 32  # passages in one call and one row; the smallest limit among common servers
CANDIDATES = 60

Key = tuple[str, int]  # a document's id, and a passage's number in it


def put(document: Document, first: int, model: Model, made: Sequence[Sequence[float]], connection: Connection) -> None:
    import numpy

    if not shelves.is_stored(connection, document):  # it was removed during the call
        return
    matrix = numpy.array(made, dtype=numpy.float32)
    scaled = numpy.rint(matrix * 127 / numpy.abs(matrix).max(axis=1, keepdims=True).clip(min=1e-12))
    blobs = {"signs": numpy.packbits(matrix > 0, axis=1).tobytes(), "vectors": scaled.astype(numpy.int8).tobytes()}
    key = {"document_id": document.id, "first": first}
    connection.execute(delete(vectors).filter_by(**key))
    connection.execute(insert(vectors).values(**key, size=len(made), model=model.settings.model, **blobs))


def missing(connection: Connection, document: Document, model: Model) -> list[int]:
    """The first passage of each batch that this model has not embedded."""
    done = connection.scalars(select(vectors.c.first).filter_by(document_id=document.id, model=model.settings.model))
    return sorted(set(range(0, document.passages, BATCH)) - set(done))


def unembedded(connection: Connection, model: Model) -> list[Document]:
    """The documents that lack any of this model's embeddings."""
    own = (vectors.c.document_id == documents.c.id) & (vectors.c.model == model.settings.model)
    done = select(func.coalesce(func.sum(vectors.c.size), 0)).where(own).scalar_subquery()
    lacking = select(documents).where(documents.c.key.is_not(None), done < documents.c.passages)
    return [Document(**row._mapping) for row in connection.execute(lacking)]


async def signs_of(store: Store, owners: Sequence[str], model: Model) -> Sequence[Any]:
    """The rows that `nearest` searches. If there are none, a query needs no embedding."""
    query = (
        select(vectors.c.document_id, vectors.c.first, vectors.c.size, vectors.c.signs)
        .join(documents, documents.c.id == vectors.c.document_id)
        .where(documents.c.owner.in_(owners), documents.c.key.is_not(None), vectors.c.model == model.settings.model)
    )
    return await store.read(lambda connection: connection.execute(query).all())


async def nearest(
    store: Store, owners: Sequence[str], signs: Sequence[Any], query: Sequence[float], most: int
) -> list[Hit]:
    if not (near := await asyncio.to_thread(_nearest_by_signs, signs, query)):
        return []
    batches = {(document_id, number - number % BATCH) for document_id, number in near}
    wanted = vectors.c.document_id.in_({document_id for document_id, _ in near})
    whole = select(vectors).where(wanted, tuple_(vectors.c.document_id, vectors.c.first).in_(batches))
    rows = await store.read(lambda connection: connection.execute(whole).all())
    best = (await asyncio.to_thread(_by_cosine, rows, query))[:most]
    among = passages.c.document_id.in_({document_id for document_id, _ in best})  # so that SQLite uses the index
    which = among & tuple_(passages.c.document_id, passages.c.number).in_(best)
    found = await store.read(lambda connection: search.hits(connection, owners, which))
    return sorted(found.values(), key=lambda hit: best.index((hit.document_id, hit.number)))


def _nearest_by_signs(rows: Sequence[Any], query: Sequence[float]) -> list[Key]:
    import numpy

    own = numpy.packbits(numpy.array(query) > 0)
    # A server can begin to give another number of dimensions under the same name.
    if not (rows := [row for row in rows if len(row.signs) == row.size * len(own)]):
        return []
    signs = numpy.frombuffer(b"".join(row.signs for row in rows), numpy.uint8).reshape(-1, len(own))
    ends = numpy.cumsum([row.size for row in rows])
    near = numpy.argsort(numpy.bitwise_count(signs ^ own).sum(axis=1), kind="stable")[:CANDIDATES]
    places = zip(near, numpy.searchsorted(ends, near, side="right"), strict=True)
    return [(rows[row].document_id, rows[row].first + rows[row].size - int(ends[row] - at)) for at, row in places]


def _by_cosine(rows: Sequence[Any], query: Sequence[float]) -> list[Key]:
    import numpy

    scored: list[tuple[float, Key]] = []
    for row in (row for row in rows if len(row.vectors) == row.size * len(query)):
        matrix: NDArray[Any] = numpy.frombuffer(row.vectors, numpy.int8).reshape(row.size, -1).astype(numpy.float32)
        cosines = matrix @ numpy.array(query) / numpy.linalg.norm(matrix, axis=1).clip(min=1)
        scored += ((float(cosine), (row.document_id, number)) for number, cosine in enumerate(cosines, row.first))
    return [key for _, key in sorted(scored, reverse=True)]
