"""Runs eap-ig and the ten mib sizes on 2 ranks, on random checkpoints of real shapes, and reports the cost.

usage: real_size.py CHECKPOINT_FOLDER [MODEL:DTYPE...]    (needs torch, transformers and safetensors)
"""

import random
import re
import subprocess
import sys
from pathlib import Path

from real_shapes import MODELS, write_checkpoint
from timing import PROGRAM
from token_pairs import BOS, token_pairs

from jobs import print_row, read_pairs, run_job, scratch_folder, write_job


def long_pairs() -> list[dict[str, list[int]]]:
    """Four pairs of 256 tokens that differ from the third on."""
    draw = random.Random(0)
    pairs = []
    for _ in range(4):
        clean = [BOS, *draw.sample(range(BOS), 255)]
        corrupted = [*clean[:2], clean[2] + 1, *clean[3:]]
        pairs.append(
            {"clean": clean, "corrupted": corrupted, "correct_idx": clean[3:4], "incorrect_idx": clean[4:5]}
        )
    return pairs


def main() -> None:
    workloads = {
        "64 IOI pairs": token_pairs(read_pairs("swap")[:64]),
        "4 of 256 tokens": long_pairs(),
    }
    print_row("model", "dtype", "pairs", "seconds", "weights", "peak", "planned peak")
    for choice in sys.argv[2:] or [f"{name}:float32" for name in MODELS]:
        name, dtype = choice.split(":")
        checkpoint = Path(sys.argv[1], name).absolute()
        write_checkpoint(name, checkpoint)
        for label, pairs in workloads.items():
            with scratch_folder() as folder:
                job = write_job(
                    folder, pairs, {"models": {"name": name, "path": str(checkpoint)}, "dtype": dtype}
                )
                plan = subprocess.check_output(
                    [PROGRAM, "plan", job, "--ranks", "2", "--out", folder / "none"], text=True
                )
                weights, planned = (
                    re.findall(pattern, plan)[0] for pattern in (r"which (\S+ .B)", r"(\S+ .B) for 2 ranks")
                )
                cost = run_job(job, "--ranks", "2").cost
            print_row(
                name, dtype, label, round(cost.seconds), weights, f"{cost.peak_bytes / 1e9:.1f} GB", planned
            )


if __name__ == "__main__":
    main()
