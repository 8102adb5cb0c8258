"""Recall and speed of the knowledge base, beside LangChain's BM25 retriever and in-memory vector store.

The documents are the Debian Reference in English and Chinese, by Osamu Aoki and its translators (GPL-2+):
`apt-get install debian-reference-en debian-reference-zh-cn`. The questions are model-written and model-labelled.
"""

import argparse
import json
import os
import re
import resource
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from pawl.models.embeddings import name_of
from pawl.models.embeddings_local import LocalEmbeddings
from pawl.tools.knowledge.base import KnowledgeBase
from pawl.tools.knowledge.index import store
from pawl.tools.knowledge.passages import Passage
from pawl.tools.knowledge.words import indexed

# The even ones may be used for tuning; the odd ones are held out.
QUESTIONS = json.loads(Path(__file__).with_name("questions.json").read_bytes())
OURS = ["Pawl, text only", "Pawl, hybrid"]
THEIRS = ["BM25Retriever", "BM25Retriever, Pawl's words", "InMemoryVectorStore"]

Search = Callable[[str], list[str]]


def searcher(subject: str, file: Path) -> Search:
    """Every subject gets the passages and vectors in `file`, and returns five passages under their headings."""
    base = KnowledgeBase(file, LocalEmbeddings() if subject == "Pawl, hybrid" else None)
    if subject in OURS:
        return lambda question: [f"{hit.heading}\n{hit.text}" for hit in base.search(question)]
    texts = [f"{heading}\n{text}" for heading, text in base.database.rows("SELECT heading, text FROM passages")]
    if subject == "InMemoryVectorStore":
        from langchain_core.vectorstores import InMemoryVectorStore

        stored: Any = _Stored(base)
        retriever = InMemoryVectorStore.from_texts(texts, stored).as_retriever(search_kwargs={"k": 5})
    else:
        from langchain_community.retrievers import BM25Retriever

        words = str.split if subject == "BM25Retriever" else lambda text: indexed(text).split()
        retriever = BM25Retriever.from_texts(texts, preprocess_func=words, k=5)
    return lambda question: [document.page_content for document in retriever.invoke(question)]


class _Stored(LocalEmbeddings):
    """Saves embedding the passages a second time."""

    def __init__(self, base: KnowledgeBase) -> None:
        self._base = base

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        rows = self._base.database.rows("SELECT vector FROM vectors ORDER BY passage")
        return [[float(number) for number in memoryview(vector).cast("b")] for (vector,) in rows]


def answers(question: dict[str, str], passage: str) -> bool:
    """It is in the labelled section, in either language, and holds the labelled command or name."""
    heading, _, text = passage.partition("\n")
    return bool(re.search(rf"(^| > ){re.escape(question['section'])}\.\s", heading)) and question["holds"] in text


def recall(subject: str, file: Path) -> Iterator[float]:
    search = searcher(subject, file)
    english, chinese = (
        [any(answers(question, passage) for passage in search(question[language])) for question in QUESTIONS]
        for language in ("en", "zh")
    )
    return map(statistics.mean, (english, chinese, english + chinese, english[1::2] + chinese[1::2]))


def enlarge(small: KnowledgeBase, file: Path, size: int) -> None:
    """The real passages again and again, each time with its vector slightly moved."""
    import numpy as np

    rows = small.database.rows("SELECT text, heading, vector FROM passages JOIN vectors ON passage = id")
    large, random, model = KnowledgeBase(file), np.random.default_rng(0), name_of(LocalEmbeddings())
    with large.database.transaction() as sql:
        store(large.database, Path("/copies"), "", [Passage(*row[:2], line=1) for row in islice(cycle(rows), size)])
        for number, (*_, vector) in enumerate(islice(cycle(rows), size), 1):
            moved = (np.frombuffer(vector, np.int8) + random.integers(-3, 4, len(vector))).clip(-127, 127)
            sql.execute("INSERT INTO vectors VALUES (?, ?, ?)", (number, model, moved.astype(np.int8).tobytes()))
    large.close()


def speed(subject: str, file: Path) -> list[float]:
    """Median and 95th percentile in ms, by CPU time and by the clock, then this process's peak memory in MB."""
    search, cpu, clock = searcher(subject, file), [], []
    search("warm up 预热")
    for question in QUESTIONS[:: 1 if subject in OURS else 6]:
        for language in ("en", "zh"):
            cpu_start, clock_start = time.process_time(), time.perf_counter()
            search(question[language])
            cpu.append(1000 * (time.process_time() - cpu_start))
            clock.append(1000 * (time.perf_counter() - clock_start))
    spread = [statistics.quantiles(times, n=20, method="inclusive")[at] for times in (cpu, clock) for at in (9, 18)]
    return [*spread, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 10**6]


def in_own_process(function: Callable[..., Any], *arguments: Any) -> Any:
    # A fork server is small, whereas a spawned process would start with this one's peak memory.
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for the indexes, which later runs reuse")
    parser.add_argument("--documents", type=Path, default=Path("/usr/share/debian-reference"))
    parser.add_argument("--passages", type=int, default=100_000, help="the size that is timed; 0 for recall alone")
    options = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    chapters = [file for language in ("en", "zh-cn") for file in options.documents.glob(f"ch*.{language}.html")]
    if not chapters:
        parser.error(f"{options.documents} has no chapters. Install debian-reference-en and debian-reference-zh-cn.")
    small = KnowledgeBase(real := options.work / "real.db", LocalEmbeddings())
    small.add(sorted(chapters))
    print(f"{sum(small.list().values())} passages\n| Recall@5 | English | Chinese | All | Held out |")
    for subject in OURS + THEIRS:
        print("", subject, *(f"{share:.2f}" for share in recall(subject, real)), "", sep=" | ", flush=True)
    if not options.passages:
        return
    if not (large := options.work / f"{options.passages}.db").exists():
        enlarge(small, partial := options.work / f"{os.getpid()}.db", options.passages)
        partial.rename(large)
    print(f"\n{options.passages} passages\n| ms | CPU, median | CPU, 95% | Clock, median | Clock, 95% | Peak MB |")
    for subject in OURS + THEIRS:
        figures = in_own_process(speed, subject, large)
        print("", subject, *(f"{figure:,.0f}" for figure in figures), "", sep=" | ", flush=True)


if __name__ == "__main__":
    main()
