"""Times circuitsweep beside the published peers, and checks that their numbers agree.

`tests/bench/peers` installs the peers and calls this. docs/performance.md has the method.
"""

import argparse
import json
import os
import shutil
import subprocess
import timeit
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from pairs import text_pairs
from real_shapes import MODELS, write_checkpoint
from time_peer import SCORE_SUFFIXES
from timing import Cost
from token_pairs import token_pairs
from transformers import AutoTokenizer
from workloads import SETTINGS, WORKLOADS, Setting, Workload

from jobs import GPT2, HERE, Job, Run, print_row, run_job, scratch_folder, write_job, write_pairs

# Without these the peers spend two thirds of their time on page faults.
ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(10**11), "MALLOC_TOP_PAD_": str(2**28)}
STAGES = ("edge:discover", "edge:patching", "edge:zero", "node:discover", "node:patching",
          "neuron:discover", "neuron:patching")  # fmt: skip
STEP_STAGES = ("edge:acdc", "edge:step", "map:four")  # these need no circuit
ENVIRONMENTS = {"transformer-lens": "circuitkit"}  # of the peers that come with another


def matrix_rate(dtype: str) -> float:
    """This machine's best FLOP/s: the fastest of many large products by oneDNN, on weights that it packed."""
    rows, inputs, outputs = 2048, 768, 3072
    x, weight = (torch.randn(count, inputs, dtype=getattr(torch, dtype)) for count in (rows, outputs))
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, rows)
    times = timeit.repeat(
        lambda: torch.ops.mkldnn._linear_pointwise(x, packed, None, "none", [], ""), repeat=100, number=1
    )
    return 2 * rows * inputs * outputs / min(times)


