"""Search by meaning. Vectors are stored at one byte a dimension, and compared only with those of the same model."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...checkpoints.database import Database
from ...common.errors import PawlError
from ...models.embeddings import Embeddings, name_of

# Alibaba Cloud's limit on the texts in one request, which is the lowest of the usual providers.
_BATCH = 10
# Few enough rows to stay in the processor's cache while they are widened to floats.
_BLOCK = 512
_OURS = "model = ? AND length(vector) = ?"


class _Matrix(NamedTuple):
    """One model's stored vectors, a row for each passage in `ids`."""

    ids: np.ndarray
    rows: np.ndarray
    norms: np.ndarray
    passages_without: int


class Vectors:
    def __init__(self, database: Database, embeddings: Embeddings) -> None:
        self._database, self._embeddings, self._model = database, embeddings, name_of(embeddings)
        self._loaded: dict[object, _Matrix] = {}  # at most one, by the file's version

    def fill(self, on_progress: Callable[[int, int], None]) -> int:
        """Embed each passage that has no vector from this model, and return how many there were."""
        if not self._database.rows("SELECT 1 FROM passages LIMIT 1"):
            return 0
        # A server may put another model behind the same name.
        width = len(_checked(self._embeddings.embed_query("width")))
        lacking = f"SELECT id FROM passages WHERE id NOT IN (SELECT passage FROM vectors WHERE {_OURS})"
        missing = [row for (row,) in self._database.rows(lacking, self._model, width)]
        for done in range(0, len(missing), _BATCH):
            on_progress(done, len(missing))
            batch = missing[done : done + _BATCH]
            texts = f"SELECT id, heading, text FROM passages WHERE id IN ({','.join('?' * len(batch))})"
            rows = self._database.rows(texts, *batch)
            vectors = self._embeddings.embed_documents([f"{heading}\n{text}".strip() for _, heading, text in rows])
            with self._database.transaction() as sql:
                sql.executemany(
                    "INSERT OR REPLACE INTO vectors SELECT id, ?, ? FROM passages WHERE id = ?",
                    [(self._model, _packed(vector), row[0]) for row, vector in zip(rows, vectors, strict=True)],
                )
        return len(missing)

    def best(self, text: str, limit: int, also: list[int]) -> tuple[dict[int, float], int]:
        """Scores up to 1 for the nearest passages and for `also`; and how many passages have no vector."""
        query = _checked(self._embeddings.embed_query(text))
        ids, matrix, norms, lacking = self._load(len(query))
        if not len(ids):
            return {}, lacking
        blocks = [matrix[at : at + _BLOCK].astype(np.float32) @ query for at in range(0, len(ids), _BLOCK)]
        scores = np.concatenate(blocks) / norms
        nearest = np.argpartition(-scores, min(limit, len(ids) - 1))[:limit]
        # Models differ in how alike they find unrelated texts, so the last of the nearest sets the zero.
        low, high = scores[nearest].min(), scores[nearest].max()
        chosen = np.union1d(nearest, np.flatnonzero(np.isin(ids, also)))
        scaled = np.maximum(scores[chosen] - low, 0) / (high - low or 1)
        return dict(zip(ids[chosen].tolist(), scaled.tolist(), strict=True)), lacking

    def _load(self, width: int) -> _Matrix:
        """Kept in memory until this process or another changes the file."""
        with self._database.transaction() as sql:
            version = (sql.execute("PRAGMA data_version").fetchone(), sql.total_changes, width)
            if version not in self._loaded:
                self._loaded, ids, data = {}, [], bytearray()
                stored = f"SELECT passage, vector FROM vectors WHERE {_OURS}"
                for row, vector in sql.execute(stored, (self._model, width)):
                    ids.append(row)
                    data += vector
                matrix = np.frombuffer(data, np.int8).reshape(-1, width)
                norms = np.sqrt(np.einsum("ij,ij->i", matrix, matrix, dtype=np.float32)).clip(1)
                (passages,) = sql.execute("SELECT count(*) FROM passages").fetchone()
                self._loaded[version] = _Matrix(np.array(ids), matrix, norms, passages - len(ids))
            return self._loaded[version]


def _checked(vector: list[float]) -> np.ndarray:
    numbers = np.array(vector, np.float32)
    if numbers.ndim != 1 or not numbers.size or not np.isfinite(numbers).all():
        raise PawlError("The embedding model gave a vector that is empty or not finite. Try another model.")
    return numbers


def _packed(vector: list[float]) -> bytes:
    numbers = _checked(vector)
    return np.rint(numbers * 127 / (np.abs(numbers).max() or 1)).astype(np.int8).tobytes()
