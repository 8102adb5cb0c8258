"""What an embedding model must do, and the client of an OpenAI-compatible `/embeddings` endpoint."""

from functools import cached_property
from typing import TYPE_CHECKING, Protocol
from urllib.parse import urlsplit

from ..common.http import http_client
from ..common.retry import retry, retry_after
from ..common.sync_async import BLOCKING, run_sync
from .endpoint import without_secrets
from .errors import ModelError, TransientError

if TYPE_CHECKING:
    import httpx2

TIMEOUT_SECONDS = 60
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
        return run_sync(retry(BLOCKING, lambda: self._embed(texts), retries=4, first_wait=1)) if texts else []

    def embed_query(self, text: str) -> list[float]:
        # Someone is waiting, and a search can fall back on words alone.
        return run_sync(retry(BLOCKING, lambda: self._embed([text]), retries=1, longest_wait=2))[0]

    @cached_property
    def _client(self) -> "httpx2.Client":
        headers = {b"Authorization": f"Bearer {self._key}".encode()} if self._key else {}
        return http_client(urlsplit(self.base_url).hostname, headers=headers, timeout=TIMEOUT_SECONDS)

    async def _embed(self, texts: list[str]) -> list[list[float]]:
        import httpx2

        try:
            response = self._client.post(f"{self.base_url}/embeddings", json={"model": self.model, "input": texts})
        except (httpx2.RequestError, httpx2.InvalidURL) as error:
            raise ModelError(self._failure("cannot be reached", error, "Check embedding_base_url")) from error
        answered = f"answered HTTP {response.status_code}"
        if response.status_code in _TRANSIENT:
            message = self._failure(answered, response.text, "Try again later")
            raise TransientError(message, retry_after(response.headers))
        if not response.is_success:
            fix = "embedding_api_key" if response.status_code in (401, 403) else "embedding_model and its address"
            raise ModelError(self._failure(answered, response.text, f"Check {fix}"))
        try:
            data = sorted(response.json()["data"], key=lambda each: each.get("index") or 0)
            return [[float(number) for number in each["embedding"]] for each, _ in zip(data, texts, strict=True)]
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            message = self._failure("gave no vector for each text", response.text, "Check embedding_base_url")
            raise ModelError(message) from error

    def _failure(self, what: str, said: object, fix: str) -> str:
        from .chat.failures import quote

        place = without_secrets(self.base_url)
        return f"The embedding model {self.model} at {place} {what} ({quote(said, self._key)}). {fix}."
