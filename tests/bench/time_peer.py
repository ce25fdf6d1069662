"""Times the stages of one published peer, in that peer's own environment. compare_peers.py calls it.

A stage is LEVEL:discover, or LEVEL:INTERVENTION for the ten mib sizes of the last circuit discovered.
auto-circuit also has edge:acdc, which is one tested edge, and edge:step, one step of subnetwork probing.
TransformerLens has only map:four, which is the residual, attention, mlp and heads maps.
Prints a line of JSON: each stage's seconds a row and mean logit differences. Loading is not timed.
"""

import argparse
import gc
import itertools
import json
import re
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

MIB_PER_MILLE = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)
PUBLISHED_NAMES = {"llama-3.2-1b": "meta-llama/Llama-3.2-1B", "gemma-2-2b": "google/gemma-2-2b"}
ACDC_EDGES = 12
PROBING_STEPS = 2
MAP_TOKENS = 16  # the mean length of the benchmarks' prompts
MAP_CELLS = 3  # that are timed at each batch size
SCORE_SUFFIXES = {"edge": ".json", "neuron": ".pt"}
Rows = list[dict[str, str]]


def load_hooked_transformer(checkpoint: Path | None, dtype: torch.dtype) -> Any:
    import circuitkit  # noqa: F401  (it must patch transformer_lens first)
    from transformer_lens import HookedTransformer
    from transformers import AutoModelForCausalLM, AutoTokenizer

    if checkpoint is None:
        return HookedTransformer.from_pretrained("gpt2", device="cpu").to(dtype)
    model = HookedTransformer.from_pretrained_no_processing(
        PUBLISHED_NAMES[checkpoint.name],
        hf_model=AutoModelForCausalLM.from_pretrained(checkpoint),
        tokenizer=AutoTokenizer.from_pretrained("gpt2"),
        device="cpu",
        dtype=dtype,
    )
    gc.collect()
    return model


