"""A file's bytes as text that can be changed and saved again, without ever mixing two encodings."""

import io
import re
from collections import Counter
from dataclasses import dataclass

from ...common.text import BOM, Encoding, NotText, encoding_of
from .text import fitting_encoding

_NON_ASCII = re.compile(r"[^\x00-\x7f]+")


@dataclass(frozen=True)
class Content:
    data: bytes
    text: str
    encoding: Encoding
    has_bom: bool

    @classmethod
    def of(cls, data: bytes, encoding_name: str = "") -> "Content":
        """`encoding_name` overrides a guess, but never an encoding that the bytes prove. Raises `NotText`."""
        encoding = encoding_of(io.BytesIO(data))
        if encoding_name and (encoding.is_guess or data.isascii()):
            encoding = fitting_encoding(encoding_name, data)
        text = encoding.decode(data)
        return cls(data, text.removeprefix(BOM), encoding, text.startswith(BOM))

    def with_text(self, text: str, encoding: Encoding) -> "Content":
        """Raises `NotText` if that encoding cannot hold the text."""
        has_bom = self.has_bom if self.data and encoding.codec == self.encoding.codec else encoding.is_wide
        try:
            data = (BOM + text.removeprefix(BOM) if has_bom else text).encode(encoding.codec)
        except UnicodeEncodeError as error:
            raise NotText(
                f"its encoding ({encoding}) cannot hold {error.object[error.start]!r}. "
                'Leave that out, give the right `encoding`, or write the whole file with encoding="utf-8".'
            ) from error
        return Content(data, text, encoding, has_bom)

    def survives_saving(self) -> bool:
        """Some code pages have two spellings for a character, and write only one of them."""
        return self.with_text(self.text, self.encoding).data == self.data

    def relies_on_guess(self, before: "Content") -> bool:
        """Whether it adds non-ASCII text in a guessed encoding. If the guess is wrong, the file would mix two."""
        if not self.encoding.is_guess:
            return False
        return bool(Counter(_NON_ASCII.findall(self.text)) - Counter(_NON_ASCII.findall(before.text)))
