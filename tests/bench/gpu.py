"""Tests and times circuitsweep on a GPU (docs/gpu.md). It needs torch, transformers and safetensors."""

import argparse
import itertools
import json
import os
import re
import subprocess
import sys
import sysconfig
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dense_baseline
import timing
from real_shapes import write_checkpoint
from token_pairs import random_pairs, token_pairs
from workloads import WORKLOADS

from jobs import ROOT, Job, Pair, Run, print_row, read_pairs, run_job, scratch_folder, write_job, write_pairs

TEST_PROGRAMS = ("kernels_test", "engine_test", "cluster_test", "cli_test")
TEST_SECONDS = 180  # for one test program
BASELINE_BATCH = 128
TOLERANCES = {"float32": 1e-3, "bfloat16": 0.1}


@dataclass
class Scale:
    """How much each part does."""

    tests: str  # these two are GoogleTest filters
    sanitized_tests: str
    models: tuple[str, ...]
    long_model: str  # for long prompts, beside the CPU
    long_tokens: int
    pairs: int


FULL = Scale(
    tests="*cuda*:*Cuda*",
    sanitized_tests="Wide*BFloat16*cuda:Wide*ReferenceRuns*cuda:Cuda.MatchesOnTheWidestRows",
    models=("gpt2-small", "llama-3.2-1b", "gemma-2-2b"),
    long_model="llama-2-layers",
    long_tokens=3600,
    pairs=1000,
)
REHEARSAL = Scale(
    tests="*Cuda.Tables*:*CudaProducts*:*BroadcastsWeights/cuda:*CudaAgrees*",
    sanitized_tests="Cuda.Tables*",
    models=("tiny-llama",),
    long_model="tiny-llama",
    long_tokens=40,
    pairs=4,
)


