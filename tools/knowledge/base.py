"""The knowledge base: the user's documents as passages, found by their words and, with a model, by their meaning."""

import builtins
import os
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from ...checkpoints.database import Database
from ...common.errors import PawlError, StorageError, UsageError
from ...common.events import notice
from ...common.extras import how_to_get
from ...common.text import NotText, well_formed
from ...models.embeddings import Embeddings
from ...policy.redaction.secret_files import is_secret_file
from ..documents.read import NoReader
from ..files.walk import walk_files
from .index import MIGRATIONS, best_by_words, drop, store
from .passages import READER_VERSION, read_passages
from .words import MAX_QUERY_CHARS

if TYPE_CHECKING:
    from ..traits import Builtin
    from .vectors import Vectors

MAX_HITS = 100
# How many passages each kind of search puts forward.
_CANDIDATES = 50
_SECRET = "its name marks it as secret."

AnyPath = str | os.PathLike[str]
# Takes "reading" or "embedding", how many files or passages are done, and how many there are.
OnProgress = Callable[[str, int, int], None]


@dataclass(frozen=True)
class Hit:
    path: str
    line: int | None
    page: int | None
    heading: str
    text: str
    score: float

    @property
    def source(self) -> str:
        place = f"page {self.page}" if self.page else f"line {self.line}"
        return well_formed(f"{self.path}, {place}" + (f" ({self.heading})" if self.heading else ""))


@dataclass
class Changes:
    """Numbers of files, but for `embedded`, which counts passages. `skipped` gives the reason for each path."""

    added: int = 0
    updated: int = 0
    unchanged: int = 0
    removed: int = 0
    embedded: int = 0
    skipped: dict[str, str] = field(default_factory=dict)


