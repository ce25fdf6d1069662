"""Tests and times circuitsweep on a GPU (docs/gpu.md). It needs torch, transformers and safetensors."""

import argparse
import json
import os
import subprocess
import sysconfig
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dense_baseline
import timing
from real_shapes import write_checkpoint
from token_pairs import random_pairs, token_pairs

from jobs import ROOT, Job, Pair, Run, print_row, read_pairs, run_job, scratch_folder, write_job, write_pairs

TEST_PROGRAMS = ("engine_test", "cluster_test", "cli_test")
TIMED_MODELS = ("gpt2-small", "llama-3.2-1b", "gemma-2-2b")
BASELINE_ROWS = 512
BASELINE_BATCH = 128
TOLERANCE = 1e-3  # of a mean logit difference in float32


@dataclass
class Bench:
    programs: Path
    folder: Path  # for checkpoints and outputs

    def checkpoint(self, model: str) -> Path:
        write_checkpoint(model, self.folder / model)
        return self.folder / model

    def run(self, model: str, pairs: list[Pair], job: Job) -> Run:
        models = {"name": model, "path": str(self.checkpoint(model))}
        return run_job(write_job(self.folder, pairs, {"models": models, "device": "cuda"} | job))

    def profile(self, model: str, pairs: list[Pair], *words: str) -> str:
        file = write_pairs(self.folder / "pairs.jsonl", pairs)
        command = (self.programs / "engine_profile", self.checkpoint(model), file, str(len(pairs)), "cuda")
        return subprocess.check_output([*command, *words], text=True)


def workload(name: str) -> list[Pair]:
    return random_pairs(count=32, tokens=512) if name == "long" else token_pairs(read_pairs(name))[:1000]


def passes(commands: Sequence[Sequence[str | Path]]) -> bool:
    """Runs GoogleTest programs side by side. A test that skips has found no GPU, which is a failure."""

    def run(command: Sequence[str | Path]) -> bool:
        ended = subprocess.run([*command, "--gtest_brief=1"], capture_output=True, text=True)
        print(*command, "\n", (ended.stdout + ended.stderr)[-3000:], flush=True)
        return ended.returncode == 0 and "SKIPPED" not in ended.stdout

    with ThreadPoolExecutor(len(commands)) as pool:
        return all(list(pool.map(run, commands)))


def tests(bench: Bench) -> bool:
    return passes([(bench.programs / name, "--gtest_filter=*cuda*:*Cuda*") for name in TEST_PROGRAMS])


def sanitize(bench: Bench) -> bool:
    """Without LibTorch's cache of device memory, the sanitizer sees where each allocation ends."""
    sanitizer = ("env", "PYTORCH_NO_CUDA_MEMORY_CACHING=1", "compute-sanitizer", "--error-exitcode=1")
    chosen = "--gtest_filter=Wide*BFloat16*cuda:Wide*ReferenceRuns*cuda"
    ours = "--kernel-name=kns=circuitsweep"
    return passes(
        [
            (*sanitizer, f"--tool={tool}", *options, bench.programs / "engine_test", chosen)
            for tool, *options in (("memcheck",), ("racecheck", ours), ("synccheck", ours))
        ]
    )


def raw_values(run: Run) -> list[float]:
    return [float(cell["raw"]) for cell in run.cells]


def largest_gap(first: Sequence[float], second: Sequence[float]) -> float:
    return max(abs(a - b) for a, b in zip(first, second, strict=True))


def agree(bench: Bench) -> bool:
    """Compares whole jobs at real widths with the CPU's. Both evaluate the circuits that the CPU found."""
    print_row("model", "pairs", "dtype", "edge scores", "mean logit differences", "their range")
    ioi = workload("abc")[:8]
    good = True
    for model, pairs in (
        ("gpt2-small", ioi),
        ("llama-3.2-1b", ioi),
        ("gemma-2-2b", ioi),
        ("llama-2-layers", random_pairs(count=1, tokens=3600)),
    ):
        cpu = bench.run(model, pairs, {"device": "cpu"})
        expected = edge_scores(cpu)
        circuits = [{"name": "same", "scores": str(scores_file(cpu))}, "eap-ig"]
        for dtype in ("float32", "bfloat16"):
            gpu = bench.run(model, pairs, {"circuits": circuits, "dtype": dtype})
            scores = largest_gap(edge_scores(gpu), expected) / max(map(abs, expected))
            values = largest_gap(raw_values(gpu)[: len(cpu.cells)], raw_values(cpu))
            spread = max(raw_values(cpu)) - min(raw_values(cpu))
            size = f"{len(pairs)} of {len(pairs[0]['clean'])} tokens"
            print_row(model, size, dtype, f"{scores:.0e}", f"{values:.0e}", f"{spread:.2f}")
            good &= max(scores, values) < (TOLERANCE if dtype == "float32" else 100 * TOLERANCE)
    return good


