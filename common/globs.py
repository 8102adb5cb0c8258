"""The one glob matcher, for rules, searches and ignore files."""

import re
from collections.abc import Callable, Iterable

MAX_ALTERNATIVES = 256


class BadPattern(ValueError):
    """The message says what is wrong with it."""


def glob_matcher(globs: Iterable[str], *, ignore_case: bool = False) -> Callable[[str], bool]:
    """Whether a path fits any of the globs. One with no slash fits a name at any depth. Hidden files count too."""
    from wcmatch import glob as wcmatch

    flags = wcmatch.GLOBSTAR | wcmatch.DOTGLOB | wcmatch.FORCEUNIX | (wcmatch.IGNORECASE if ignore_case else 0)

    def compiled(patterns: list[str]) -> re.Pattern[str]:
        # One expression for all is several times faster than wcmatch's own loop over them.
        return re.compile("|".join(wcmatch.translate(patterns, flags=flags, limit=0)[0]) or "(?!)")

    globs = list(globs)
    names = compiled([glob for glob in globs if "/" not in glob])
    paths = compiled([glob for glob in globs if "/" in glob])
    return lambda path: bool(names.match(path.rpartition("/")[2]) or paths.match(path))


def expand_braces(glob: str) -> list[str]:
    """`*.{js,ts}` gives `*.js` and `*.ts`."""
    import bracex

    try:
        return bracex.expand(glob, keep_escapes=True, limit=MAX_ALTERNATIVES)
    except (bracex.ExpansionLimitException, RecursionError) as error:
        raise BadPattern(f"its braces give more than {MAX_ALTERNATIVES} alternatives") from error


def escape(text: str, *, keep: str = "") -> str:
    """A glob for exactly this text, except that the wildcards in `keep` stay wild."""
    from wcmatch import glob as wcmatch

    return "".join(char if char in keep else wcmatch.escape(char, unix=True) for char in text)
