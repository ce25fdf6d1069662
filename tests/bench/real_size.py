"""Runs eap-ig and the ten mib sizes on 2 ranks, on random checkpoints of real shapes, and reports the cost.

usage: real_size.py CHECKPOINT_FOLDER [MODEL:DTYPE...]    (needs torch, transformers and safetensors)
"""

import re
import subprocess
import sys
from pathlib import Path

from real_shapes import write_checkpoint
from timing import PROGRAM
from token_pairs import random_pairs, token_pairs

from jobs import print_row, read_pairs, run_job, scratch_folder, write_job

PUBLISHED = ("llama-3.2-1b", "gemma-2b", "gemma-2-2b")


def main() -> None:
    workloads = {
        "64 IOI pairs": token_pairs(read_pairs("swap")[:64]),
        "4 of 256 tokens": random_pairs(count=4, tokens=256),
    }
    print_row("model", "dtype", "pairs", "seconds", "weights", "peak", "planned peak")
    for choice in sys.argv[2:] or [f"{name}:float32" for name in PUBLISHED]:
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