class CircuitKit:
    def __init__(self, rows: Rows, options: argparse.Namespace) -> None:
        self.model = load_hooked_transformer(options.checkpoint, options.dtype).requires_grad_(False)
        batch = options.batch
        self.model.cfg.ungroup_grouped_query_attention = True
        self.batches = []
        for part in (rows[first : first + batch] for first in range(0, len(rows), batch)):
            answers = [
                [self.model.to_single_token(row[key]) for key in ("correct", "incorrect")] for row in part
            ]
            self.batches.append(
                ([row["clean"] for row in part], [row["corrupted"] for row in part], torch.tensor(answers))
            )

    @staticmethod
    def logit_diff(
        logits: torch.Tensor, _: Any, lengths: torch.Tensor, answers: torch.Tensor
    ) -> torch.Tensor:
        chosen = logits[torch.arange(len(logits)), lengths - 1].gather(1, answers)
        return chosen[:, 0] - chosen[:, 1]

    def split_hooks(self, split: bool) -> None:
        for switch in ("use_attn_result", "use_split_qkv_input", "use_hook_mlp_in"):
            setattr(self.model.cfg, switch, split)

    def prepare(self, level: str) -> None:
        from circuitkit.backends.eap.graph import Graph

        self.split_hooks(True)
        self.model.W_E.requires_grad_(level != "edge")  # its other scores need a leaf with a gradient
        neurons = {"neuron_level": True, "mlp_hook": "post_act"} if level == "neuron" else {}
        self.graph = Graph.from_model(self.model, node_scores=level != "edge", **neurons)

    def discover(self, level: str) -> None:
        from circuitkit.backends.eap.attribute import attribute
        from circuitkit.backends.eap.attribute_node import attribute_node

        method = attribute if level == "edge" else partial(attribute_node, neuron=level == "neuron")
        method(
            self.model,
            self.graph,
            self.batches,
            lambda *arguments: -self.logit_diff(*arguments).mean(),
            method="EAP-IG-inputs",
            ig_steps=5,
            quiet=True,
        )

    def evaluate(self, level: str, intervention: str) -> list[float]:
        from circuitkit.backends.eap.evaluate import evaluate_graph

        if level == "neuron":
            return self.evaluate_neurons(intervention)
        members = int(self.graph.real_edge_mask.sum()) if level == "edge" else self.graph.n_forward
        raw = []
        for share in MIB_PER_MILLE:
            self.graph.apply_topn(members * share // 1000, level=level)
            values = evaluate_graph(
                self.model, self.graph, self.batches, self.logit_diff, quiet=True, intervention=intervention
            )
            raw.append(values.float().mean().item())
        return raw

    def evaluate_neurons(self, intervention: str) -> list[float]:
        """With the faster of its two evaluators, which patches the neurons where they are.

        evaluate_graph would add the first d_model neurons' differences to the residual stream.
        """
        from circuitkit.evaluation.evaluate import evaluate_ibcircuit_neuron_circuit as evaluate

        self.split_hooks(False)  # it needs none of them, and is faster without
        mlps = [self.graph.nodes[f"m{layer}"] for layer in range(self.model.cfg.n_layers)]
        scores = torch.stack([mlp.neurons_scores[: mlp.d_neuron] for mlp in mlps])
        ranks = scores.abs().flatten().argsort(descending=True).argsort().view_as(scores)
        raw = []
        for share in MIB_PER_MILLE:
            removed = ranks >= scores.numel() * share // 1000
            circuit = {
                "mlp": {layer: row.nonzero().flatten().tolist() for layer, row in enumerate(removed)},
                "_meta": {"mlp_hook": "post_act"},
            }
            values = evaluate(
                self.model, circuit, self.batches, self.logit_diff, quiet=True, intervention=intervention
            )
            raw.append(values.float().mean().item())
        return raw

    def write_scores(self, path: Path) -> None:
        (self.graph.to_pt if path.suffix == ".pt" else self.graph.to_json)(str(path))


class AutoCircuit:
    """Its prefix cache gives wrong numbers unless every prompt starts alike."""

    def __init__(self, rows: Rows, options: argparse.Namespace) -> None:
        self.options = options
        self.prompts = [
            {
                "clean": row["clean"],
                "corrupt": row["corrupted"],
                "answers": [row["correct"]],
                "wrong_answers": [row["incorrect"]],
            }
            for row in rows
        ]

    def prepare(self, level: str) -> None:
        from auto_circuit.data import load_datasets_from_json
        from auto_circuit.experiment_utils import load_tl_model
        from auto_circuit.utils.graph_utils import patchable_model

        cpu = torch.device("cpu")
        plain = load_tl_model("gpt2", cpu)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "pairs.json")
            path.write_text(json.dumps({"prompts": self.prompts * 2}))  # it insists on a test split
            split = (len(self.prompts), len(self.prompts))
            self.data = load_datasets_from_json(
                plain,
                path,
                cpu,
                batch_size=self.options.batch,
                train_test_size=split,
                shuffle=False,
                tail_divergence=self.options.prefix_cache,
            )[0]
        self.model = patchable_model(
            plain,
            factorized=level == "edge",
            slice_output="last_seq",
            separate_qkv=True,
            kv_caches=(self.data.kv_cache,),
        )

    def discover(self, _: str) -> None:
        from auto_circuit.prune_algos.mask_gradient import mask_gradient_prune_scores

        # Four samples are five gradient passes.
        self.scores = mask_gradient_prune_scores(
            self.model, self.data, None, "logit", "avg_diff", integrated_grad_samples=4
        )

    def evaluate(self, _: str, intervention: str) -> list[float]:
        from auto_circuit.prune import run_circuits
        from auto_circuit.types import AblationType, PatchType
        from auto_circuit.utils.tensor_ops import batch_avg_answer_diff

        sizes = [self.model.n_edges * share // 1000 for share in MIB_PER_MILLE]
        ablation = AblationType.ZERO if intervention == "zero" else AblationType.RESAMPLE
        outputs = run_circuits(self.model, self.data, sizes, self.scores, PatchType.TREE_PATCH, ablation)
        return [
            sum(batch_avg_answer_diff(logits[batch.key], batch).item() for batch in self.data)
            / len(self.data)
            for logits in outputs.values()
        ]

    def time_last_passes(self, count: int, work: Callable[[], object]) -> float:
        """The mean seconds of the last `count` passes of `work`, without the set-up before them."""
        starts: list[float] = []
        with self.model.register_forward_pre_hook(lambda *_: starts.append(time.perf_counter())):
            work()
        return (time.perf_counter() - starts[-count]) / count

    def time_acdc(self) -> float:
        """It tests every edge, with a pass from the edge's layer on. So the sample is even across layers."""
        from auto_circuit.prune_algos.ACDC import acdc_prune_scores

        edges = sorted(self.model.edges, key=lambda edge: (edge.dest.layer, edge.name))
        self.model.edges = {edges[(2 * i + 1) * len(edges) // (2 * ACDC_EDGES)] for i in range(ACDC_EDGES)}
        return self.time_last_passes(
            ACDC_EDGES, lambda: acdc_prune_scores(self.model, self.data, None, tao_exps=[-2], tao_bases=[6])
        )

    def time_step(self) -> float:
        """The rows are one batch, so an epoch is a step. The first step warms up."""
        from auto_circuit.prune_algos.subnetwork_probing import subnetwork_probing_prune_scores as train

        vars(torch.optim)["adam"] = sys.modules["torch.optim.adam"]  # it needs a name that PyTorch now hides
        options = {"epochs": 1 + PROBING_STEPS, "faithfulness_target": "answer", "tree_optimisation": True}
        return self.time_last_passes(PROBING_STEPS, lambda: train(self.model, self.data, None, **options))

    def write_scores(self, path: Path) -> None:
        def renamed(node: str) -> str:
            node = re.sub(r"A(\d+)\.(\d+)", r"a\1.h\2", node).replace("MLP ", "m")
            node = re.sub(r"\.([QKV])", lambda port: f"<{port[1].lower()}>", node)
            return node.replace("Resid Start", "input").replace("Resid End", "logits")

        edges = {
            renamed(edge.name): {"score": edge.prune_score(self.scores).item(), "in_graph": False}
            for edge in self.model.edges
        }
        shape = {
            key: getattr(self.model.cfg, key)
            for key in ("n_layers", "n_heads", "parallel_attn_mlp", "d_model")
        }
        path.write_text(json.dumps({"cfg": shape, "nodes": {}, "edges": edges}))


def time_four_maps(rows: Rows, options: argparse.Namespace) -> dict[str, object]:
    """Every cell of TransformerLens's is one whole pass, so its fastest cell stands for all."""
    from lens_maps import LensMaps

    model = load_hooked_transformer(options.checkpoint, options.dtype).requires_grad_(False)
    typical = [row for row in rows if model.to_tokens(row["clean"]).shape[1] == MAP_TOKENS]
    if not typical:
        raise SystemExit(f"none of the {len(rows)} rows has {MAP_TOKENS} tokens")
    seconds = {}  # by batch size: of a cell, for each row
    batch = min(options.batch, len(rows))
    while batch <= len(rows):
        maps = LensMaps(model, list(itertools.islice(itertools.cycle(typical), batch)))
        seconds[batch] = (
            min(timeit.repeat(partial(maps.raw, "heads", [(0, 0)]), repeat=MAP_CELLS, number=1)) / batch
        )
        batch *= 4
    cells = model.cfg.n_layers * (3 * MAP_TOKENS + model.cfg.n_heads)
    by_batch = ", ".join(f"{1000 * each:.1f} ms in batches of {size}" for size, each in seconds.items())
    return {"seconds": cells * min(seconds.values()), "note": f"; each of {cells} cells takes {by_batch}"}


def main() -> None:
    peers: dict[str, type[CircuitKit | AutoCircuit]] = {"circuitkit": CircuitKit, "auto-circuit": AutoCircuit}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=[*peers, "transformer-lens"])
    parser.add_argument("pairs", type=Path)
    parser.add_argument("scores", type=Path, help="where the scores of edges or neurons go, without a suffix")
    parser.add_argument("stages", nargs="+")
    parser.add_argument("--batch", type=int, required=True)
    parser.add_argument(
        "--dtype", type=lambda name: getattr(torch, name), default=torch.float32, help="CircuitKit's"
    )
    parser.add_argument("--checkpoint", type=Path, help="from real_shapes.py, in GPT-2's place; CircuitKit's")
    parser.add_argument("--prefix-cache", action="store_true", help="auto-circuit's")
    options = parser.parse_args()
    rows = [json.loads(line) for line in options.pairs.read_text().splitlines()]
    if options.peer not in peers:
        print(json.dumps({"map:four": time_four_maps(rows, options)}))
        return
    peer = peers[options.peer](rows, options)
    results: dict[str, dict[str, object]] = {}
    for stage in options.stages:
        level, action = stage.split(":")
        if isinstance(peer, AutoCircuit) and action in ("acdc", "step"):
            peer.prepare(level)
            results[stage] = {
                "seconds": (peer.time_acdc() if action == "acdc" else peer.time_step()) / len(rows)
            }
            continue
        raw = []
        if action == "discover":
            peer.prepare(level)
        start = time.perf_counter()
        if action == "discover":
            peer.discover(level)
        else:
            raw = peer.evaluate(level, action)
        results[stage] = {"seconds": (time.perf_counter() - start) / len(rows), "raw": raw}
        if action == "discover" and level in SCORE_SUFFIXES:
            peer.write_scores(options.scores.with_suffix(SCORE_SUFFIXES[level]))
    print(json.dumps(results))


if __name__ == "__main__":
    main()
