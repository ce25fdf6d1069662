"""Times circuitsweep beside CircuitKit and auto-circuit, and checks that their numbers agree.

`tests/bench/peers [WORKLOAD...]` installs the peers and calls this. docs/performance.md has the method.
"""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from real_shapes import write_checkpoint
from token_pairs import token_pairs
from transformers import AutoTokenizer

from jobs import HERE, Job, Run, print_row, read_pairs, run_job, scratch_folder, write_job

GPT2 = "openai-community/gpt2"
# Without these the peers spend two thirds of their time on page faults.
ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(10**11), "MALLOC_TOP_PAD_": str(2**28)}
# Each peer's rows and best batch size.
SETTINGS = {"gpt2": {"circuitkit": (16, 8), "auto-circuit": (32, 32)}, "llama": {"circuitkit": (4, 4)}}
TOLERANCE = 1e-2
FULL: dict[str, float] = {"edge:discover": 1, "edge:patching": 1}


@dataclass
class Workload:
    target: int
    stages: dict[
        str, float
    ]  # how many times a peer needs each stage; its time does not depend on the circuit
    job: Job = field(default_factory=dict)
    pairs: str = "swap"
    rows: int = 512
    model: str = "gpt2"
    stored_scores: bool = False


WORKLOADS = {
    "swap": Workload(35, FULL),
    "abc": Workload(16, FULL, pairs="abc"),
    "zero": Workload(15, {"edge:zero": 1}, {"interventions": "zero"}, stored_scores=True),
    "mean-positional": Workload(
        15, {"edge:zero": 1}, {"interventions": "mean-positional"}, stored_scores=True
    ),
    "node": Workload(35, {"node:discover": 1, "node:patching": 1}, {"levels": "node"}),
    "100-circuits": Workload(
        45, {"edge:patching": 10}, {"sizes": [649 * (i + 1) // 100 for i in range(100)]}, stored_scores=True
    ),
    "16-rows": Workload(10, FULL, rows=16),
    "bfloat16": Workload(10, FULL, {"dtype": "bfloat16"}),
    "kl": Workload(10, FULL, {"datasets": {"metric": "kl"}}, rows=128),
    **{
        name: Workload(10, {"edge:patching": 1}, {"interventions": name}, rows=128, stored_scores=True)
        for name in ("restore", "knockout", "knockout-zero")
    },
    "100-random": Workload(
        10, {"edge:patching": 10}, {"sizes": "1%", "random_circuits": 100}, rows=64, stored_scores=True
    ),
    "exact-nodes": Workload(
        10, {"node:patching": 15.6}, {"circuits": "exact", "levels": "node", "sizes": 0}, rows=64
    ),
    "llama": Workload(60, FULL, rows=128, model="llama"),
}


class Bench:
    def __init__(self, peers: Path, folder: Path) -> None:
        self.peers, self.folder = peers, folder
        self.llama = peers / "llama-3.2-1b"
        self.scores: Path | None = None
        self.disagreements: list[str] = []
        self.their_scores = folder / "theirs.json"

    def ours(self, workload: Workload) -> Run:
        job = {"models": GPT2, "cache": {"path": "cache"}} | workload.job
        pairs = read_pairs(workload.pairs)
        if workload.model == "llama":
            encode = AutoTokenizer.from_pretrained(GPT2).encode
            pairs = list(token_pairs(HERE / f"{workload.pairs}.jsonl", encode))
            job["models"] = {"name": "llama", "path": str(self.llama)}
        if workload.stored_scores:
            self.scores = self.scores or next(
                (self.ours(Workload(0, {}, {"sizes": 0}, rows=64)).out / "circuits").rglob("*.json")
            )
            job["circuits"] = {"name": "stored", "scores": str(self.scores)}
        run = run_job(write_job(self.folder, pairs[: workload.rows], job))
        shutil.rmtree(run.out.parent / "cache", ignore_errors=True)
        return run

    def theirs(self, model: str, needed: set[str]) -> dict[str, float]:
        """The faster peer's seconds a row, by stage."""
        order = ("edge:discover", "edge:patching", "edge:zero", "node:discover", "node:patching")
        stages = [
            stage
            for stage in order
            if stage in needed
            or (stage.endswith("discover") and any(other[:4] == stage[:4] for other in needed))
        ]
        fastest: dict[str, float] = {}
        for peer, (rows, batch) in SETTINGS[model].items():
            arguments = [
                peer,
                self.llama if model == "llama" else model,
                HERE / "swap.jsonl",
                rows,
                batch,
                self.their_scores,
                *stages,
            ]
            command = list(map(str, [self.peers / peer / "bin/python", HERE / "time_peer.py", *arguments]))
            done = subprocess.run(
                command, env=os.environ | ALLOCATOR, capture_output=True, text=True, check=False
            )
            if done.returncode != 0:
                raise SystemExit(f"{peer} failed ({done.returncode}):\n{done.stderr[-2000:]}")
            results = json.loads(done.stdout.splitlines()[-1])
            for stage, result in results.items():
                print(f"{model} {peer} {stage}: {1000 * result['seconds']:.0f} ms a row", flush=True)
                fastest[stage] = min(fastest.get(stage, result["seconds"]), result["seconds"])
            self.check_agreement(model, peer, rows, results)
        return fastest

    def check_agreement(self, model: str, peer: str, rows: int, results: dict[str, Any]) -> None:
        """Each tool integrates over other points, so we evaluate CircuitKit's own scores.

        auto-circuit's cannot be read, so only its full circuit counts.
        """
        names = [name for name in ("patching", "zero") if f"edge:{name}" in results]
        if not names:
            return
        job = {"interventions": names, "circuits": {"name": "theirs", "scores": str(self.their_scores)}}
        cells = self.ours(Workload(0, {}, job, rows=rows, model=model)).cells
        for name in names:
            mine = [float(cell["raw"]) for cell in cells if cell["intervention"] == name]
            gaps = [abs(a - b) for a, b in zip(mine, results[f"edge:{name}"]["raw"], strict=True)]
            gap = max(gaps) if peer == "circuitkit" else gaps[-1]
            print(f"{model} {peer} {name}: raw differs by at most {gap:.1e}", flush=True)
            if not gap <= TOLERANCE:
                self.disagreements.append(
                    f"{peer}, {name}: {results[f'edge:{name}']['raw']}, and we get {mine}"
                )


def main() -> None:
    names = sys.argv[2:] or list(WORKLOADS)
    if unknown := set(names) - set(WORKLOADS):
        raise SystemExit(f"no workload {', '.join(unknown)}; there are {', '.join(WORKLOADS)}")
    with scratch_folder() as folder:
        bench = Bench(Path(sys.argv[1]), folder)
        for model in SETTINGS:
            chosen = {name: WORKLOADS[name] for name in names if WORKLOADS[name].model == model}
            if not chosen:
                continue
            if model == "llama":
                write_checkpoint("llama-3.2-1b", bench.llama)
            fastest = bench.theirs(
                model, {stage for workload in chosen.values() for stage in workload.stages}
            )
            print_row("workload", "rows", "peer, ms a row", "ours, ms a row", "ratio", "peak, GB", "target")
            for name, workload in chosen.items():
                run = bench.ours(workload)
                peer = 1000 * sum(fastest[stage] * times for stage, times in workload.stages.items())
                ours = 1000 * run.seconds / workload.rows
                figures = (f"{figure:.1f}" for figure in (peer, ours, peer / ours, run.peak_bytes / 1e9))
                print_row(name, workload.rows, *figures, workload.target)
    if bench.disagreements:
        raise SystemExit("\n".join(["the numbers disagree:", *bench.disagreements]))


if __name__ == "__main__":
    main()
