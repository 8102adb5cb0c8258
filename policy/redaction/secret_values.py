"""Finds keys, tokens and passwords in text. A masked line cannot be rewritten, so ordinary code must not match.

Text comes as files of any format, search hits, diffs and logs, so nothing is parsed and nothing depends on a line's
start. A secret is a known value, has the shape of a key, or is a literal that is given to a secret's name.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from ...common.secret_names import CHINESE_STEMS, STEMS, WHOLE_STEMS, Kind, kind_of, may_be_secret
from .secret_formats import key_shapes, private_keys

Span = tuple[int, int]

# Shorter values are stand-ins such as "EMPTY" or "ollama", and masking them would garble ordinary text.
MIN_KNOWN_CHARS = 8
MIN_PASSWORD_CHARS = 6
MIN_KEY_CHARS = 16
# So much of a value is read to judge it. This bounds the work for each name.
_JUDGED_CHARS = 300

_QUOTE = r"""(?:\\?["'`])"""
# With its indent, and whatever a search or a diff puts in front of it.
_NEXT_LINE = r"(?:\r?\n[^\n]{0,200}?)"
# From the end of a name, X, to its value, Y.
_LINK = re.compile(
    rf"""
      # name="X" value="Y", or a variable "X" with its default
      (?P<field>{_QUOTE}?(?:,|[ ]\{{)?{_NEXT_LINE}?[ ]{_QUOTE}?(?:value|default){_QUOTE}?[ ]{{0,9}}[:=][ ]?)
      # <X>Y</X>, <name>X</name><value>Y</value>
    | (?P<element>(?:{_QUOTE}?>|</(?:key|name)>{_NEXT_LINE}?[ ]?<(?:string|value)>)(?:<!\[CDATA\[)?)
      (?=[^<\n]{{1,300}}(?:</|]]>))
      # define("X", "Y")
    | (?P<argument>{_QUOTE},[ ]?(?:default=)?)(?={_QUOTE})
      # setX("Y"), X || "Y", X == "Y"
    | (?:\(|(?:{_QUOTE}[])])?[ ](?:\|\||\?\?|or|===?|<-)[ ])(?={_QUOTE})
      # X = Y, "X": Y, X: str = "Y", and YAML's X: | with Y below it
    | (?:{_QUOTE}?(?<!masked:secret)\]|{_QUOTE}|\*\*|:[ ]?[\w&|\[\] ]{{1,20}}(?=[ ]=[ ]{_QUOTE}))?
      [ \t]{{0,40}}(?::-(?=\S)|=>|[:?]?=(?!=)|:(?!:|[0-9]+[:-])|[：是为])(?:\*\*(?=[ ]))?[ \t]{{0,40}}
      (?:[|>]-?\r?\n[ +-]{{1,40}})?
      # --X Y
    | (?P<space>[ \t]{{1,40}}(?:is:?[ ])?)
    """,
    re.VERBOSE | re.ASCII,
)
_VALUE = re.compile(
    r"""[bru@]?(?P<quote>\\?["'`])(?P<quoted>(?:(?!(?P=quote))(?:\\.|[^\r\n]))*+)"""
    # In a connection string or a query, the next field ends a value.
    r"""|(?P<bare>(?:(?![;&,][\w ]{1,30}=|,\w{1,30}:|\\[nr"]|</|]]>|\)])[^\s"'`\u2e80-\uffff])++)"""
)
# Calls whose next two arguments are a user and a password. Those that connect take an address first.
_LOGIN_CALLS = (
    r"auth ?=? ?\(",
    r"login\(",
    r"credentials?\(",
    *(rf"{name}\([^\n,()]{{1,200}}+, ?" for name in ("connect(?:ion)?", "pdo", "mysqli")),
)
# A password by its place, with no name. The groups are the user, if any, and the password.
_LOGINS = (
    r"""://([^\s:/@\["]{0,64}+):(?![0-9]+,)([^\s/"]{3,256})@(?=[\w\[$({])""",
    r"""://()([\w=+%-]{20,256}+)(?::x-oauth-basic|:)?@""",
    r""":(?<=\w:)()([^\s:"']{3,64})@(?:tcp|unix)\(""",
    *(rf"""{call}["']([^\s"']{{1,64}}+)["'], ?["']([^\n"']{{6,256}}+)["']""" for call in _LOGIN_CALLS),
    r"""curl [^\n]{0,200}?(?:-u|--user) ?["']?([\w.@-]{1,64}+):([^\s"']{3,256}+)""",
    r"""mysql\w{0,8} [^\n]{0,200}?(?<= )-p()["']?([^\s"']{3,256}+)""",
    r"""sshpass -p ?()["']?([^\s"']{3,256}+)""",
    r"""auth(?<![a-z]auth)["']?[ =:]{1,3}["']?([\w.@-]{1,64}+):([^\s"':]{6,256}+)""",
    r"""identified (?:with \w{1,40} )?by ()["']([^\n"']{3,256}+)""",
    r"""authorization: basic ()([\w+/.-]{8,}+=*)""",
    r"""basic (?<=[:"' ]basic )()(?=[a-z]{0,20}[0-9=])([a-z0-9+/]{12,}+=*)(?![\w(.-])""",
)
_PLACEHOLDER = re.compile(
    r"(?i:example|your[_ -]|change[_-]?(?:me|this)|placeholder|dummy|redacted|x{5}|abcdefgh)|\*{3}|\.{3}|\[masked:"
)
# A variable, a template, markup, a path or an address: it says where the secret is.
_REFERENCE = re.compile(
    r"(?:[a-z_:-]*\$(?:[A-Z_0-9]+|[a-z_]+(?:[A-Z][a-z]+)*|env:\w+))+$"
    r"|[\w :/.=-]*(?:[$#%]\{|\{\{|\$\(|\{[\w.!:\[\]]*\}$|%\(\w+\)s|%s$)"
    r"|\{[%$a-z]|%\w+%$|@[\w.]+@$|<.*>$|<[%?]|\[.*\]$|![A-Za-z]+$|[*&:-]{1,2}[a-z_.-]+$|[\w+:]+://|arn:|\\|.*\\[wds][*+\]]"
    r"|(?:~|\.{1,2}|[A-Z]:|/[A-Z.]?[a-z_-]+)(?:[/\\][\w./\\-]*)?$|[\w./-]+\.(?:[a-z]{2,4}|p12)$|[\w.-]+:[0-9]+$"
)
# What a setting says, or a schema, where a password could stand.
_SETTING = re.compile(
    r"(?i)true|false|none|null|undefined|(?:en|dis)abled|required|optional|string|boolean|integer|number|object|default"
    r"|hidden|unknown|invalid|missing|prompt|always|never|text|unset|empty"
)
# The end of the line or of a string, a comment, or the next setting.
_END_OF_SETTING = re.compile(r"""[ \t]*(?:[\r\n#]|\\[nr]|$)|[;&]\w|[ ,][\w-]+=| -[\w-]| \\\s|;?\\?["']|[^\0-\x7f]|}""")
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")


class Word(str):
    """A known secret that is also an ordinary word, such as `postgres`. It is hidden only where a password stands."""


def known_secret(value: str) -> str:
    """The value as `find_secrets` should be told of it."""
    is_word = re.fullmatch(r"[A-Z]?[a-z]{1,13}|[A-Z]{1,13}|[0-9]{1,10}", value) or len(value) < MIN_KNOWN_CHARS
    return Word(value) if is_word else value


def find_secrets(text: str, known: Iterable[str]) -> Iterator[Span]:
    """Starts and ends, in no order and perhaps overlapping."""
    known = set(known)
    for value in known:
        if len(value) >= MIN_KNOWN_CHARS and not isinstance(value, Word):
            yield from (match.span() for match in re.finditer(re.escape(value), text))
    data = _ascii(text)
    yield from private_keys(data)
    for start, end in key_shapes(data):
        if not _PLACEHOLDER.search(key := text[start:end]) and not _is_words(key):
            yield start, end
    lowered = data.lower()
    yield from _logins(text, lowered, known)
    done = 0
    for start, end in sorted(_names(text, lowered)):
        kind = end > done and kind_of(text[start:end])
        link = kind and _LINK.match(text, end)
        value = link and _VALUE.match(text, link.end(), link.end() + _JUDGED_CHARS)
        if not (kind and link and value) or (kind == "hint" and len(value[0]) < MIN_KEY_CHARS):
            continue
        if _is_secret(_Assignment.at(start, link, value), kind, known):
            first, done = _span(_VALUE.match(text, link.end()) or value)
            yield first, done
        elif len(value["bare"] or "") == _JUDGED_CHARS:
            # A blob, which would be read again for each name in it.
            done = value.end() - _JUDGED_CHARS // 3


def may_hold_secret(value: str) -> bool:
    """Errs on the wide side: the shape of a key or of a login is enough, and so is any value after a secret's name."""
    data = _ascii(value)
    names = (end for start, end in _names(value, data.lower()) if may_be_secret(value[start:end]))
    # In a list of folders, such as PATH, a colon assigns nothing.
    assigns = re.compile(r"""(?i)(?:(?!(?<=key):/)[\\"'\]]*[ \t]*[=:]|(?<=bearer) ).{8}""")
    return (
        any(assigns.match(value, end) for end in names)
        or bool(re.search(r"://[^/\s:@]*:[^/\s@]+@", value))
        or any(key_shapes(data))
        or any(find_secrets(value, ()))
    )


def looks_random(value: str) -> bool:
    return len(value) >= MIN_KEY_CHARS and " " not in value and value.isascii() and not _is_words(value)


def _ascii(text: str) -> bytes:
    """One byte a character, so positions hold. Chinese text, or a line end escaped as in JSON, ends a word."""
    return text.encode("ascii", "replace").replace(b"\\n", b"??").replace(b"\\t", b"??")


def _is_words(value: str) -> bool:
    """Random text changes between capitals, small letters and digits every few characters, or has few vowels."""
    runs = re.findall(r"[A-Za-z0-9]{8,}", value[:_JUDGED_CHARS])
    return not any(
        len(run) < 3.2 * len(_PIECE.findall(run)) or re.search(r"(?i)[b-df-hj-np-tv-xz0-9]{7}", run) for run in runs
    )


def _logins(text: str, lowered: bytes, known: Collection[str]) -> Iterator[Span]:
    for pattern in _LOGINS:
        for match in re.finditer(pattern.encode(), lowered):
            user, value = text[slice(*match.span(1))], text[slice(*match.span(2))]
            if value in known or (value != user and _is_literal(value) and not _names_a_secret(value)):
                yield match.span(2)


def _names(text: str, lowered: bytes) -> set[Span]:
    """The names that hold the stem of a secret's name."""
    names = {match.span() for stem in CHINESE_STEMS for match in re.finditer(stem, text)}
    for stem in (*STEMS, *(f"{stem}(?<![a-z]{stem})(?![a-z])" for stem in WHOLE_STEMS)):
        for match in re.finditer(rf"{stem}[\w-]{{0,40}}+(?![\w-])".encode(), lowered):
            before = lowered[max(match.start() - 40, 0) : match.start()]
            head = len(before) - len(before.rstrip(b"abcdefghijklmnopqrstuvwxyz0123456789_-"))
            names.add((match.start() - head, match.end()))
    return names


def _span(value: re.Match[str]) -> Span:
    """Without its quotes, or the punctuation of the code or the sentence around it."""
    if value["quote"]:
        return value.span("quoted")
    return value.start(), value.start() + len(value[0].rstrip(",;:.)]}\\"))


class _Assignment(NamedTuple):
    before: str
    name: str
    link: re.Match[str]
    value: str
    after: str
    is_quoted: bool

    @classmethod
    def at(cls, name_start: int, link: re.Match[str], value: re.Match[str]) -> "_Assignment":
        text, (start, end) = link.string, _span(value)
        before, name = text[max(name_start - 5, 0) : name_start], text[name_start : link.start()]
        is_quoted = bool(value["quote"] or link["element"] or link["field"])
        return cls(before, name, link, text[start:end], text[end : end + 40], is_quoted)

    def is_data(self) -> bool:
        """Whether a mere word here is the value itself. In `f(name=word)` it is a variable, in `name word` prose."""
        if self.is_quoted:
            return not (self.link["space"] and re.search(r"[a-z] [A-Z]?[a-z]+\Z", self.before + self.name))
        is_last = bool(_END_OF_SETTING.match(self.after))
        if self.link[0] == ":" and not self.name.isupper():
            return False  # as in CSS, or the name of a logger
        if self.name.startswith("-") or self.link[0].rstrip() in ("=", ":", ":-", "："):
            return is_last or (self.name.isupper() and not self.after.startswith((",", ")")))
        # It must have a line to itself, but for the mark of a search or a diff. An indented `name = word` is code.
        start = r"(?:^|\n|[+-]|[:|] |\s\s|\t)\Z" if self.link["space"] else r"(?:^|\n|[+-]|[:|] )\Z"
        return is_last and "_" not in self.value and bool(re.search(start, self.before))

    def is_code(self) -> bool:
        """A call, an index, an attribute or the next item of a list, as opposed to a password with such signs."""
        if self.link["argument"]:
            return not re.search(r"""\w ?\( ?["']\Z|\.\Z""", self.before)
        if self.is_quoted:
            return self.link[0] == " " and self.after.startswith("`")  # Markdown, as in "pass `limit=5`"
        if re.fullmatch(r"_?[a-z]*(?:[A-Z][a-z]+)+[A-Z]?", self.value) and not self.name.isupper():
            # camelCase, or a type such as SecretStr
            return self.value[0].islower() or any(map(_is_secret_word, _PIECE.findall(self.value)))
        if re.fullmatch(r"[$@]?[A-Za-z_]\w*(?:(?:\??\.|->|::)[A-Za-z_]\w*)+[!?]?", self.value):
            return _is_words(re.split(r"\W", self.value.lstrip("$@"))[0])
        if not re.match(r"[-!*&$@]*(?:[A-Za-z_][\w.:>?-]*[(\[<{]|[(\[{])", self.value):
            return False
        is_open = self.value.endswith(("(", "[")) or self.after.startswith((")", "]", ",", '"', "'"))
        return is_open or not re.search(r"\w.*[#%^~@$!*&+]", self.value)


def _is_secret(given: _Assignment, kind: Kind, known: Collection[str]) -> bool:
    value = given.value
    if value in known and kind != "hint":
        return given.is_data() or not (given.link["space"] or _names_a_secret(value)) or " is" in given.link[0]
    if len(value) < MIN_PASSWORD_CHARS or given.is_code() or not _is_literal(value):
        return False
    if kind != "password":
        # Such as base64Token, or an Ethereum address, which is public.
        if (value.isalnum() and any(map(_is_secret_word, _PIECE.findall(value)))) or re.fullmatch(r"0x\w{40}", value):
            return False
        if not (given.is_quoted or re.fullmatch(r"[\w+/=.~|:%@#$!*^-]+", value)):
            return False
        if kind == "hint" or given.link["space"] or len(value) < MIN_KNOWN_CHARS:
            return looks_random(value)
        # In NAME=value, as the environment is written, even words count.
        is_variable = given.name.isupper() and given.link[0] == "=" and not given.is_quoted and value.islower()
        return _is_mixed(value) or (is_variable and given.is_data() and not _names_a_secret(value))
    if _names_a_secret(value) or (given.link["space"] and given.name.istitle() and " is" not in given.link[0]):
        return False
    # A label has capitals among its words, and a constant has nothing else.
    return _is_mixed(value) or (
        given.is_data() and bool(re.fullmatch(r"[a-z]+(?: [a-z]+){3,}|(?![A-Z_]+$)(?=.*\w)[!-~]+", value))
    )


def _is_literal(value: str) -> bool:
    return not (_PLACEHOLDER.search(value) or _SETTING.fullmatch(value) or _REFERENCE.match(value))


def _is_mixed(value: str) -> bool:
    """Has letters, and digits or signs where a name would have none."""
    odd = re.search(r"[0-9]{2}|[0-9][A-Za-z]|[a-z][0-9]$|\w[!@#$%^&*+~]", value) or not _is_words(value)
    return bool(odd and " " not in value and re.search("[A-Za-z]", value))


def _is_secret_word(word: str) -> bool:
    return len(word) > 2 and word.lower().startswith(STEMS) and kind_of(word) is not None


def _names_a_secret(value: str) -> bool:
    """Such as "new_password" or "the token is wrong": the name of a field, or a message."""
    match = re.fullmatch(r"([A-Za-z_ .:'-]+)(?:[0-9]|(?<=word)123)?", value)
    words = _PIECE.findall(match[1]) if match else []
    return any(map(_is_secret_word, words if " " in value or "_" in value else words[-1:]))
