"""Runs the built program on a job, for the benchmarks."""

import csv
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
PROGRAM = os.environ.get("CIRCUITSWEEP_PROGRAM", str(HERE.parent.parent / "circuitsweep"))
Job = dict[str, Any]


@dataclass
class Run:
    seconds: float  # of the whole command
    peak_bytes: int  # of all its processes, with shared pages counted once
    cells: list[dict[str, str]]  # sweep.csv
    out: Path


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="circuitsweep-bench-") as folder:
        yield Path(folder)


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def read_pairs(name: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (HERE / f"{name}.jsonl").read_text().splitlines()]


def write_job(folder: Path, pairs: Iterable[dict[str, Any]], job: Job) -> Path:
    """A job on all of these pairs, in a new folder within `folder`. JSON is YAML too."""
    own = Path(tempfile.mkdtemp(dir=folder))
    (own / "pairs.jsonl").write_text("".join(json.dumps(pair) + "\n" for pair in pairs))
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


def run_job(job: Path, *options: str) -> Run:
    out = job.parent / "out"
    peak = 0
    start = time.perf_counter()
    with (job.parent / "log").open("w") as log:
        process = subprocess.Popen([PROGRAM, "run", job, "--out", out, *options], stdout=log, stderr=log)
        while process.poll() is None:
            peak = max(peak, sum(resident_bytes(process.pid)))
            time.sleep(0.05)
    seconds = time.perf_counter() - start
    if process.returncode != 0:
        raise SystemExit((job.parent / "log").read_text())
    with (out / "sweep.csv").open() as table:
        return Run(seconds, peak, list(csv.DictReader(table)), out)
