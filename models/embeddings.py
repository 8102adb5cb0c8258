"""What an embedding model must do, and the client of an OpenAI-compatible `/embeddings` endpoint."""

import time
from functools import cached_property
from typing import Any, Protocol
from urllib.parse import urlsplit

from .endpoint import is_this_machine, without_secrets
from .errors import ModelError

TIMEOUT_SECONDS = 60
_WAITS_SECONDS = (0.5, 2, 8)
_TRANSIENT = (408, 429, 500, 502, 503, 504)


class Embeddings(Protocol):
    """Any LangChain embedding model is one."""

    def embed_documents(self, texts: list[str]) -> list[list[float]]: ...

    def embed_query(self, text: str) -> list[float]: ...


def name_of(embeddings: Embeddings) -> str:
    """Vectors are comparable only under the same name."""
    parts = (getattr(embeddings, name, None) for name in ("model", "model_name", "model_id", "base_url"))
    return " ".join([type(embeddings).__name__, *(without_secrets(part) for part in parts if isinstance(part, str))])


class RemoteEmbeddings:
    def __init__(self, model: str, base_url: str, api_key: str | None = None) -> None:
        self.model, self.base_url = model, base_url.rstrip("/").removesuffix("/embeddings")
        self._key = api_key or ""

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return self._embed(texts, _WAITS_SECONDS) if texts else []

    def embed_query(self, text: str) -> list[float]:
        # Someone is waiting, and a search can do without.
        return self._embed([text], _WAITS_SECONDS[:1])[0]

    @cached_property
    def _client(self) -> Any:
        import httpx2

        is_remote = not is_this_machine(urlsplit(self.base_url).hostname)
        headers = {b"Authorization": f"Bearer {self._key}".encode()} if self._key else {}
        return httpx2.Client(headers=headers, timeout=TIMEOUT_SECONDS, trust_env=is_remote)

    def _embed(self, texts: list[str], waits: tuple[float, ...]) -> list[list[float]]:
        import httpx2

        try:
            response = self._client.post(f"{self.base_url}/embeddings", json={"model": self.model, "input": texts})
        except (httpx2.RequestError, httpx2.InvalidURL) as error:
            raise self._failure("cannot be reached", error, "Check embedding_base_url") from error
        if response.status_code in _TRANSIENT and waits:
            told = response.headers.get("retry-after", "")
            time.sleep(min(int(told), 4 * waits[-1]) if told.isdecimal() else waits[0])
            return self._embed(texts, waits[1:])
        if not response.is_success:
            fix = "embedding_api_key" if response.status_code in (401, 403) else "embedding_model and its address"
            raise self._failure(f"answered HTTP {response.status_code}", response.text, f"Check {fix}")
        try:
            data = sorted(response.json()["data"], key=lambda each: each.get("index") or 0)
            return [[float(number) for number in each["embedding"]] for each, _ in zip(data, texts, strict=True)]
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise self._failure("gave no vector for each text", response.text, "Check embedding_base_url") from error

    def _failure(self, what: str, said: object, fix: str) -> ModelError:
        from .chat.failures import quote

        place = without_secrets(self.base_url)
        return ModelError(f"The embedding model {self.model} at {place} {what} ({quote(said, self._key)}). {fix}.")
