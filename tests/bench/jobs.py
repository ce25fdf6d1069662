"""Runs the built program on a job, for the benchmarks."""

import csv
import json
import os
import re
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
PROGRAM = os.environ.get("CIRCUITSWEEP_PROGRAM", str(ROOT / "circuitsweep"))
GPT2 = "openai-community/gpt2"
Job = dict[str, Any]
Pair = dict[str, Any]


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    peak_bytes: int  # of all the command's processes, with shared pages counted once
    lines: list[tuple[float, str]]  # what it printed, and after how many seconds

    def find(self, pattern: str) -> tuple[float, re.Match[str]]:
        """The first line that matches."""
        return next((when, match) for when, line in self.lines if (match := re.search(pattern, line)))


@dataclass
class Run:
    cost: Cost
    cells: list[dict[str, str]]  # sweep.csv
    out: Path


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="circuitsweep-bench-") as folder:
        yield Path(folder)


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def read_pairs(name: str) -> list[Pair]:
    return [json.loads(line) for line in (HERE / f"{name}.jsonl").read_text().splitlines()]


def write_pairs(path: Path, pairs: Iterable[Pair]) -> Path:
    path.write_text("".join(json.dumps(pair) + "\n" for pair in pairs))
    return path


def write_job(folder: Path, pairs: Iterable[Pair], job: Job) -> Path:
    """A job on all of these pairs, in a new folder within `folder`. JSON is YAML too."""
    own = Path(tempfile.mkdtemp(dir=folder))
    write_pairs(own / "pairs.jsonl", pairs)
    dataset = {"name": "pairs", "path": "pairs.jsonl"} | job.get("datasets", {})
    (own / "job.yaml").write_text(
        json.dumps({"examples": "all", "device": "cpu"} | job | {"datasets": dataset})
    )
    return own / "job.yaml"


def resident_bytes(process: int) -> tuple[int, int]:
    """The private and the shared memory of a process and its descendants. Program files are left out."""
    try:
        status = dict(line.split(":", 1) for line in Path(f"/proc/{process}/status").read_text().splitlines())
        private, shared = (1024 * int(status[key].split()[0]) for key in ("RssAnon", "RssShmem"))
        children = " ".join(
            path.read_text() for path in Path(f"/proc/{process}/task").glob("*/children")
        ).split()
    except (OSError, KeyError):  # it has just ended
        return 0, 0
    for child in children:
        more, also_shared = resident_bytes(int(child))
        private, shared = private + more, max(shared, also_shared)
    return private, shared


def time_command(*arguments: str | Path) -> Cost:
    start = time.perf_counter()
    process = subprocess.Popen(
        [PROGRAM, *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    samples = [0]
    ended = threading.Event()

    def sample_memory() -> None:
        while not ended.wait(0.1):
            samples.append(sum(resident_bytes(process.pid)))

    threading.Thread(target=sample_memory, daemon=True).start()
    lines = [(time.perf_counter() - start, line) for line in process.stdout or ()]
    _, status, usage = os.wait4(process.pid, 0)
    ended.set()
    if status != 0:
        raise SystemExit("".join(line for _, line in lines))
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, max(samples), lines)


def run_job(job: Path, *options: str, out: str = "out") -> Run:
    cost = time_command("run", job, "--out", job.parent / out, *options)
    with (job.parent / out / "sweep.csv").open() as table:
        return Run(cost, list(csv.DictReader(table)), job.parent / out)
