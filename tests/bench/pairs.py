"""The benchmarks' pairs, made from the 1,000 of swap.jsonl and of abc.jsonl."""

import random
import re

from jobs import Pair, read_pairs


def renamed(name: str, count: int) -> list[Pair]:
    """`count` pairs. Past the file's end its rows come again, with the names shuffled each time."""
    pairs = read_pairs(name)
    names = sorted({pair[key].strip() for pair in pairs for key in ("correct", "incorrect")})
    any_name = re.compile(rf"\b({'|'.join(names)})\b")
    draw = random.Random(0)

    def shuffled(pair: Pair) -> Pair:
        others = dict(zip(names, draw.sample(names, len(names)), strict=True))
        return {key: any_name.sub(lambda match: others[match[0]], text) for key, text in pair.items()}

    return pairs[:count] + [shuffled(pairs[row % len(pairs)]) for row in range(len(pairs), count)]


def after_shots(pairs: list[Pair]) -> list[Pair]:
    """Puts the same eleven solved examples before each prompt."""
    shots = "".join(f"{pair['clean']}{pair['correct']}. " for pair in read_pairs("swap")[-11:])
    return [pair | {key: shots + pair[key] for key in ("clean", "corrupted")} for pair in pairs]


def few_shot(count: int) -> list[Pair]:
    """Solved examples and then an abc pair: 200 tokens of GPT-2's, of which the last 14 differ.

    One template gives the pairs, because auto-circuit's prefix cache needs all prompts to start alike.
    """
    return after_shots([pair for pair in read_pairs("abc") if pair["clean"].startswith("On Monday")][:count])


def text_pairs(name: str, count: int) -> list[Pair]:
    return few_shot(count) if name == "few-shot" else renamed(name, count)
