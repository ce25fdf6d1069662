"""The GPU benchmark's baseline: EAP-IG and edge patching with hooks on transformers, as today's tools do it.

Every head gets its own q, k and v input, and every token goes through the whole model for every circuit. The
corrupted run is made once a batch, and only the last token's logits are computed. Llama and Gemma-2 only;
like those tools, it leaves Gemma-2's post-attention norm out of the scores.
"""

import gc
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM

STEPS = 5
MIB_PER_MILLE = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)


class Hooked:
    """A model whose destinations read `edit(stream, first destination, count, sources before them)`."""

    def __init__(self, folder: Path, dtype: str) -> None:
        model = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype, attn_implementation="eager")
        self.model = model.to("cuda" if torch.cuda.is_available() else "cpu").requires_grad_(False)
        self.layers = model.model.layers
        self.heads = model.config.num_attention_heads
        self.post_norms = model.config.model_type == "gemma2"
        self.sources = 1 + len(self.layers) * (self.heads + 1)
        self.destinations = len(self.layers) * (3 * self.heads + 1) + 1
        self.edit: Callable[[Tensor, int, int, int], Tensor] | None = None
        self.outputs: Tensor | None = None  # [batch, token, source, d_model], filled where given
        self.stream = torch.empty(0)
        for index, layer in enumerate(self.layers):
            self.hook_layer(layer, 1 + index * (self.heads + 1), index * (3 * self.heads + 1))
        model.model.norm.register_forward_pre_hook(
            partial(self.read_one, self.destinations - 1, self.sources)
        )

    def hook_layer(self, layer: Any, source: int, destination: int) -> None:
        attention = layer.self_attn
        layer.input_layernorm.register_forward_pre_hook(lambda _, inputs: setattr(self, "stream", inputs[0]))
        attention.num_key_value_groups = 1
        for port, linear in enumerate((attention.q_proj, attention.k_proj, attention.v_proj)):
            linear.forward = partial(self.project, layer, linear, destination + port * self.heads, source)
        attention.o_proj.register_forward_pre_hook(partial(self.record_heads, source))
        before = layer.pre_feedforward_layernorm if self.post_norms else layer.post_attention_layernorm
        before.register_forward_pre_hook(
            partial(self.read_one, destination + 3 * self.heads, source + self.heads)
        )
        after = layer.post_feedforward_layernorm if self.post_norms else layer.mlp
        after.register_forward_hook(
            lambda _, __, output: self.record(source + self.heads, output[:, :, None])
        )

    def read(self, stream: Tensor, first: int, count: int, reach: int) -> Tensor:
        split = stream[:, :, None].expand(-1, -1, count, -1)
        return self.edit(split, first, count, reach) if self.edit else split

    def read_one(self, destination: int, reach: int, _: Any, inputs: tuple[Tensor]) -> Tensor:
        return self.read(inputs[0], destination, 1, reach)[:, :, 0]

    def project(self, layer: Any, linear: Any, first: int, reach: int, _: Tensor) -> Tensor:
        inputs = layer.input_layernorm.forward(self.read(self.stream, first, self.heads, reach))
        weight = linear.weight.unflatten(0, (-1, layer.self_attn.head_dim))
        out = torch.einsum("bthd,hed->bthe", inputs, weight.repeat_interleave(self.heads // len(weight), 0))
        if linear.bias is not None:
            out = out + linear.bias.view(len(weight), -1).repeat_interleave(self.heads // len(weight), 0)
        return out.flatten(2)

    def record(self, first: int, outputs: Tensor) -> None:
        if self.outputs is not None:
            self.outputs[:, :, first : first + outputs.shape[2]] = outputs

    def record_heads(self, first: int, linear: Any, inputs: tuple[Tensor]) -> None:
        if self.outputs is not None:
            z = inputs[0].unflatten(2, (self.heads, -1))
            self.record(
                first, torch.einsum("bthe,dhe->bthd", z, linear.weight.unflatten(1, (self.heads, -1)))
            )

    def run(self, embedding: Tensor, answers: Tensor, keep: bool) -> tuple[Tensor, Tensor]:
        """Each row's logit difference and, with `keep`, every source's output."""
        batch, tokens, width = embedding.shape
        outputs = embedding.new_empty(batch, tokens, self.sources if keep else 0, width)
        self.outputs = outputs if keep else None
        self.record(0, embedding[:, :, None])
        logits = (
            self.model(inputs_embeds=embedding, logits_to_keep=1, use_cache=False)
            .logits[:, -1]
            .gather(1, answers)
        )
        return logits[:, 0] - logits[:, 1], outputs


def attribute(net: Hooked, clean: Tensor, corrupted: Tensor, answers: Tensor, scores: Tensor) -> None:
    net.edit = None
    difference = net.run(clean, answers, True)[1] - net.run(corrupted, answers, True)[1]

    def watch(inputs: Tensor, first: int, count: int, reach: int) -> Tensor:
        def add(gradient: Tensor) -> None:
            scores[:reach, first : first + count] += torch.einsum(
                "btsd,btvd->sv", difference[:, :, :reach], gradient
            )

        inputs.register_hook(add)
        return inputs

    net.edit = watch
    for step in range(STEPS):
        net.run(corrupted.lerp(clean, step / STEPS).requires_grad_(), answers, False)[0].sum().backward()


def patch(net: Hooked, clean: Tensor, corrupted: Tensor, answers: Tensor, masks: list[Tensor]) -> list[float]:
    net.edit = None
    fixed = net.run(corrupted, answers, True)[1]

    def replace(outside: Tensor, inputs: Tensor, first: int, count: int, reach: int) -> Tensor:
        assert net.outputs is not None
        own, mask = net.outputs[:, :, :reach], outside[:reach, first : first + count]
        change = fixed[:, :, :reach] - own
        if not net.post_norms:
            return inputs + torch.einsum("btsd,sv->btvd", change, mask)
        inputs = inputs + torch.einsum(
            "btsd,sv->btvd", change[:, :, :: net.heads + 1], mask[:: net.heads + 1]
        )
        for layer, start in zip(net.layers, range(1, reach, net.heads + 1), strict=False):
            heads = slice(start, start + net.heads)
            norm, total = layer.post_attention_layernorm.forward, own[:, :, heads].sum(2, keepdim=True)
            inputs = (
                inputs
                + norm(total + torch.einsum("btsd,sv->btvd", change[:, :, heads], mask[heads]))
                - norm(total)
            )
        return inputs

    sums = []
    for mask in masks:
        net.edit = partial(replace, mask)
        sums.append(net.run(clean, answers, True)[0].sum().item())
    return sums


@dataclass
class Measured:
    discover: float  # seconds
    evaluate: float
    raw: list[float]  # the ten circuits' mean logit differences


def measure(folder: Path, rows: list[dict[str, list[int]]], size: int, dtype: str) -> Measured:
    """Takes `size` rows at a time, and leaves the GPU's memory free."""
    measured = measure_hooked(Hooked(folder, dtype), rows, size)
    gc.collect()
    torch.cuda.empty_cache()
    return measured


def measure_hooked(net: Hooked, rows: list[dict[str, list[int]]], size: int) -> Measured:
    device = net.model.device
    batches = []
    for length in {len(row["clean"]) for row in rows}:  # so that nothing is padded
        alike = [row for row in rows if len(row["clean"]) == length]
        for part in (alike[first : first + size] for first in range(0, len(alike), size)):
            prompts = [
                net.model.get_input_embeddings()(torch.tensor([row[key] for row in part], device=device))
                for key in ("clean", "corrupted")
            ]
            answers = torch.tensor([row["correct_idx"] + row["incorrect_idx"] for row in part], device=device)
            batches.append((prompts[0], prompts[1], answers))

    scores = torch.zeros(net.sources, net.destinations, device=device)
    attribute(net, *batches[0], scores.clone())  # warms up
    scores.sum().item()  # waits for the GPU
    start = time.perf_counter()
    for batch in batches:
        attribute(net, *batch, scores)
    scores.sum().item()
    middle = time.perf_counter()
    ranks = scores.abs().flatten().argsort(descending=True).argsort().view_as(scores)
    reaches = range(1, net.sources, net.heads + 1)  # of each layer's heads
    edges = net.sources + sum((3 * net.heads + 1) * reach + net.heads for reach in reaches)
    masks = [(ranks >= edges * share // 1000).to(net.model.dtype) for share in MIB_PER_MILLE]
    sums = [patch(net, *batch, masks) for batch in batches]
    raw = [sum(size) / len(rows) for size in zip(*sums, strict=True)]
    return Measured(middle - start, time.perf_counter() - middle, raw)
