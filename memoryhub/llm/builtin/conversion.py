"""Turn SmolLM2's weights into CTranslate2's int8 format. The stock converter would need PyTorch."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
from ctranslate2.specs import Activation, TransformerDecoderModelSpec
from numpy.typing import NDArray
from tokenizers import Tokenizer

from memoryhub.llm.builtin import MODEL_NAME
from memoryhub.llm.builtin.model_files import TOKENIZER, WEIGHTS, Model

LAYERS = 32

Take = Callable[[str], NDArray[np.float32]]


def convert(weights: Path, tokenizer: Path, folder: Path) -> None:
    """Write the built-in model's weights to `folder`, in CTranslate2's int8 format."""
    spec = _architecture()
    _fill(spec.decoder, _tensors(weights))
    vocabulary = Tokenizer.from_file(str(tokenizer)).get_vocab()
    spec.register_vocabulary(sorted(vocabulary, key=vocabulary.__getitem__))
    spec.validate()
    spec.optimize(quantization="int8")
    spec.save(str(folder))


CHAT = Model(
    f"HuggingFaceTB/{MODEL_NAME}",
    "a10cc1512eabd3dde888204e902eca88bddb4951",
    {
        WEIGHTS: "e6bffe7435d7ddc10fd3b9a9efd429dafbacb1cb17015fb5562664e7532bf86e",
        TOKENIZER: "9ca9acddb6525a194ec8ac7a87f24fbba7232a9a15ffa1af0c1224fcd888e47c",
    },
    convert,
    subfolder="",
)


def _architecture() -> Any:
    """A Llama decoder, with the figures of the pinned revision's config.json."""
    spec = TransformerDecoderModelSpec.from_config(
        num_layers=LAYERS,
        num_heads=15,
        num_heads_kv=5,
        activation=Activation.SWISH,
        ffn_glu=True,
        rms_norm=True,
        rotary_base=100_000,
        rotary_dim=0,  # The whole of each head.
        rotary_interleave=False,
    )
    spec.decoder.scale_embeddings = False
    spec.config.layer_norm_epsilon = 1e-5
    spec.config.bos_token = "<|im_start|>"
    spec.config.eos_token = "<|im_end|>"
    spec.config.unk_token = "<|endoftext|>"
    return spec


def _tensors(weights: Path) -> Take:
    stored = dict(safetensors.deserialize(weights.read_bytes()))

    def take(name: str) -> NDArray[np.float32]:
        tensor = stored.pop(f"model.{name}.weight")
        # NumPy has no bfloat16, which is the upper half of a float32.
        halves = np.frombuffer(tensor["data"], dtype="<u2").reshape(tensor["shape"])
        return (halves.astype(np.uint32) << 16).view(np.float32)

    return take


def _fill(decoder: Any, take: Take) -> None:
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
