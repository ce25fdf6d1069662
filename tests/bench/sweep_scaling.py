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
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[2]


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float  # which other programs hardly affect
    megabytes: float  # of the largest process


class Bench:
    def __init__(self, program: Path, folder: Path) -> None:
        self.program = program
        self.folder = folder

    def time(self, command: str, job: dict[str, Any], out: str, *options: str) -> Cost:
        (self.folder / "job.yaml").write_text(json.dumps(job))
        words = [str(self.program), command, "job.yaml", "--out", out, *options]
        with (self.folder / "log").open("w") as log:
            start = time.monotonic()
            environment = os.environ | {"OMP_NUM_THREADS": "1"}
            process = subprocess.Popen(words, cwd=self.folder, env=environment, stdout=log, stderr=log)
            _, status, usage = os.wait4(process.pid, 0)
        if status != 0:
            sys.exit((self.folder / "log").read_text())
        return Cost(time.monotonic() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)

    def compare(self, title: str, job: dict[str, Any], ranks: dict[str, int]) -> None:
        """Runs the job twice, into the two folders and on that many ranks."""
        first, second = (self.time("run", job, out, "--ranks", str(ranks[out])).seconds for out in ranks)
        print(f"{title}: {first:.1f} s, then {second:.1f} s; {first / second:.2f} times as fast", flush=True)
        if len({(self.folder / out / "sweep.csv").read_bytes() for out in ranks}) > 1:
            sys.exit("the results differ")

    def ranks(self, rows: int) -> None:
        def job(count: int) -> dict[str, Any]:
            return {
                "models": "openai-community/gpt2",
                "datasets": {"name": "abc", "path": str(ROOT / "tests/bench/abc.jsonl")},
                "seeds": [0, 1],
                "examples": {"discover": count, "evaluate": count},
                "device": "cpu",
            }

        self.time("run", job(1), "untimed")  # fetches the model
        self.compare("one rank, then two", job(rows), {"one": 1, "two": 2})
        cached = job(rows // 2) | {"cache": {"path": "cache"}}
        self.compare("a cold cache, then a warm one", cached, {"cold": 2, "warm": 2})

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
        titles = ("plan, GPT-2", "plan, tiny", "run, tiny", "run again")
        print(f"{'cells':>8}" + "".join(f"{title:>20}" for title in titles) + "   (CPU time)")
        for seeds in (1, 50, 100, 200):
            axes = {
                "circuits": ["eap-ig", "random"],
                "sizes": list(range(5, 255, 2)),
                "interventions": ["patching", "zero"],
                "seeds": list(range(seeds)),
                "device": "cpu",
            }
            commands: list[tuple[str, Any]] = [("plan", real), ("plan", tiny), ("run", tiny), ("run", tiny)]
            figures = [self.time(command, job | axes, f"out{seeds}") for command, job in commands]
            columns = "".join(f"{cost.cpu_seconds:10.2f} s{cost.megabytes:5.0f} MB" for cost in figures)
            print(f"{500 * seeds:8}{columns}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("benchmark", choices=["ranks", "cells"])
    parser.add_argument("--program", type=Path, default=ROOT / "circuitsweep")
    parser.add_argument(
        "--rows", type=int, default=200, help="of each seed, for discovery and for evaluation"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(options.program.resolve(), Path(folder))
        if options.benchmark == "ranks":
            bench.ranks(options.rows)
        else:
            bench.cells()


if __name__ == "__main__":
    main()
