"""Compares all eight maps with TransformerLens's on GPT-2, and prints each map's largest gap.

`tests/bench/peers compare-maps` installs TransformerLens and calls this.
"""

import argparse
import random

import torch
from lens_maps import PATCHERS, LensMaps
from time_peer import load_hooked_transformer

from jobs import GPT2, print_row, run_job, scratch_folder, write_job

TOLERANCE = 1e-3  # of a mean logit difference
CAPITALS = {"France": " Paris", "Italy": " Rome", "Japan": " Tokyo"}
PAIRS = [
    {
        "clean": f"The {country} capital is called",
        "corrupted": f"The {other} capital is called",
        "correct": CAPITALS[country],
        "incorrect": CAPITALS[other],
    }
    for country, other in (("France", "Italy"), ("Italy", "Japan"), ("Japan", "France"))
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=144, help="a map with more cells is sampled")
    options = parser.parse_args()
    with scratch_folder() as folder:
        job = write_job(folder, PAIRS, {"models": GPT2, "circuits": [], "maps": list(PATCHERS)})
        ours = run_job(job).table("maps")
    lens = LensMaps(load_hooked_transformer(None, torch.float32).requires_grad_(False), PAIRS)

    print_row("map", "cells", "compared", "range of raw", "largest gap")
    disagreeing = []
    for name in PATCHERS:
        rows = [row for row in ours if row["map"] == name]
        sample = random.Random(0).sample(rows, min(options.cells, len(rows)))
        # TransformerLens uses a position as an index, so a negative one counts from the end there too.
        cells = [
            tuple(int(row[axis]) for axis in ("layer", "position", "head") if row[axis]) for row in sample
        ]
        theirs = lens.raw(name, cells)
        gaps = [abs(float(row["raw"]) - raw) for row, raw in zip(sample, theirs, strict=True)]
        print_row(name, len(rows), len(sample), f"{max(theirs) - min(theirs):.2f}", f"{max(gaps):.1e}")
        if not all(gap <= TOLERANCE for gap in gaps):
            disagreeing.append(name)
    if disagreeing:
        raise SystemExit(f"these maps disagree: {', '.join(disagreeing)}")


if __name__ == "__main__":
    main()
