"""Which names of variables, settings and headers stand for a secret. The project's only list of them."""

import re
from functools import lru_cache
from typing import Literal

Kind = Literal["password", "token", "hint"]

# Patterns for a name in snake_case, between underscores. A leading _ makes a word stand alone, or PATH would hold one.
_NAMES: dict[Kind, str] = {
    # A person chose the value, so it can be anything.
    "password": "password passwd passphrase passcode pass pwd pw psk secret secret_?key masterauth 密码 口令",
    # A service issued the value. In code these names also hold other things, such as a parser's token.
    "token": "token api_?key access_?key authorization bearer credentials? 密钥 秘钥 令牌",
    # These hold a secret only now and then.
    "hint": "keys? tokens secrets _auth _pat _jwt _ak _sk _salt cookie webhook _dsn",
}
# With one of these, a name is about a secret, or about another sort of key: password_file, public_key.
_NOT_THE_SECRET = (
    r"_(ids?|name|file|path|dir|ur[il]|sha|digest|checksum|fingerprint|type|prefix|alphabet|chars|re|regex)_$"
    r"|_(public|pub|publishable|idempotency|existing)_|_(cache|partition|gpg)_key|_(page|continuation)_token"
    r"|(by|com|sur|ask)pass_$"
)
# Variables that may hold a secret under another name, or as part of their value.
_SUSPECT = r"secret|passw|passphrase|credential|cookie|webhook|_headers_$|connection_string|^_(bw|op)_session|^_pawl_"
_ANY = f"({'|'.join(' '.join(_NAMES.values()).split())})_"

# Every such name holds one of these, so a search of long text need look nowhere else.
STEMS = ("pass", "pw", "psk", "secret", "token", "key", "auth", "bearer", "credential", "cookie", "webhook")
WHOLE_STEMS = ("pat", "jwt", "ak", "sk", "salt", "dsn")
CHINESE_STEMS = tuple(word for names in _NAMES.values() for word in names.split() if not word.isascii())


@lru_cache(maxsize=4096)
def kind_of(name: str) -> Kind | None:
    """What a value of this name is likely to be, however the name is spelled: DB_PASS, dbPass or db.pass."""
    words = "_".join(["", *re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\0-\x7f]+", name), ""]).lower()
    if re.search(_NOT_THE_SECRET, words):
        return None
    # The last word says what the value is: password_length holds no password.
    for kind, names in _NAMES.items():
        if re.search(f"({'|'.join(names.split())})_((prod|production|dev|staging|live|old|new)_)?$", words):
            return kind
    return "hint" if re.search(_ANY, words) else None


def may_be_secret(variable: str) -> bool:
    """Errs on the wide side, for where withholding a harmless environment variable costs little."""
    # The shell's own PWD and OLDPWD are folders.
    return variable not in ("PWD", "OLDPWD") and bool(re.search(f"{_ANY}|{_SUSPECT}", f"_{variable}_", re.IGNORECASE))
