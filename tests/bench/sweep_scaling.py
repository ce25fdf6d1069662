"""Times what surrounds the engine, as whole commands with one thread a rank. Run it on an idle machine.

usage: sweep_scaling.py ranks [ROWS]   two ranks against one; a warm cache against a cold one
       sweep_scaling.py cells          planning and running up to 100,000 cells of a tiny model
       sweep_scaling.py rows           tokenizing 100,000 rows; the outputs and the report of 4,096
"""

import os
import random
import sys
from pathlib import Path

from pairs import after_shots, renamed
from timing import Cost, time_command

from jobs import (
    GPT2,
    ROOT,
    Pair,
    print_row,
    read_pairs,
    run_job,
    scratch_folder,
    write_job,
)

TINY = str(ROOT / "tests/fixtures/tiny/gpt2")


def tiny_pairs(count: int) -> list[Pair]:
    draw = random.Random(0)
    rows = (draw.sample(range(96), 9) for _ in range(count))
    return [
        {"clean": [*start, clean], "corrupted": [*start, other], "correct_idx": right, "incorrect_idx": wrong}
        for *start, clean, other, right, wrong in rows
    ]


def shown(cost: Cost) -> str:
    return f"{cost.cpu_seconds:.1f} s, {cost.peak_bytes / 1e6:,.0f} MB"


def plan(job: Path) -> Cost:
    return time_command("plan", job, "--out", job.parent / "none")


def time_ranks(folder: Path, rows: str = "200") -> None:
    def job(count: int, cache: object = "off") -> Path:
        examples = {"discover": count, "evaluate": count}
        settings = {"models": GPT2, "seeds": [0, 1], "examples": examples, "cache": cache}
        return write_job(folder, read_pairs("abc"), settings)

    def compare(title: str, path: Path, *ranks: str) -> None:
        first, second = (run_job(path, "--ranks", count, out=f"out{i}") for i, count in enumerate(ranks))
        before, after = first.cost.seconds, second.cost.seconds
        print_row(title, f"{before:.1f} s", f"{after:.1f} s", f"{before / after:.2f} times as fast")
        if first.cells != second.cells:
            sys.exit("the results differ")

    run_job(job(1))  # fetches the model
    compare("one rank, then two", job(int(rows)), "1", "2")
    compare("a cold cache, then a warm one", job(int(rows) // 2, {"path": "cache"}), "2", "2")


def time_cells(folder: Path) -> None:
    print_row("cells", "plan, GPT-2", "run, tiny", "run again")
    for seeds in (1, 50, 100, 200):
        axes = {
            "circuits": ["eap-ig", "random"],
            "sizes": list(range(5, 255, 2)),
            "interventions": ["patching", "zero"],
            "seeds": list(range(seeds)),
            "examples": {"discover": 8, "evaluate": 8},
        }
        real = write_job(folder, read_pairs("abc"), axes | {"models": GPT2})
        tiny = write_job(folder, tiny_pairs(1000), axes | {"models": TINY})
        print_row(500 * seeds, *map(shown, (plan(real), run_job(tiny).cost, run_job(tiny).cost)))


def time_rows(folder: Path) -> None:
    short = renamed("swap", 100_000)
    for title, pairs in (("16", short), ("200", after_shots(short))):
        job = write_job(folder, pairs, {"models": GPT2})
        print_row(f"plan, 100,000 pairs of {title} tokens", shown(plan(job)))
    axes = {
        "models": TINY,
        "sizes": list(range(5, 255)),
        "circuits": ["eap-ig", "random"],
        "interventions": ["patching", "zero"],
    }
    job = write_job(folder, tiny_pairs(4096), axes)
    run = run_job(job)
    print_row("run, 1,000 cells of 4,096 examples on a tiny model", shown(run.cost))
    print_row("run again: their bootstrap, tables and report", shown(run_job(job).cost))
    print_row("report", shown(time_command("report", run.out)))


def main() -> None:
    os.environ["OMP_NUM_THREADS"] = "1"
    with scratch_folder() as folder:
        match sys.argv[1:]:
            case ["ranks", *rows]:
                time_ranks(folder, *rows)
            case ["cells"]:
                time_cells(folder)
            case ["rows"]:
                time_rows(folder)
            case _:
                sys.exit(__doc__)


if __name__ == "__main__":
    main()
