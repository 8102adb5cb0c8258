"""The product's knowledge base, with the embedding model that the settings name."""

from contextlib import suppress

from ..common.errors import UsageError
from ..models.embeddings import Embeddings, RemoteEmbeddings
from ..models.embeddings_local import LocalEmbeddings
from ..tools.knowledge import KnowledgeBase
from .endpoint import LOCAL, choose_endpoint
from .privacy import Privacy
from .settings import Settings

KNOWLEDGE_FILE = "knowledge.db"


def open_knowledge(settings: Settings) -> KnowledgeBase:
    return KnowledgeBase(settings.home / KNOWLEDGE_FILE, _embeddings(settings), secrets=Privacy.of(settings).known)


def _embeddings(settings: Settings) -> Embeddings | None:
    model, address = settings.embedding_model, settings.embedding_base_url
    if not model:
        return None
    if model == LOCAL:
        return LocalEmbeddings()
    if address:
        return RemoteEmbeddings(model, address, _key_for(address, settings))
    chat = choose_endpoint(settings)
    if chat is None or chat.base_url is None:
        raise UsageError(f"The embedding model {model} has no endpoint. Set PAWL_EMBEDDING_BASE_URL, or use `local`.")
    return RemoteEmbeddings(model, chat.base_url, settings.embedding_api_key or chat.api_key)


def _key_for(address: str, settings: Settings) -> str | None:
    """A key that stands beside an address is for that address alone."""
    for layer in settings.layers:
        if "embedding_api_key" in layer.values and layer.values.get("embedding_base_url", address) == address:
            return layer.values["embedding_api_key"]
    with suppress(UsageError):  # Indexing needs no chat model.
        if (chat := choose_endpoint(settings)) and chat.base_url == address:
            return chat.api_key
    return None
