"""Times whole commands (docs/reliability.md). Run it on an idle machine.

usage: sweep_scaling.py ranks [--program PATH]    two one-thread ranks against one; a warm cache and a cold
       sweep_scaling.py cells [--program PATH]    planning and running up to 100,000 cells of a tiny model
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]


class Bench:
    def __init__(self, program: Path, folder: Path) -> None:
        self.program = program
        self.folder = folder

    def time(self, command: str, job: dict[str, Any], out: str, *options: str) -> tuple[float, float]:
        """The seconds, and the megabytes of the largest process."""
        (self.folder / "job.yaml").write_text(json.dumps(job))
        words = [str(self.program), command, "job.yaml", "--out", out, *options]
        with (self.folder / "log").open("w") as log:
            start = time.monotonic()
            environment = os.environ | {"OMP_NUM_THREADS": "1"}
            process = subprocess.Popen(words, cwd=self.folder, env=environment, stdout=log, stderr=log)
            _, status, usage = os.wait4(process.pid, 0)
        if status != 0:
            sys.exit((self.folder / "log").read_text())
        return time.monotonic() - start, usage.ru_maxrss * 1024 / 1e6

    def ranks(self, rows: int) -> None:
        job = {
            "models": "openai-community/gpt2",
            "datasets": {"name": "abc", "path": str(ROOT / "tests/bench/abc.jsonl")},
            "examples": {"discover": rows, "evaluate": rows},
            "device": "cpu",
        }
        self.time("run", job | {"examples": {"discover": 1, "evaluate": 1}}, "un/timed")  # fetches the model
        one, _ = self.time("run", job, "one")
        two, _ = self.time("run", job, "two", "--ranks", "2")
        print(f"1 rank {one:.1f} s, 2 ranks {two:.1f} s: {one / two:.2f} times as fast", flush=True)
        cached = job | {"cache": {"path": "cache"}}
        cold, _ = self.time("run", cached, "cold", "--ranks", "2")
        warm, _ = self.time("run", cached, "warm", "--ranks", "2")
        print(f"2 ranks, cache cold {cold:.1f} s, warm {warm:.1f} s: {cold / warm:.2f} times as fast")
        tables = {table.read_bytes() for table in self.folder.glob("*/sweep.csv")}
        if len(tables) > 1:
            sys.exit("the runs' results differ")

    def cells(self) -> None:
        draw = random.Random(0)
        with (self.folder / "pairs.jsonl").open("w") as file:
            for _ in range(1000):
                *start, clean, corrupted, correct, incorrect = draw.sample(range(96), 9)
                prompts = {"clean": [*start, clean], "corrupted": [*start, corrupted]}
                print(json.dumps(prompts | {"correct_idx": correct, "incorrect_idx": incorrect}), file=file)
        tiny = {
            "models": str(ROOT / "tests/fixtures/tiny/gpt2"),
            "datasets": {"name": "pairs", "path": "pairs.jsonl"},
            "examples": {"discover": 8, "evaluate": 8},
        }
        real = {"models": "openai-community/gpt2", "datasets": "ioi"}
        print(f"{'cells':>8}{'plan, GPT-2':>20}{'plan, tiny':>20}{'run, tiny':>20}")
        for seeds in (1, 25, 50, 100, 200):
            axes = {
                "circuits": ["eap-ig", "random"],
                "sizes": list(range(5, 255, 2)),
                "interventions": ["patching", "zero"],
                "seeds": list(range(seeds)),
                "device": "cpu",
            }
            commands = [("plan", real), ("plan", tiny), ("run", tiny)]
            figures = [self.time(command, job | axes, f"out{seeds}") for command, job in commands]
            columns = "".join(f"{seconds:10.2f} s{megabytes:5.0f} MB" for seconds, megabytes in figures)
            print(f"{500 * seeds:8}{columns}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("benchmark", choices=["ranks", "cells"])
    parser.add_argument("--program", type=Path, default=ROOT / "circuitsweep")
    parser.add_argument("--rows", type=int, default=200, help="for discovery, and as many for evaluation")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(options.program.resolve(), Path(folder))
        if options.benchmark == "ranks":
            bench.ranks(options.rows)
        else:
            bench.cells()


if __name__ == "__main__":
    main()
