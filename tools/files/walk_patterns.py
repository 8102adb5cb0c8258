"""What a search looks for, and what a walk leaves out. A model or a cloned folder may have written any of it."""

import math
import re
import time
from collections.abc import Callable
from functools import lru_cache
from itertools import groupby

from ...common.globs import BadPattern, expand_braces, glob_matcher

# Takes a relative path and whether it is a folder. True: ignored; False: included again by a `!` rule;
# None: no rule names it.
IgnoreRules = Callable[[str, bool], bool | None]

MATCH_SECONDS = 1
_MAX_UNROLLED_CHARS = 200_000
# Lines are tried in blocks of this size: one call a line is slow, and `[^;]*` would backtrack across a larger block.
_BLOCK_CHARS = 2000
# Git skips a line with an empty name, a stray backslash or an open bracket, where wcmatch would make sense of it.
_FITS_NOTHING = re.compile(r"//|\\$|\[[^][]*$")


class LineRegex:
    """A regular expression that matches within a line, and raises TimeoutError where it would backtrack for long."""

    def __init__(self, pattern: str) -> None:
        import regex

        _check_cost(pattern)
        # A leading `.*` finds no further line, and takes quadratic time.
        pattern = re.sub(r"^(\(\?i\))?\.\*\??(?![*+?{])", r"\1", pattern)
        try:
            self._search = regex.compile(pattern, regex.MULTILINE, cache_pattern=False).search
        except (regex.error, ValueError, OverflowError, RecursionError) as error:
            raise BadPattern(str(error)) from error

    def find(self, text: str, at: int = 0) -> int | None:
        """Where the first match starts, from the line that begins at `at`."""
        # After a final line end there is no further, empty line.
        last = len(text) - text.endswith("\n")
        deadline = time.monotonic() + MATCH_SECONDS
        while at <= last:
            if time.monotonic() > deadline:
                raise TimeoutError
            end = line_end(text, min(at + _BLOCK_CHARS, last))
            if match := self._search(text, at, end, timeout=MATCH_SECONDS):
                end = line_end(text, match.start())
                # A match that runs on into the next line counts only if its first line matches alone.
                if match.end() <= end or (match := self._search(text, match.start(), end, timeout=MATCH_SECONDS)):
                    return match.start()
            at = end + 1
        return None


def line_end(text: str, at: int) -> int:
    return text.find("\n", at) % (len(text) + 1)


def _check_cost(pattern: str) -> None:
    """The timeout covers neither compiling, which writes every repeat out, nor the memory that recursion takes."""
    bare = re.sub(r"\\[^1-9]", "_", pattern)
    if unsupported := re.search(r"\\[1-9]|\(\?(?!P?<\w|[aimsu-]*[:)]).?", bare):
        raise BadPattern(f"{unsupported[0]} is not supported")
    # Only the repeats of groups can nest, and so multiply.
    of_groups = math.prod(int(count or 1) + 1 for count in re.findall(r"\)(?:\+|\{(\d+))", bare))
    longest = max(map(int, re.findall(r"(?<!\))\{(\d+)", bare)), default=0)
    if len(bare) * of_groups * (longest + 1) > _MAX_UNROLLED_CHARS:
        raise BadPattern("its repetition counts are too large")


def search_glob(glob: str) -> Callable[[str], bool]:
    """As a line of an ignore file, but with `{a,b}`. The matcher takes a relative path."""
    if glob.count("{") != glob.count("}"):
        raise BadPattern("a brace is left open")
    fits = glob_matcher(_anchored(re.sub(r"^\./", "/", each)) for each in expand_braces(glob))
    return lambda path: fits(f"/{path}")


@lru_cache(maxsize=256)
def ignore_rules(text: str) -> IgnoreRules:
    lines = [_unpadded(line) for line in text.replace("\r\n", "\n").split("\n") if not line.startswith("#")]
    lines = [line for line in lines if line and not _FITS_NOTHING.search(re.sub(r"\\.", "_", line))]
    runs = []
    # The last rule that fits decides, so neighbours of the same sign can be tried as one.
    for is_exception, run in groupby(reversed(lines), key=lambda line: line.startswith("!")):
        globs = [line.removeprefix("!") for line in run]
        fits = glob_matcher(_anchored(glob) for glob in globs if not glob.endswith("/"))
        fits_folder = glob_matcher(_anchored(glob[:-1]) for glob in globs if glob.endswith("/"))
        runs.append((not is_exception, fits, fits_folder))

    def verdict(path: str, is_folder: bool) -> bool | None:
        for ignores, fits, fits_folder in runs:
            if fits(f"/{path}") or (is_folder and fits_folder(f"/{path}")):
                return ignores
        return None

    return verdict


def _unpadded(line: str) -> str:
    bare = line.rstrip(" ")
    return line[: len(bare) + bare.endswith("\\")]


def _anchored(glob: str) -> str:
    """As in git, a slash anywhere ties a glob to the top folder."""
    return "/" + glob.removeprefix("/") if "/" in glob else glob