def scores_file(run: Run) -> Path:
    return next((run.out / "circuits").glob("*eap-ig*"))


def edge_scores(run: Run) -> list[float]:
    return [edge["score"] for edge in json.loads(scores_file(run).read_text())["edges"].values()]


def speed(bench: Bench) -> bool:
    print_row("model", "dtype", "pairs", "eap-ig", "ten sizes", "whole command", "hooks", "times as fast")
    for model in TIMED_MODELS:
        for dtype in ("bfloat16", "float32"):
            hooks = None  # The baseline's time does not depend on where the prompts differ.
            if model != "gpt2-small" and dtype == "bfloat16":
                pairs = workload("abc")[:BASELINE_ROWS]
                hooks = dense_baseline.measure(bench.checkpoint(model), pairs, BASELINE_BATCH, dtype)
            for name in ("swap", "abc"):
                lines = map(json.loads, bench.profile(model, workload(name), dtype).splitlines())
                stages: dict[str, Any] = {line["stage"]: line.get("seconds") for line in lines}
                whole = bench.run(model, workload(name), {"dtype": dtype}).cost.seconds
                cells = [f"{seconds:.2f}" for seconds in (stages["discover"], stages["evaluate"], whole)]
                if hooks:
                    ratio = (hooks.discover + hooks.evaluate) / (stages["discover"] + stages["evaluate"])
                    cells += [f"{hooks.discover:.1f} + {hooks.evaluate:.1f}", f"{ratio:.1f}"]
                print_row(model, dtype, name, *cells)
    return True


def profile(bench: Bench) -> bool:
    for model, name in [(model, "abc") for model in TIMED_MODELS] + [("llama-3.2-1b", "long")]:
        print(model, name, "\n", bench.profile(model, workload(name), "bfloat16", "profile"), flush=True)
    return True


PARTS: dict[str, Callable[[Bench], bool]] = {
    part.__name__: part for part in (tests, sanitize, agree, speed, profile)
}


def find_programs(given: Path, folder: Path) -> Path:
    """Unpacks any archives of pack-for-gpu, and points their programs at this Python's wheels."""
    programs = given.absolute()
    if archives := list(given.glob("*.tar.xz")):
        programs = folder / "programs"
        programs.mkdir(exist_ok=True)
        for archive in archives:
            subprocess.check_call(["tar", "-xf", archive, "-C", programs])
        site = Path(sysconfig.get_paths()["purelib"])
        libraries = [programs / "lib", site / "torch/lib", *site.glob("nvidia/*/lib")]
        os.environ["LD_LIBRARY_PATH"] = ":".join(map(str, [*libraries, os.getenv("LD_LIBRARY_PATH", "")]))
    os.environ["CIRCUITSWEEP_PROGRAM"] = timing.PROGRAM = str(programs / "circuitsweep")
    os.environ["CIRCUITSWEEP_SOURCE_DIR"] = str(ROOT)
    os.environ["UCX_MEM_EVENTS"] = "no"  # as the launcher does
    return programs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="build-cuda/bin, or the folder that pack-for-gpu made")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; by default, all")
    arguments = parser.parse_args()
    failed = []
    with scratch_folder() as folder:
        bench = Bench(find_programs(arguments.programs, folder), folder)
        for name in arguments.parts or PARTS:
            start = time.perf_counter()
            if not PARTS[name](bench):
                failed.append(name)
            print(f"{name} took {time.perf_counter() - start:.0f} s", flush=True)
    if failed:
        raise SystemExit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
