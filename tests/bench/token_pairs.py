"""Prints a file of text pairs as token ids, for models that have no tokenizer at hand.

usage: token_pairs.py PAIRS.jsonl [tokenizer.json]

Without a tokenizer each word and mark is one token, as it is in GPT-2's for the benchmark's pairs.
"""

import json
import random
import re
import sys
import zlib
from collections.abc import Callable
from pathlib import Path

Encode = Callable[[str], list[int]]
BOS = 50256


def word_ids(text: str) -> list[int]:
    return [zlib.crc32(word.encode()) % BOS for word in re.findall(r"\w+|[^\w\s]", text)]


def token_pairs(pairs: list[dict[str, str]], encode: Encode = word_ids) -> list[dict[str, list[int]]]:
    return [
        {key: [BOS, *encode(pair[key])] for key in ("clean", "corrupted")}
        | {f"{key}_idx": encode(pair[key]) for key in ("correct", "incorrect")}
        for pair in pairs
    ]


def random_pairs(count: int, tokens: int) -> list[dict[str, list[int]]]:
    """Pairs of random tokens, whose prompts differ at their third."""
    draw = random.Random(0)
    pairs = []
    for _ in range(count):
        clean = [BOS, *draw.sample(range(BOS), tokens - 1)]
        corrupted = [*clean[:2], clean[2] + 1, *clean[3:]]
        pairs.append(
            {"clean": clean, "corrupted": corrupted, "correct_idx": clean[3:4], "incorrect_idx": clean[4:5]}
        )
    return pairs


def main() -> None:
    encode: Encode = word_ids
    if len(sys.argv) > 2:
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(sys.argv[2])
        encode = lambda text: tokenizer.encode(text).ids  # noqa: E731
    for pair in token_pairs(list(map(json.loads, Path(sys.argv[1]).read_text().splitlines())), encode):
        print(json.dumps(pair))


if __name__ == "__main__":
    main()