class Bench:
    """Both sides' runs in one setting."""

    def __init__(self, setting: Setting, peers: Path, folder: Path) -> None:
        self.setting, self.peers, self.folder = setting, peers, folder
        self.disagreements: list[str] = []
        self.checkpoint = peers / setting.model if setting.model in MODELS else None
        if self.checkpoint:
            write_checkpoint(setting.model, self.checkpoint)

    def ours(self, pairs_name: str, rows: int, job: Job) -> Run:
        pairs = text_pairs(pairs_name, rows)
        model: str | Job = GPT2
        if self.checkpoint:
            pairs = token_pairs(pairs, AutoTokenizer.from_pretrained(GPT2).encode)
            model = {"name": self.setting.model, "path": str(self.checkpoint)}
        common = {"models": model, "dtype": self.setting.dtype, "cache": {"path": "cache"}}
        run = run_job(write_job(self.folder, pairs, common | job))
        shutil.rmtree(run.out.parent / "cache", ignore_errors=True)
        return run

    @cached_property
    def stored_scores(self) -> Job:
        path = next((self.ours("swap", 64, {"sizes": 0}).out / "circuits").rglob("*.json"))
        return {"circuits": {"name": "stored", "scores": str(path)}}

    def theirs(self, peer: str, stages: list[str]) -> dict[str, float]:
        """Seconds a row, by stage."""
        setting = self.setting
        rows, batch = setting.peers[peer]
        pairs = write_pairs(self.folder / "pairs.jsonl", text_pairs(setting.pairs, rows))
        scores = self.folder / peer
        python = self.peers / ENVIRONMENTS.get(peer, peer) / "bin/python"
        command = [python, HERE / "time_peer.py", peer, pairs, scores, *stages]
        command += ["--batch", str(batch), "--dtype", setting.dtype]
        command += ["--checkpoint", self.checkpoint] if self.checkpoint else []
        command += ["--prefix-cache"] if setting.pairs == "few-shot" else []
        done = subprocess.run(
            list(map(str, command)),
            cwd=self.folder,
            env=os.environ | ALLOCATOR,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode != 0:
            raise SystemExit(f"{peer} failed ({done.returncode}):\n{done.stderr[-2000:]}")
        results = json.loads(done.stdout.splitlines()[-1])
        for stage, result in results.items():
            print(
                f"{peer} {stage}: {1000 * result['seconds']:.0f} ms a row{result.get('note', '')}", flush=True
            )
        self.check_agreement(peer, scores, results)
        return {stage: result["seconds"] for stage, result in results.items()}

    def check_agreement(self, peer: str, scores: Path, results: dict[str, Any]) -> None:
        """Each tool integrates over other points, so we evaluate the peer's own scores.

        auto-circuit does not prune, and its zero also removes the positions, so that is another quantity.
        """
        comparable = (
            ("edge:patching", "edge:zero", "neuron:patching") if peer == "circuitkit" else ("edge:patching",)
        )
        for stage in filter(results.__contains__, comparable):
            level, name = stage.split(":")
            circuits = {"name": "theirs", "scores": str(scores.with_suffix(SCORE_SUFFIXES[level]))}
            job = {"interventions": name, "levels": level, "circuits": circuits}
            cells = self.ours(self.setting.pairs, self.setting.peers[peer][0], job).cells
            mine, theirs = [float(cell["raw"]) for cell in cells], results[stage]["raw"]
            gaps = [abs(a - b) for a, b in zip(mine, theirs, strict=True)]
            spread = max(theirs) - min(theirs)
            print(
                f"{peer} {stage}: raw spans {spread:.2f}, and differs by at most {max(gaps):.1e}", flush=True
            )
            if not all(gap <= self.setting.tolerance for gap in gaps):
                self.disagreements.append(f"{peer}, {stage}: {theirs}, and we get {mine}")

    def compare(self, workloads: dict[str, Workload], rounds: int) -> None:
        """The sides take turns. Other work on a machine only slows them, so their fastest times count."""
        needed = {stage for workload in workloads.values() for stage in workload.stages}
        needed |= {stage.split(":")[0] + ":discover" for stage in needed if stage in STAGES}
        stages = [one for one in STAGES + STEP_STAGES if one in needed]
        times: list[dict[str, float]] = []
        costs: dict[str, list[Cost]] = {name: [] for name in workloads}
        rate = 0.0
        for done in range(1, rounds + 1):
            times += [self.theirs(peer, stages) for peer in self.setting.peers]
            rate = max(rate, matrix_rate(self.setting.dtype))
            print(f"the best of {done} round(s); matrix rate: {rate / 1e9:.0f} GFLOP/s")
            print_row("workload", "rows", "peer, ms a row", "ours, ms a row", "ours at worst", "ratio", "aim",
                      "GFLOP a row", "of the matrix rate", "first progress, s", "peak, GB")  # fmt: skip
            for name, workload in workloads.items():
                job = workload.job | (self.stored_scores if workload.stored_scores else {})
                costs[name].append(self.ours(workload.pairs, workload.rows, job).cost)
                print_row(name, *figures(workload, times, costs[name], rate))


def figures(
    workload: Workload, times: list[dict[str, float]], costs: list[Cost], rate: float
) -> list[object]:
    cost = min(costs, key=lambda one: one.seconds)
    peer = sum(count * min(one[stage] for one in times) for stage, count in workload.stages.items())
    rows = workload.rows * (workload.repeats(cost) if workload.repeats else 1)
    ours = cost.seconds / rows
    flops = 1e9 * float(cost.find(r"matrix products: (\S+) GFLOP")[1][1])
    return [
        workload.rows,
        f"{1000 * peer:,.0f}{' †' if workload.estimated else ''}",
        f"{1000 * ours:,.2f}",
        f"{1000 * max(one.seconds for one in costs) / rows:,.2f}",
        f"{peer / ours:.1f}",
        workload.aim,
        f"{flops / rows / 1e9:.3g}",
        f"{flops / cost.seconds / rate:.0%}",
        f"{cost.find('sweep: 0%')[0]:.1f}",
        f"{max(one.peak_bytes for one in costs) / 1e9:.1f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", type=Path, help="the folder of their environments")
    parser.add_argument("workloads", nargs="*")
    parser.add_argument("--rounds", type=int, default=1, help="how many times each side is timed")
    parser.add_argument("--rows", type=int, help="ours, in place of each workload's own")
    parser.add_argument("--peer-rows", type=int, help="the peers', in place of their own")
    options = parser.parse_intermixed_args()
    if any(count is not None and count < 1 for count in (options.rounds, options.rows, options.peer_rows)):
        parser.error("--rounds, --rows and --peer-rows must be at least 1")
    names = options.workloads or list(WORKLOADS)
    if unknown := set(names) - set(WORKLOADS):
        raise SystemExit(f"no workload {', '.join(unknown)}; there are {', '.join(WORKLOADS)}")
    print("† is a peer's nearest timed stage, scaled by its passes, which is the least that it could take")
    disagreements = []
    workloads = {name: replace(WORKLOADS[name], rows=options.rows or WORKLOADS[name].rows) for name in names}
    for title, setting in SETTINGS.items():
        if chosen := {name: workload for name, workload in workloads.items() if workload.setting == title}:
            peers = {
                peer: (options.peer_rows or rows, batch) for peer, (rows, batch) in setting.peers.items()
            }
            print(f"\n{setting.model}, {setting.dtype}, {setting.pairs}", flush=True)
            with scratch_folder() as folder:
                bench = Bench(replace(setting, peers=peers), options.peers.absolute(), folder)
                bench.compare(chosen, options.rounds)
            disagreements += bench.disagreements
    if disagreements:
        raise SystemExit("\n".join(["the numbers disagree:", *dict.fromkeys(disagreements)]))


if __name__ == "__main__":
    main()
