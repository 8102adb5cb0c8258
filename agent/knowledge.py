"""The product's knowledge base, with the embedding model that the settings name."""

from ..common.errors import UsageError
from ..models.embeddings import Embeddings, RemoteEmbeddings
from ..models.embeddings_local import LocalEmbeddings
from ..models.endpoint import Key, Source, key_for
from ..tools.knowledge.base import KnowledgeBase
from .privacy import Privacy
from .settings.endpoint import LOCAL, choose_endpoint, sources_beside
from .settings.load import Settings

KNOWLEDGE_FILE = "knowledge.db"


def open_knowledge(settings: Settings) -> KnowledgeBase:
    return KnowledgeBase(settings.home / KNOWLEDGE_FILE, _embeddings(settings), secrets=Privacy.of(settings).known)


def _embeddings(settings: Settings) -> Embeddings | None:
    model, address = settings.embedding_model, settings.embedding_base_url
    if not model:
        return None
    if model == LOCAL:
        return LocalEmbeddings()
    try:
        chat = choose_endpoint(settings)
    except UsageError:
        if not address:
            raise
        chat = None  # Indexing needs no chat model.
    if not (address := address or (chat and chat.base_url)):
        raise UsageError(f"The embedding model {model} has no endpoint. Set PAWL_EMBEDDING_BASE_URL, or use `local`.")
    own = [
        Source(layer.source, {}, Key(value, "embedding_api_key", layer.values.get("embedding_base_url")))
        for layer in settings.layers
        if (value := layer.values.get("embedding_api_key"))
    ]
    key = key_for(address, [*own, *sources_beside(chat, settings)])
    return RemoteEmbeddings(model, address, key.value if key else None)
