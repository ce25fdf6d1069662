"""Writes and runs jobs, for the benchmarks."""

import csv
import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from timing import Cost, time_command

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
GPT2 = "openai-community/gpt2"
Job = dict[str, Any]
Pair = dict[str, Any]


@dataclass
class Run:
    cost: Cost
    out: Path

    def table(self, name: str) -> list[dict[str, str]]:
        with (self.out / f"{name}.csv").open() as file:
            return list(csv.DictReader(file))

    @property
    def cells(self) -> list[dict[str, str]]:
        return self.table("sweep")


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="circuitsweep-bench-") as folder:
        os.environ["XDG_STATE_HOME"] = folder  # where a run notes its models' folders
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


def run_job(job: Path, *options: str, out: str = "out") -> Run:
    cost = time_command("run", job, "--out", job.parent / out, *options)
    return Run(cost, job.parent / out)
