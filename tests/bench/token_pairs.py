"""Prints a file of text pairs as token ids, for models that have no tokenizer at hand.

usage: token_pairs.py PAIRS.jsonl [tokenizer.json]

Without a tokenizer each word and mark is one token, as it is in GPT-2's for the benchmark's pairs.
"""

import json
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

Encode = Callable[[str], list[int]]
BOS = 50256


def word_ids(text: str) -> list[int]:
    return [zlib.crc32(word.encode()) % BOS for word in re.findall(r"\w+|[^\w\s]", text)]


def token_pairs(path: Path, encode: Encode = word_ids) -> Iterator[dict[str, list[int]]]:
    for line in path.read_text().splitlines():
        row = json.loads(line)
        prompts = {key: [BOS, *encode(row[key])] for key in ("clean", "corrupted")}
        yield prompts | {f"{key}_idx": encode(row[key]) for key in ("correct", "incorrect")}


def main() -> None:
    encode: Encode = word_ids
    if len(sys.argv) > 2:
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(sys.argv[2])
        encode = lambda text: tokenizer.encode(text).ids  # noqa: E731
    for pair in token_pairs(Path(sys.argv[1]), encode):
        print(json.dumps(pair))


if __name__ == "__main__":
    main()
