"""Writes a checkpoint with a published model's exact shape and layout, and random weights.

usage: real_shapes.py NAME FOLDER
"""

import json
import re
import sys
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from transformers import AutoConfig, AutoModelForCausalLM

SHARD_BYTES = 2 * 10**9
SIZES = ("num_hidden_layers", "hidden_size", "intermediate_size", "num_attention_heads",
         "num_key_value_heads", "head_dim", "vocab_size", "max_position_embeddings")  # fmt: skip
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 5e5,
    "factor": 32.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 8192,
}
MODELS: dict[str, tuple[str, tuple[int, ...], dict[str, Any]]] = {
    "llama-3.2-1b": (
        "llama",
        (16, 2048, 8192, 32, 8, 64, 128256, 131072),
        {"rms_norm_eps": 1e-5, "rope_parameters": LLAMA3_ROPE},
    ),
    "llama-2-layers": ("llama", (2, 512, 1024, 8, 2, 64, 50257, 8192), {}),  # cheap enough for long prompts
    "tiny-llama": ("llama", (2, 32, 48, 2, 1, 16, 50257, 8192), {}),  # cheap enough for the emulated GPU
    "gpt2-small": ("gpt2", (12, 768, 3072, 12, 12, 64, 50257, 1024), {}),
    "gemma-2b": ("gemma", (18, 2048, 16384, 8, 1, 256, 256000, 8192), {}),
    "gemma-2-2b": ("gemma2", (26, 2304, 9216, 8, 4, 256, 256000, 8192), {}),
}


def write_checkpoint(name: str, folder: Path) -> None:
    """Does nothing where the folder already holds one."""
    index = folder / "model.safetensors.index.json"
    if index.exists():
        return
    family, sizes, settings = MODELS[name]
    config = AutoConfig.for_model(
        family, **dict(zip(SIZES, sizes, strict=True)), **settings, tie_word_embeddings=True, dtype="bfloat16"
    )
    config.save_pretrained(folder)
    with torch.device("meta"):
        parameters = dict(AutoModelForCausalLM.from_config(config).named_parameters())

    shards: dict[str, list[str]] = {}
    written = 0
    for key, parameter in parameters.items():
        shards.setdefault(f"model-{written // SHARD_BYTES + 1:05}.safetensors", []).append(key)
        written += 2 * parameter.numel()

    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"

    def draw(key: str) -> torch.Tensor:
        is_norm_weight = re.search(r"(norm|ln_.)\.weight$", key)
        mean = 1.0 if is_norm_weight and "gemma" not in family else 0.0  # Gemma stores a norm's weight less 1
        return torch.empty(parameters[key].shape, device=device).normal_(mean, 0.02).bfloat16().cpu()

    for file, keys in shards.items():
        save_file({key: draw(key) for key in keys}, folder / file, metadata={"format": "pt"})
    weight_map = {key: file for file, keys in shards.items() for key in keys}
    index.write_text(json.dumps({"metadata": {"total_size": written}, "weight_map": weight_map}))


if __name__ == "__main__":
    write_checkpoint(sys.argv[1], Path(sys.argv[2]))