@dataclass
class Bench:
    scale: Scale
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

    def stages(self, model: str, pairs: list[Pair], dtype: str) -> dict[str, Any]:
        return {
            line["stage"]: line for line in map(json.loads, self.profile(model, pairs, dtype).splitlines())
        }

    def workload(self, name: str) -> list[Pair]:
        if name == "long":
            return random_pairs(count=self.scale.pairs // 32 + 1, tokens=min(512, self.scale.long_tokens))
        return token_pairs(read_pairs(name)[: self.scale.pairs])


def passes(commands: Sequence[Sequence[str | Path]]) -> bool:
    """Runs GoogleTest programs side by side. A test that skips has found no GPU, which is a failure."""

    def run(command: Sequence[str | Path]) -> bool:
        ran_all = True
        words = ["timeout", str(TEST_SECONDS), *command, "--gtest_brief=1"]
        with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
            for line in process.stdout or ():
                print(f"{Path(command[0]).name}: {line}", end="", flush=True)
                ran_all &= not re.search(r"SKIPPED|\] 0 tests", line)
        return ran_all and process.returncode == 0

    with ThreadPoolExecutor(len(commands)) as pool:
        return all(list(pool.map(run, commands)))


def tests(bench: Bench) -> bool:
    return passes([(bench.programs / name, f"--gtest_filter={bench.scale.tests}") for name in TEST_PROGRAMS])


def sanitize(bench: Bench) -> bool:
    sanitizer = ("compute-sanitizer", "--error-exitcode=1")
    chosen = f"--gtest_filter={bench.scale.sanitized_tests}"
    ours = "--kernel-name=kns=circuitsweep"
    return passes(
        [
            (*sanitizer, f"--tool={tool}", *options, bench.programs / "engine_test", chosen)
            for tool, *options in (
                ("memcheck", "--report-api-errors=no"),
                ("racecheck", ours),
                ("synccheck", ours),
            )
        ]
    )


def raw_values(run: Run, table: str = "sweep") -> list[float]:
    return [float(cell["raw"]) for cell in run.table(table)]


def largest_gap(first: Sequence[float], second: Sequence[float]) -> float:
    return max(abs(a - b) for a, b in zip(first, second, strict=True))


def agree(bench: Bench) -> bool:
    """Compares whole jobs at real widths with the CPU's. Both evaluate the circuits that the CPU found."""
    print_row("model", "pairs", "dtype", "edge scores", "mean logit differences", "their range")
    cases = [(model, bench.workload("abc")[:8]) for model in bench.scale.models]
    cases.append((bench.scale.long_model, random_pairs(count=1, tokens=bench.scale.long_tokens)))
    good = True
    for model, pairs in cases:
        cpu = bench.run(model, pairs, {"device": "cpu"})
        expected = edge_scores(cpu)
        circuits = [{"name": "same", "scores": str(scores_file(cpu))}, "eap-ig"]
        for dtype, tolerance in TOLERANCES.items():
            gpu = bench.run(model, pairs, {"circuits": circuits, "dtype": dtype})
            scores = largest_gap(edge_scores(gpu), expected) / max(map(abs, expected))
            values = largest_gap(raw_values(gpu)[: len(cpu.cells)], raw_values(cpu))
            spread = max(raw_values(cpu)) - min(raw_values(cpu))
            size = f"{len(pairs)} of {len(pairs[0]['clean'])} tokens"
            print_row(model, size, dtype, f"{scores:.0e}", f"{values:.0e}", f"{spread:.2g}")
            good &= max(scores, values / spread) < tolerance
    return agree_on_maps_and_neurons(bench) and good


def agree_on_maps_and_neurons(bench: Bench) -> bool:
    """In float32 alone, in which both devices rank the neurons alike."""
    print_row("model", "table", "mean logit differences", "their range")
    good = True
    for model in dict.fromkeys((bench.scale.models[0], bench.scale.long_model)):
        job = {"levels": "neuron", "maps": ["residual", "heads", "keys"]}
        runs = [
            bench.run(model, bench.workload("swap")[:2], job | {"device": device})
            for device in ("cpu", "cuda")
        ]
        for table in ("sweep", "maps"):
            cpu, gpu = (raw_values(run, table) for run in runs)
            gap, spread = largest_gap(gpu, cpu), max(cpu) - min(cpu)
            print_row(model, table, f"{gap:.0e}", f"{spread:.2g}")
            good &= gap / spread < TOLERANCES["float32"]
    return good


def scores_file(run: Run) -> Path:
    return next((run.out / "circuits").glob("*eap-ig*"))


def edge_scores(run: Run) -> list[float]:
    return [edge["score"] for edge in json.loads(scores_file(run).read_text())["edges"].values()]


def speed(bench: Bench) -> bool:
    """Times the engine's two stages and the whole command, whose numbers must be the same."""
    print_row("model", "dtype", "pairs", "eap-ig (s)", "ten sizes (s)", "whole command (s)", "largest gap")
    good = True
    for model, dtype, name in itertools.product(bench.scale.models, TOLERANCES, ("swap", "abc")):
        stages = bench.stages(model, bench.workload(name), dtype)
        whole = bench.run(model, bench.workload(name), {"dtype": dtype})
        gap = largest_gap(stages["result"]["raw"], raw_values(whole))
        times = (stages["discover"]["seconds"], stages["evaluate"]["seconds"], whole.cost.seconds)
        print_row(model, dtype, name, *(f"{seconds:.2f}" for seconds in times), f"{gap:.0e}")
        good &= gap < TOLERANCES[dtype]
    print_row("model", "dtype", "pairs", "four maps (s)", "neurons (s)")
    pairs = bench.workload("swap")[: WORKLOADS["maps"].rows]
    for model in bench.scale.models:
        runs = (
            bench.run(model, pairs, WORKLOADS[name].job | {"dtype": "bfloat16"})
            for name in ("maps", "neurons")
        )
        print_row(model, "bfloat16", f"{len(pairs)} of swap", *(f"{run.cost.seconds:.2f}" for run in runs))
    return good


def hooks(bench: Bench) -> bool:
    """Times a hook-based loop over transformers beside the engine, and compares their numbers."""
    print_row("model", "pairs", "hooks (s)", "engine (s)", "times as fast", "largest gap")
    good = True
    for model, name in itertools.product(bench.scale.models, ("swap", "abc")):
        if model.startswith("gpt2"):  # The loop knows only Llama's and Gemma's modules.
            continue
        pairs = bench.workload(name)
        theirs = dense_baseline.measure(bench.checkpoint(model), pairs, BASELINE_BATCH, "bfloat16")
        ours = bench.stages(model, pairs, "bfloat16")
        their_seconds = theirs.discover + theirs.evaluate
        our_seconds = ours["discover"]["seconds"] + ours["evaluate"]["seconds"]
        gap = largest_gap(theirs.raw, ours["result"]["raw"])
        times = (f"{their_seconds:.2f}", f"{our_seconds:.2f}", f"{their_seconds / our_seconds:.1f}")
        print_row(model, name, *times, f"{gap:.0e}")
        good &= gap < TOLERANCES["bfloat16"]
    return good


def profile(bench: Bench) -> bool:
    for model, name in itertools.product(bench.scale.models, ("abc", "long")):
        print(
            model, name, "\n", bench.profile(model, bench.workload(name), "bfloat16", "profile"), flush=True
        )
    return True


PARTS: dict[str, Callable[[Bench], bool]] = {
    part.__name__: part for part in (tests, agree, speed, profile, hooks, sanitize)
}


def find_programs(given: Path, folder: Path) -> Path:
    """Unpacks any archive of pack-for-gpu, and points its programs at this Python's wheels."""
    programs = given.absolute()
    if (archive := given / "programs.tar.xz").exists():
        subprocess.check_call(["tar", "-xf", archive, "-C", folder])
        programs = folder / "bin"
        site = Path(sysconfig.get_paths()["purelib"])
        libraries = [
            folder / "lib",
            site / "torch/lib",
            *site.glob("nvidia/*/lib"),
            Path(sys.prefix) / "lib",  # where conda keeps the libraries of its PyTorch
            os.getenv("LD_LIBRARY_PATH"),
        ]
        os.environ["LD_LIBRARY_PATH"] = ":".join(str(library) for library in libraries if library)
    os.environ["CIRCUITSWEEP_PROGRAM"] = timing.PROGRAM = str(programs / "circuitsweep")
    os.environ["CIRCUITSWEEP_SOURCE_DIR"] = str(ROOT)
    os.environ["UCX_MEM_EVENTS"] = "no"  # as the launcher does
    return programs


def run_part(name: str, bench: Bench) -> bool:
    """A part that fails does not stop the others, since time on a GPU is scarce."""
    start = time.perf_counter()
    try:
        passed = PARTS[name](bench)
    except (Exception, SystemExit):
        traceback.print_exc()
        passed = False
    print(f"{name} {'passed' if passed else 'FAILED'} in {time.perf_counter() - start:.0f} s", flush=True)
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="build/bin, or the folder that pack-for-gpu made")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; by default, all")
    parser.add_argument("--rehearse", metavar="LIBRARY", help="use tiny inputs on this emulated GPU")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part named {', '.join(unknown)}")
    os.environ["CIRCUITSWEEP_TEST_REAL_GPU"] = "1"  # The tests then take the CUDA library that a job would.
    if arguments.rehearse:
        os.environ["CIRCUITSWEEP_CUDA_LIBRARY"] = arguments.rehearse
    with scratch_folder() as folder:
        bench = Bench(
            REHEARSAL if arguments.rehearse else FULL, find_programs(arguments.programs, folder), folder
        )
        failed = [name for name in arguments.parts or PARTS if not run_part(name, bench)]
    if failed:
        raise SystemExit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
