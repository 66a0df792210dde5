"""Turn a model's weights into CTranslate2's int8 format. The stock converter would need PyTorch."""

from pathlib import Path
from typing import Any

import numpy as np
import safetensors
from ctranslate2.specs import (
    Activation,
    TransformerDecoderModelSpec,
    TransformerEncoderModelSpec,
    TransformerEncoderSpec,
)
from numpy.typing import NDArray
from tokenizers import Tokenizer

# What makes a reader of a search reranker. `benchmarks/reader/train.py` makes it.
ADAPTER = Path(__file__).with_name("reader.safetensors")
# The reader's last layer, for which the format has no place.
HEAD = "head.npz"


class _Weights:
    """The tensors of some files, by name."""

    def __init__(self, *files: Path, prefix: str = "") -> None:
        tensors = (tensor for file in files for tensor in safetensors.deserialize(file.read_bytes()))
        self._stored = {name.removeprefix(prefix): tensor for name, tensor in tensors}

    def take(self, name: str) -> NDArray[np.float32]:
        tensor = self._stored.pop(name)
        if tensor["dtype"] == "BF16":
            # NumPy has no bfloat16, which is the upper half of a float32.
            values = (np.frombuffer(tensor["data"], "<u2").astype(np.uint32) << 16).view(np.float32)
        else:
            values = np.frombuffer(tensor["data"], {"F16": "<f2", "F32": "<f4"}[tensor["dtype"]])
        return values.reshape(tensor["shape"]).astype(np.float32)

    def matrix(self, layer: str) -> NDArray[np.float32]:
        """A linear layer's weight, with what an adapter adds to it."""
        added = self.take(f"{layer}.up") @ self.take(f"{layer}.down") if f"{layer}.up" in self._stored else 0
        return self.take(f"{layer}.weight") + added

    def fill_linear(self, spec: Any, *layers: str) -> None:
        spec.weight = np.concatenate([self.matrix(layer) for layer in layers])
        spec.bias = np.concatenate([self.take(f"{layer}.bias") for layer in layers])

    def fill_norm(self, spec: Any, layer: str) -> None:
        spec.gamma, spec.beta = self.take(f"{layer}.LayerNorm.weight"), self.take(f"{layer}.LayerNorm.bias")


def chat_model(file: Path, tokenizer: Path, folder: Path) -> None:
    """Write SmolLM2: a Llama decoder, with the figures of the pinned revision's config.json."""
    spec = TransformerDecoderModelSpec.from_config(
        num_layers=32,
        num_heads=15,
        num_heads_kv=5,
        activation=Activation.SWISH,
        ffn_glu=True,
        rms_norm=True,
        rotary_base=100_000,
        rotary_dim=0,  # The whole of each head.
        rotary_interleave=False,
    )
    spec.config.layer_norm_epsilon = 1e-5
    spec.config.bos_token = "<|im_start|>"
    spec.config.eos_token = "<|im_end|>"
    spec.config.unk_token = "<|endoftext|>"
    decoder, take = spec.decoder, _Weights(file, prefix="model.").matrix
    decoder.scale_embeddings = False
    decoder.embeddings.weight = decoder.projection.weight = take("embed_tokens")
    decoder.layer_norm.gamma = take("norm")
    for number, layer in enumerate(decoder.layer):
        at, attention, ffn = f"layers.{number}", layer.self_attention, layer.ffn
        attention.layer_norm.gamma = take(f"{at}.input_layernorm")
        attention.linear[0].weight = np.concatenate([take(f"{at}.self_attn.{part}_proj") for part in "qkv"])
        attention.linear[1].weight = take(f"{at}.self_attn.o_proj")
        ffn.layer_norm.gamma = take(f"{at}.post_attention_layernorm")
        ffn.linear_0.weight = take(f"{at}.mlp.gate_proj")
        ffn.linear_0_noact.weight = take(f"{at}.mlp.up_proj")
        ffn.linear_1.weight = take(f"{at}.mlp.down_proj")
    _save(spec, tokenizer, folder)


def embedder(file: Path, tokenizer: Path, folder: Path, *, first_position: int) -> None:
    """Write a BERT of six layers."""
    spec = TransformerEncoderModelSpec(_encoder(_Weights(file), layers=6, first_position=first_position))
    spec.config.layer_norm_epsilon = 1e-12
    _save(spec, tokenizer, folder)


def reader(file: Path, tokenizer: Path, folder: Path) -> None:
    """Write a BERT of twelve layers that classes a pair of texts, with our adapter."""
    weights = _Weights(file, ADAPTER, prefix="roberta.")
    spec = TransformerEncoderModelSpec(_encoder(weights, layers=12, first_position=2), pooling_layer=True)
    spec.config.layer_norm_epsilon = 1e-5
    weights.fill_linear(spec.pooler_dense, "classifier.dense")
    np.savez(folder / HEAD, weight=weights.matrix("classifier.out_proj"), bias=weights.take("classifier.out_proj.bias"))
    _save(spec, tokenizer, folder)


def _encoder(weights: _Weights, *, layers: int, first_position: int) -> Any:
    encoder = TransformerEncoderSpec(layers, 12, pre_norm=False, activation=Activation.GELU, layernorm_embedding=True)
    encoder.scale_embeddings = False
    encoder.embeddings[0].weight = weights.matrix("embeddings.word_embeddings")
    # Every token is of the first type, so that type's vector can go with each position's.
    positions = weights.matrix("embeddings.position_embeddings")[first_position:]
    encoder.position_encodings.encodings = positions + weights.matrix("embeddings.token_type_embeddings")[0]
    weights.fill_norm(encoder.layernorm_embedding, "embeddings")
    for number, layer in enumerate(encoder.layer):
        at, attention, ffn = f"encoder.layer.{number}", layer.self_attention, layer.ffn
        weights.fill_linear(attention.linear[0], *(f"{at}.attention.self.{part}" for part in ("query", "key", "value")))
        weights.fill_linear(attention.linear[1], f"{at}.attention.output.dense")
        weights.fill_norm(attention.layer_norm, f"{at}.attention.output")
        weights.fill_linear(ffn.linear_0, f"{at}.intermediate.dense")
        weights.fill_linear(ffn.linear_1, f"{at}.output.dense")
        weights.fill_norm(ffn.layer_norm, f"{at}.output")
    return encoder


def _save(spec: Any, tokenizer: Path, folder: Path) -> None:
    vocabulary = Tokenizer.from_file(str(tokenizer)).get_vocab()
    spec.register_vocabulary(sorted(vocabulary, key=vocabulary.__getitem__))
    spec.validate()
    spec.optimize(quantization="int8")
    spec.save(str(folder))
