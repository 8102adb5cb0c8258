"""A small multilingual embedding model, run with numpy.

llama.cpp gives the same vectors, but on one core it took 2.5 times as long and nearly three times the memory.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

from ..common.events import notice
from ..common.extras import require
from .hub import download

if TYPE_CHECKING:
    from numpy import ndarray

# IBM's, under Apache-2.0: trained for retrieval in twelve languages, English and Chinese among them.
REPO = "ibm-granite/granite-embedding-107m-multilingual"
_LAYERS, _HEADS, _MAX_TOKENS = 6, 12, 512
_START, _END, _UNKNOWN = 0, 2, 3
_WORDS = "embeddings.word_embeddings.weight"


class LocalEmbeddings:
    """Downloads 220 MB on first use."""

    model = REPO

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text: str) -> list[float]:
        return _encoder()(text).tolist()


@cache
def _encoder() -> Callable[[str], ndarray]:
    """Load the weights, and return the function from a text to its vector: XLM-RoBERTa's forward pass."""
    require("embeddings", "The local embedding model")
    import ml_dtypes  # noqa: F401  (teaches numpy the file's bfloat16)
    import numpy as np
    from safetensors import safe_open
    from sentencepiece import SentencePieceProcessor

    tokenizer: Any = SentencePieceProcessor()
    tokenizer.Load(_file("sentencepiece.bpe.model"))
    file = safe_open(_file("model.safetensors"), "numpy")
    # Nine tenths of the file is the table of words, which stays on disk.
    words = file.get_slice(_WORDS)
    weights = {name: file.get_tensor(name).astype(np.float32) for name in set(file.keys()) - {_WORDS}}

    def dense(x: ndarray, name: str) -> ndarray:
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def norm(x: ndarray, name: str) -> ndarray:
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-12)
        return x * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    def heads(x: ndarray, name: str) -> ndarray:
        return dense(x, name).reshape(len(x), _HEADS, -1).swapaxes(0, 1)

    def layer(whole: ndarray, x: ndarray, name: str) -> ndarray:
        """What the tokens `x` become, as they attend to the `whole` text."""
        keys, values = (heads(whole, f"{name}.attention.self.{part}") for part in ("key", "value"))
        scores = heads(x, f"{name}.attention.self.query") * keys.shape[-1] ** -0.5 @ keys.swapaxes(1, 2)
        scores = np.exp(scores - scores.max(-1, keepdims=True))
        mixed = (scores @ values / scores.sum(-1, keepdims=True)).swapaxes(0, 1).reshape(x.shape)
        x = norm(x + dense(mixed, f"{name}.attention.output.dense"), f"{name}.attention.output")
        wide = dense(x, f"{name}.intermediate.dense")
        gelu = 0.5 * wide * (1 + np.tanh(wide * (0.7978846 + 0.0356774 * wide * wide)))
        return norm(x + dense(gelu, f"{name}.output.dense"), f"{name}.output")

    def encode(text: str) -> ndarray:
        # XLM-RoBERTa numbers its tokens from one above SentencePiece's, and its positions from 2.
        pieces = tokenizer.EncodeAsIds(text)[: _MAX_TOKENS - 2]
        tokens = [_START, *(piece + 1 if piece else _UNKNOWN for piece in pieces), _END]
        x = np.concatenate([words[token : token + 1] for token in tokens]).astype(np.float32)
        x += weights["embeddings.position_embeddings.weight"][2 : 2 + len(tokens)]
        x = norm(x + weights["embeddings.token_type_embeddings.weight"][0], "embeddings")
        for number in range(_LAYERS):
            # The vector is the first token's final state, so the last layer computes no other.
            x = layer(x, x[:1] if number == _LAYERS - 1 else x, f"encoder.layer.{number}")
        return x[0] / np.linalg.norm(x[0])

    return encode


def _file(name: str) -> str:
    from huggingface_hub import try_to_load_from_cache

    if isinstance(kept := try_to_load_from_cache(REPO, name), str):
        return kept
    notice(f"Downloading {name} of {REPO} from Hugging Face, once.")
    return download(REPO, name)
