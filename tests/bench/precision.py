"""How far scores move in bfloat16: eap-ig and the ten mib sizes on 64 pairs, in each precision.

usage: precision.py [MODEL...]
"""

import sys

from jobs import GPT2, print_row, read_pairs, run_job, scratch_folder, write_job


def largest_gap(column: str, first: list[dict[str, str]], second: list[dict[str, str]]) -> str:
    return f"{max(abs(float(a[column]) - float(b[column])) for a, b in zip(first, second, strict=True)):.3f}"


def main() -> None:
    print_row(
        "model", "clean metric", "score, same circuits", "score, circuits found anew", "half an interval"
    )
    pairs = read_pairs("swap")[:64]
    for model in sys.argv[1:] or [GPT2, "HuggingFaceTB/SmolLM2-135M"]:
        with scratch_folder() as folder:
            exact = run_job(write_job(folder, pairs, {"models": model}))
            circuits = ["eap-ig", {"name": "same", "scores": str(next((exact.out / "circuits").iterdir()))}]
            cells = run_job(
                write_job(folder, pairs, {"models": model, "dtype": "bfloat16", "circuits": circuits})
            ).cells
        anew, same = cells[:10], cells[10:]
        width = max(float(cell["ci_high"]) - float(cell["ci_low"]) for cell in exact.cells) / 2
        gaps = (
            largest_gap(column, exact.cells, other)
            for column, other in (("clean", same), ("score", same), ("score", anew))
        )
        print_row(model, *gaps, f"{width:.3f}")


if __name__ == "__main__":
    main()