class KnowledgeBase:
    """`secrets` are exact values to mask, besides whatever looks like a key."""

    def __init__(self, path: AnyPath, embeddings: Embeddings | None = None, *, secrets: Iterable[str] = ()) -> None:
        self.database = Database(path, MIGRATIONS)
        self._embeddings, self._secrets = embeddings, tuple(secrets)

    def add(self, paths: AnyPath | Iterable[AnyPath] = (), on_progress: OnProgress | None = None) -> Changes:
        """Bring these files and folders up to date; with none, all that were ever added. Each file is stored whole."""
        progress, changes = on_progress or (lambda *_: None), Changes()
        known, roots = self._stamps(), self._roots()
        given = [paths] if isinstance(paths, str | os.PathLike) else [*paths]
        chosen = self._accepted(given, [*known, *roots], changes) if given else roots
        # An ignored file stays in its folder's index if it was once added by name.
        walked = dict.fromkeys([*chosen, *_under(chosen, roots)])
        files = dict.fromkeys(file for root in walked for file in self._files_in(root, changes))
        gone = [path for path in _under(chosen, known) if path not in files]
        drop(self.database, "files", gone)
        changes.removed = len(gone)
        for done, path in enumerate(files):
            progress("reading", done, len(files))
            self._refresh(path, known.get(path), changes)
        if self._vectors:
            try:
                changes.embedded = self._vectors.fill(lambda done, total: progress("embedding", done, total))
            except StorageError:
                raise
            except PawlError as error:
                raise type(error)(f"{error} The text is indexed; add it again to embed the rest.") from error
        return changes

    def search(self, text: str, limit: int = 5) -> builtins.list[Hit]:
        """The best passages first. No text is special, and only the first `MAX_QUERY_CHARS` count."""
        if not 1 <= limit <= MAX_HITS:
            raise UsageError(f"The limit must be from 1 to {MAX_HITS}.")
        text, candidates = well_formed(text[:MAX_QUERY_CHARS]), max(limit, _CANDIDATES)
        scores = Counter(best_by_words(self.database, text, candidates))
        scores.update(self._best_by_meaning(text, candidates, [*scores]))
        found = "SELECT path, line, page, heading, text FROM passages p JOIN files f ON f.id = file WHERE p.id = ?"
        return [
            Hit(os.fsdecode(path), line, page, heading, passage, round(score, 4))
            for row, score in scores.most_common(limit)
            for path, line, page, heading, passage in self.database.rows(found, row)
        ]

    def list(self) -> dict[str, int]:
        """Each file's path, with its number of passages."""
        counts = "SELECT path, (SELECT count(*) FROM passages WHERE file = files.id) FROM files ORDER BY path"
        return {os.fsdecode(path): passages for path, passages in self.database.rows(counts)}

    def remove(self, *paths: AnyPath) -> int:
        """Erase these files and folders from the index, and return the number of files."""
        known, roots, chosen = self._stamps(), self._roots(), []
        for path in paths:
            # A link inside a folder is indexed under its own name.
            forms = [_absolute(path), _real(path)]
            if not (held := [form for form in forms if _under([form], [*known, *roots])]):
                raise UsageError(f"{path} is not in the knowledge base. `pawl kb list` shows what is.")
            chosen.append(held[0])
        with self.database.transaction() as sql:
            drop(self.database, "roots", _under(chosen, roots))
            drop(self.database, "files", gone := _under(chosen, known))
            # Until it is merged, the index still holds the words of deleted rows.
            sql.execute("INSERT INTO words (words) VALUES ('optimize')")
        self.database.scrub()
        return len(gone)

    def is_empty(self) -> bool:
        return not self.database.rows("SELECT 1 FROM passages LIMIT 1")

    def tool(self, page_chars: int = 8000) -> "Builtin":
        """`search_knowledge`, whose result is never longer than `page_chars`."""
        from ..traits import Builtin

        def search_knowledge(query: str) -> str:
            """Search the user's documents."""
            page = ""
            for hit in self.search(query):
                entry = f"[{hit.source}]\n{hit.text}\n\n"
                if not page or len(page) + len(entry) <= page_chars:
                    page += entry
            return (page.rstrip() or "No passage matches. Try other words.")[:page_chars]

        return Builtin.of(search_knowledge, metadata={"read_only": True, "paged": True})

    def close(self) -> None:
        self.database.close()

    @cached_property
    def _vectors(self) -> "Vectors | None":
        if self._embeddings is None:
            return None
        if not find_spec("numpy"):
            raise UsageError(how_to_get("embeddings", "Search by meaning"))
        from .vectors import Vectors

        return Vectors(self.database, self._embeddings)

    def _best_by_meaning(self, text: str, limit: int, also: builtins.list[int]) -> dict[int, float]:
        if not text.strip() or self.is_empty() or not self._vectors:
            return {}
        try:
            scores, lacking = self._vectors.best(text, limit, also)
        except PawlError as error:
            notice(f"{error} Searching by words alone.")
            return {}
        if lacking:
            notice(f"Passages with no vector from this model: {lacking:,}. Run `pawl kb add`.")
        return scores

    def _stamps(self) -> dict[Path, str]:
        return {Path(os.fsdecode(path)): stamp for path, stamp in self.database.rows("SELECT path, stamp FROM files")}

    def _roots(self) -> builtins.list[Path]:
        return [Path(os.fsdecode(path)) for (path,) in self.database.rows("SELECT path FROM roots")]

    def _accepted(self, given: Iterable[AnyPath], known: Iterable[Path], changes: Changes) -> builtins.list[Path]:
        roots = []
        for path in given:
            root = _real(path)
            if not os.path.exists(root) and not _under([root], known):
                raise UsageError(f"There is no file or folder {path}. Check the path.")
            if is_secret_file(_absolute(path)) or is_secret_file(root):
                changes.skipped[str(_absolute(path))] = _SECRET
            elif os.path.exists(root) and not (root.is_dir() or root.is_file()):
                changes.skipped[str(root)] = "a pipe, socket or device."
            else:
                roots.append(root)
        with self.database.transaction() as sql:
            sql.executemany("INSERT OR IGNORE INTO roots VALUES (?)", [(os.fsencode(root),) for root in roots])
        return roots

    def _files_in(self, root: Path, changes: Changes) -> Iterable[Path]:
        own = str(self.database.path)

        def skip(path: Path) -> bool:
            if is_secret_file(path):
                changes.skipped[str(path)] = _SECRET
            elif not os.access(path, os.R_OK):
                changes.skipped[str(path)] = "cannot be read: no permission, or a broken link."
            return str(path) in changes.skipped or str(path).startswith(own)

        return walk_files(root, skip=skip) if os.path.exists(root) and not skip(root) else ()

    def _refresh(self, path: Path, old_stamp: str | None, changes: Changes) -> None:
        try:
            status = path.stat()
            # The change time moves even when a copy keeps the size and the date.
            stamp = f"{READER_VERSION} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
            passages = None if stamp == old_stamp else read_passages(path, self._secrets)
        except NoReader as error:
            # Nothing is wrong with the file, so what was indexed of it stays.
            changes.skipped[str(path)] = str(error)
            return None
        except (OSError, NotText) as error:
            changes.skipped[str(path)] = f"{error.strerror}." if isinstance(error, OSError) else str(error)
            changes.removed += old_stamp is not None
            return drop(self.database, "files", [path])
        changed = passages is not None and store(self.database, path, stamp, passages)
        if old_stamp is None:
            changes.added += 1
        elif changed:
            changes.updated += 1
        else:
            changes.unchanged += 1
        return None


def _absolute(path: AnyPath) -> Path:
    if not os.fspath(path) or "\0" in os.fspath(path):
        raise UsageError(f"{path!r} is not a path. Name a file or a folder.")
    return Path(os.path.abspath(os.path.expanduser(path)))


def _real(path: AnyPath) -> Path:
    return Path(os.path.realpath(_absolute(path)))


def _under(folders: Iterable[Path], paths: Iterable[Path]) -> list[Path]:
    """Those of `paths` that are one of `folders`, or lie in one."""
    starts = tuple(os.path.join(folder, "") for folder in folders)
    return [path for path in paths if os.path.join(path, "").startswith(starts)]
