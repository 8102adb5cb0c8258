"""Turns a dense Granite 4.0 checkpoint into an 8-bit GGUF file, without torch."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import SafetensorsLocal

Config = dict[str, Any]

SOURCE_FILES = ("tokenizer.json", "tokenizer_config.json", "chat_template.jinja", "model*.safetensors")
_TYPES = gguf.GGMLQuantizationType


def can_convert(config: Config) -> bool:
    """Granite 4.0's Mamba and expert variants share its model type, but not its tensors."""
    return (
        config.get("model_type") == "granitemoehybrid"
        and set(config.get("layer_types", ())) == {"attention"}
        and not config.get("num_local_experts")
    )


def convert(source: Path, config: Config, target: Path) -> None:
    writer = gguf.GGUFWriter(target, "granite")
    _describe_network(writer, config)
    _describe_tokenizer(writer, source)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GRANITE, config["num_hidden_layers"])
    for name, weights in _llama_tensors(source, config):
        kind = _TYPES.Q8_0 if weights.ndim == 2 else _TYPES.F32
        writer.add_tensor(f"{names[name]}.weight", gguf.quantize(weights, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _describe_network(writer: gguf.GGUFWriter, config: Config) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["shared_intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_attention_scale(config["attention_multiplier"])
    writer.add_embedding_scale(config["embedding_multiplier"])
    writer.add_residual_scale(config["residual_multiplier"])
    writer.add_logit_scale(config["logits_scaling"])


def _describe_tokenizer(writer: gguf.GGUFWriter, source: Path) -> None:
    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    added = {token["content"]: token for token in tokenizer["added_tokens"]}
    ids = tokenizer["model"]["vocab"] | {text: token["id"] for text, token in added.items()}
    tokens = sorted(ids, key=ids.__getitem__)

    def kind(text: str) -> gguf.TokenType:
        if text not in added:
            return gguf.TokenType.NORMAL
        # The server hides control tokens, so `<tool_call>` must not become one.
        return gguf.TokenType.CONTROL if added[text]["special"] else gguf.TokenType.USER_DEFINED

    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("dbrx")
    writer.add_token_list(tokens)
    writer.add_token_types([kind(text) for text in tokens])
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(writer, quiet=True)


def _llama_tensors(source: Path, config: Config) -> Iterator[tuple[str, np.ndarray]]:
    """The weights under Llama's names and in its layout, which llama.cpp's Granite shares."""
    rotary_heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, weights in _stored_tensors(source):
        if heads := rotary_heads.get(name.rpartition(".")[2]):
            # The checkpoint rotates the two halves of a head together; llama.cpp rotates neighbouring rows.
            yield name, weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        elif name.endswith("shared_mlp.input_linear"):
            for part, half in zip(("gate", "up"), np.split(weights, 2), strict=True):
                yield name.replace("shared_mlp.input_linear", f"mlp.{part}_proj"), half
        else:
            yield name.replace("shared_mlp.output_linear", "mlp.down_proj"), weights


def _stored_tensors(source: Path) -> Iterator[tuple[str, np.ndarray]]:
    for shard in sorted(source.glob("*.safetensors")):
        for name, tensor in SafetensorsLocal(shard).tensors.items():
            weights = gguf.dequantize(np.asarray(tensor.mmap_bytes()), _TYPES[tensor.dtype])
            yield name.removesuffix(".weight"), weights.reshape(tensor.shape)
