"""The knowledge base's tables, and full-text search over them."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from ...checkpoints.database import Database
from .passages import Passage
from .words import TOKENIZER, any_of, indexed, query_words

# Paths are bytes, since a file's name need not be text. Deleting a file deletes all that was made from it.
MIGRATIONS = {
    "files, passages and vectors": f"""
        CREATE TABLE roots (path BLOB PRIMARY KEY);
        CREATE TABLE files (id INTEGER PRIMARY KEY, path BLOB NOT NULL UNIQUE, stamp TEXT NOT NULL);
        CREATE TABLE passages (
            id INTEGER PRIMARY KEY AUTOINCREMENT, file INTEGER NOT NULL, line INTEGER, page INTEGER,
            heading TEXT NOT NULL, text TEXT NOT NULL
        );
        CREATE INDEX passages_by_file ON passages (file);
        CREATE VIRTUAL TABLE words USING fts5(title, body, tokenize = '{TOKENIZER}');
        CREATE TABLE vectors (passage INTEGER PRIMARY KEY, model TEXT NOT NULL, vector BLOB NOT NULL);
        CREATE TRIGGER file_deleted AFTER DELETE ON files BEGIN DELETE FROM passages WHERE file = old.id; END;
        CREATE TRIGGER passage_deleted AFTER DELETE ON passages BEGIN
            DELETE FROM words WHERE rowid = old.id;
            DELETE FROM vectors WHERE passage = old.id;
        END
    """,
}

# A search of a large index spends its time on the words that tell least, so it has budgets, counted in passages.
# Only the passages of the rarest words are scored, and the commonest words add nothing to a score.
_SCORED, _CONSULTED, _COMMON = 5_000, 30_000, 10_000
_RANKED = "SELECT rowid, -bm25(words) AS score FROM words WHERE words MATCH ? {} ORDER BY score DESC LIMIT ?"


def store(database: Database, path: Path, stamp: str, passages: Sequence[Passage]) -> bool:
    """Whether any text changed. A passage that is still there keeps its row, and so its vector."""
    with database.transaction() as sql:
        key = os.fsencode(path)
        sql.execute(
            "INSERT INTO files VALUES (NULL, ?, ?) ON CONFLICT (path) DO UPDATE SET stamp = ?", (key, stamp, stamp)
        )
        (file,) = sql.execute("SELECT id FROM files WHERE path = ?", (key,)).fetchone()
        old, changed = defaultdict(list), False
        for row, heading, text in sql.execute("SELECT id, heading, text FROM passages WHERE file = ?", (file,)):
            old[heading, text].append(row)
        for each in passages:
            if same := old[each.heading, each.text]:
                sql.execute("UPDATE passages SET line = ?, page = ? WHERE id = ?", (each.line, each.page, same.pop()))
                continue
            values = (file, each.line, each.page, each.heading, each.text)
            row = sql.execute("INSERT INTO passages VALUES (NULL, ?, ?, ?, ?, ?)", values).lastrowid
            words = (row, indexed(f"{path.stem} {each.heading}"), indexed(each.text))
            sql.execute("INSERT INTO words (rowid, title, body) VALUES (?, ?, ?)", words)
            changed = True
        gone = [(row,) for rows in old.values() for row in rows]
        sql.executemany("DELETE FROM passages WHERE id = ?", gone)
    return changed or bool(gone)


def drop(database: Database, table: str, paths: Iterable[Path]) -> None:
    with database.transaction() as sql:
        sql.executemany(f"DELETE FROM {table} WHERE path = ?", [(os.fsencode(path),) for path in paths])


def best_by_words(database: Database, text: str, limit: int) -> dict[int, float]:
    """Passage ids with their BM25 scores, where the best has 1."""
    count = "SELECT count(*) FROM (SELECT 1 FROM words WHERE words MATCH ? LIMIT ?)"
    counts = {word: database.rows(count, any_of([word]), _COMMON)[0][0] for word in query_words(text)}
    rare, words = _rarest(counts, _SCORED, at_least=1), _rarest(counts, _CONSULTED, at_least=3)
    ranked = []
    if len(rare) < len(words):
        # The plus keeps SQLite from running the outer match once for each row of the inner one.
        among = "AND +rowid IN (SELECT rowid FROM words WHERE words MATCH ?)"
        ranked = database.rows(_RANKED.format(among), any_of(words), any_of(rare), limit)
    if len(ranked) < limit:
        ranked = database.rows(_RANKED.format(""), any_of(words), limit)
    return {row: score / ranked[0][1] for row, score in ranked}


def _rarest(counts: dict[str, int], budget: int, at_least: int) -> list[str]:
    chosen = []
    for word in sorted(filter(counts.get, counts), key=counts.__getitem__):
        budget -= counts[word]
        if len(chosen) < at_least or (budget >= 0 and counts[word] < _COMMON):
            chosen.append(word)
    return chosen
