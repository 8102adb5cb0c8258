"""Words for SQLite's full-text search, in English and Chinese. Its own tokenizers cannot find 报销 in a sentence.

Create the table with `tokenize = '{TOKENIZER}'`, store `indexed(text)`, and match `any_of(query_words(question))`.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import pairwise

TOKENIZER = "porter unicode61 remove_diacritics 2"
MAX_QUERY_CHARS = 2000
MAX_QUERY_WORDS = 64

# Chinese, Japanese and Korean characters.
_CJK = "\u3007\u3041-\u3096\u30a1-\u30fa\u30fc\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7a3\U00020000-\U000323af"
_RUN = re.compile(f"([{_CJK}]+)|[^\\W_{_CJK}]+")
_WRAPPED = re.compile(f"(?<=[{_CJK}])[ \t]*\n[ \t]*(?=[{_CJK}])")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_ENGLISH_FILLER = """
    a about am an and any are as at be been but by can could did do does for from had has have how i if in into is it
    its me my of on or our s should so t than that the their them then there these they this to was we were what when
    where which who why will with would you your
"""
_FILLER = frozenset([*_ENGLISH_FILLER.split(), *"的了吗呢吧啊是在和与或把被我你它这那个有要想能"])
_ASKING = re.compile("请问|为什么|什么|怎么样|怎么办|怎么|怎样|如何|哪些|哪个|哪里|是否|有没有|能不能|可以")


def indexed(text: str) -> str:
    """The text as words with spaces between them: for Chinese, every character and every pair of neighbours."""
    return " ".join(_words(_WRAPPED.sub("", text)))


def query_words(text: str) -> list[str]:
    """The distinct words to look for. Words such as "how" and 什么 count only where there are no others."""
    text = text[:MAX_QUERY_CHARS]
    telling = [word for word in _words(_ASKING.sub(" ", text)) if word not in _FILLER]
    return list(dict.fromkeys(telling or _words(text)))[:MAX_QUERY_WORDS]


def any_of(words: Iterable[str]) -> str:
    """A MATCH expression in which nothing is an operator. With no words, it matches nothing."""
    return " OR ".join(f'"{word}"' for word in words) or '""'


def _words(text: str) -> Iterator[str]:
    for run in _RUN.finditer(unicodedata.normalize("NFKC", text)):
        word = run[0]
        if run[1]:
            yield from map("".join, pairwise(word))
            yield from word
        else:
            yield word.casefold()
            if not word.islower() and len(parts := _HUMP.split(word)) > 1:
                yield from map(str.casefold, parts)
