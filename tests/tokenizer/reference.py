"""Holds circuitsweep's tokenizer to the `tokenizers` library. docs/data.md has the commands.

compare PROGRAM   encodes varied strings with real vocabularies, through both
fixtures          trains the tiny tokenizers in fixtures/, records their ids, and writes a Parquet file
"""

import argparse
import base64
import importlib.util
import json
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Regex, Tokenizer, normalizers, pre_tokenizers, trainers
from tokenizers.models import BPE

HERE = Path(__file__).parent
LLAMA_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
BYTE_LEVEL = ["gpt2", "neox", "smollm", "llama3", "qwen"]
BYTE_FALLBACK = ["gemma", "gemma3", "mistral", "mistral-old"]
PHRASES = (
    "When Mary and John went to the store, gave a ball it South Korea Africa Japan is are year Ann Anna "
    "Answer: A B don't I'LL we've 1732 17 2024 3.14 1,000,000 ... -- (x) </b> <a> > café naïve Straße "
    "cafe\u0301 A\u030a \u212b 東京 你好世界 こんにちは 한국어 \u1112\u1161\u11ab привет γειά مرحبا नमस्ते "
    "😀 👍🏽 👩\u200d🔬 🇫🇷 ½ ² ٣ Ⅷ ▁ ▁▁x \ufeff \ufffd \x00"
)
WORDS = PHRASES.split(" ")
GAPS = [" "] * 12 + ["", "", "  ", "   ", " " * 30, "\n", "\n\n", "\r\n", "\t", " \n ", "\u00a0", "\u3000"]
SCRIPTS = [
    (0x20, 0x7F),
    (0x80, 0x530),
    (0x2000, 0x20C0),
    (0x3040, 0xA000),
    (0xAC00, 0xD7A4),
    (0x1F300, 0x1FB00),
]


def family(name: str, vocab: dict[str, int], merges: list[tuple[str, str]]) -> Any:
    """A vocabulary inside the pipeline of a family's tokenizer.json."""
    fallback = (
        {"unk_token": "<unk>", "byte_fallback": True, "fuse_unk": True} if name in BYTE_FALLBACK else {}
    )
    tokenizer = Tokenizer(BPE(vocab, merges, ignore_merges=name == "llama3", **fallback))
    byte_level = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=name not in ("llama3", "qwen"))
    spaces = normalizers.Replace(" ", "▁")
    pattern = LLAMA_PATTERN.replace("{1,3}", "") if name == "qwen" else LLAMA_PATTERN
    words = pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(pattern), "isolated"), byte_level])
    tokenizer.normalizer, tokenizer.pre_tokenizer = {
        "gpt2": (None, byte_level),
        "neox": (normalizers.NFC(), byte_level),
        "smollm": (
            None,
            pre_tokenizers.Sequence([pre_tokenizers.Digits(individual_digits=True), byte_level]),
        ),
        "llama3": (None, words),
        "qwen": (normalizers.NFC(), words),
        "gemma": (spaces, None),
        "gemma3": (spaces, pre_tokenizers.Split(" ", "merged_with_previous")),
        "mistral": (None, pre_tokenizers.Metaspace(prepend_scheme="first", split=False)),
        "mistral-old": (normalizers.Sequence([normalizers.Prepend("▁"), spaces]), None),
    }[name]
    tokenizer.add_special_tokens(["<s>", "</s>"])
    runs = {"neox": [" " * n for n in range(2, 9)], "gemma3": ["\n", "\n\n", "\t", "▁▁"]}.get(name, [])
    tokenizer.add_tokens([AddedToken(run, normalized=name == "neox") for run in runs])
    return tokenizer


def varied_strings(count: int, extra: list[str], seed: int = 0) -> list[str]:
    rng = random.Random(seed)

    def word() -> str:
        kind = rng.random()
        if kind < 0.2:
            low, high = rng.choice(SCRIPTS)
            return "".join(chr(rng.randrange(low, high)) for _ in range(rng.randint(1, 6)))
        if kind < 0.25:
            return str(rng.randrange(10 ** rng.randint(1, 9)))
        return rng.choice(extra if kind < 0.5 else WORDS)

    def string() -> str:
        return "".join(rng.choice(GAPS) + word() for _ in range(rng.randint(0, 12))) + rng.choice(["", *GAPS])

    return [string().lstrip(" ") if rng.random() < 0.5 else string() for _ in range(count)]


def merges_of(ranked: list[str]) -> list[tuple[str, str]]:
    """Every way to join two tokens into a third, in order of the third's rank."""
    rank = {token: i for i, token in enumerate(ranked)}
    merges = []
    for token in ranked:
        halves = [
            (token[:i], token[i:]) for i in range(1, len(token)) if token[:i] in rank and token[i:] in rank
        ]
        merges += sorted(halves, key=lambda pair: (rank[pair[0]], rank[pair[1]]))
    return merges


def package_file(package: str, path: str) -> Path:
    spec = importlib.util.find_spec(package)
    if spec is None or not spec.submodule_search_locations:
        sys.exit(f"the package {package} is not installed")
    return Path(spec.submodule_search_locations[0]) / path


def from_tiktoken(name: str, path: Path) -> Any:
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    substitutes = iter(c for c in alphabet if ord(c) > 255)
    table = [chr(byte) if chr(byte) in alphabet else next(substitutes) for byte in range(256)]
    lines = path.read_text().splitlines()
    ranked = ["".join(table[byte] for byte in base64.b64decode(line.split()[0])) for line in lines]
    return family(name, {token: i for i, token in enumerate(ranked)}, merges_of(ranked))


def real_tokenizers() -> Iterator[tuple[str, Path | Any]]:
    import sentencepiece
    from huggingface_hub import hf_hub_download

    for model in ("openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M", "EleutherAI/pythia-70m"):
        yield model, Path(hf_hub_download(model, "tokenizer.json"))
    yield "Llama 3", from_tiktoken("llama3", package_file("llama_models", "llama3/tokenizer.model"))
    yield "Qwen", from_tiktoken("qwen", package_file("qwen_agent", "utils/qwen.tiktoken"))
    mistral = sentencepiece.SentencePieceProcessor(
        str(package_file("mistral_common", "data/tokenizer.model.v1"))
    )
    vocab = {mistral.id_to_piece(i): i for i in range(mistral.vocab_size())}
    merges = merges_of(sorted(vocab, key=lambda token: -mistral.get_score(vocab[token])))
    for name in BYTE_FALLBACK:
        yield f"Mistral's vocabulary, {name} pipeline", family(name, vocab, merges)


def compare(program: str, count: int, folder: Path) -> bool:
    same = True
    for number, (name, source) in enumerate(real_tokenizers()):
        path = folder / f"{number}.json"
        path.write_bytes(
            source.read_bytes() if isinstance(source, Path) else source.to_str(pretty=True).encode()
        )
        tokenizer = Tokenizer.from_file(str(path))
        added = [token.content for token in tokenizer.get_added_tokens_decoder().values()]
        known = [tokenizer.decode([i]) for i in range(0, tokenizer.get_vocab_size(), 7)]
        texts = varied_strings(count, known + added * (len(known) // len(added) // 4), number)
        lines = "".join(json.dumps(text) + "\n" for text in texts)
        ours = subprocess.run([program, path], input=lines, capture_output=True, text=True, check=True)
        theirs = tokenizer.encode_batch(texts, add_special_tokens=False)
        rows = zip(texts, ours.stdout.splitlines(), theirs, strict=True)
        wrong = [text for text, ids, expected in rows if json.loads(ids) != expected.ids]
        print(f"{name}: {len(wrong)} of {count} differ; {ours.stderr}", *map(ascii, wrong[:3]), flush=True)
        same = same and not wrong
    return same


def write_fixtures() -> None:
    texts = varied_strings(60, ["<s>", "</s>", *WORDS], seed=1)
    corpus = [" ".join(WORDS[:36]), " " + " ".join(WORDS[:36]), "> </"] * 60 + texts[:20]
    expected = {}
    for name in BYTE_LEVEL + BYTE_FALLBACK:
        learner = family(name, {}, [])
        if name in BYTE_FALLBACK:
            learner.pre_tokenizer = pre_tokenizers.Metaspace()
            special = ["<unk>", *(f"<0x{byte:02X}>" for byte in range(256))]
            trainer = trainers.BpeTrainer(vocab_size=480, special_tokens=special, limit_alphabet=60)
        else:
            trainer = trainers.BpeTrainer(
                vocab_size=400, initial_alphabet=pre_tokenizers.ByteLevel.alphabet()
            )
        trainer.show_progress = False
        learner.train_from_iterator(corpus, trainer)
        model = json.loads(learner.to_str())["model"]
        vocab, merges = model["vocab"], [tuple(merge) for merge in model["merges"]]
        if name in BYTE_FALLBACK:  # Gemma has a token that spans a space
            vocab[">▁"] = len(vocab)
            merges.insert(0, (">", "▁"))
        if name == "llama3":  # a token that no merge reaches
            vocab["Ġcafe"] = vocab.get("Ġcafe", len(vocab))
        tokenizer = family(name, vocab, merges)
        tokenizer.save(str(HERE / "fixtures" / f"{name}.json"), pretty=False)
        expected[name] = [tokenizer.encode(text).ids for text in [*texts, "a cafe > b"]]
    document = {"texts": [*texts, "a cafe > b"], "ids": expected}
    (HERE / "fixtures" / "expected.json").write_text(json.dumps(document, separators=(",", ":")) + "\n")


def write_parquet() -> None:
    import pyarrow
    import pyarrow.parquet

    rows = [
        {
            "prompt": f"{a} and {b} met. {b} gave it to",
            "s2_io_flip_counterfactual": {"prompt": f"{a} and {b} met. {a} gave it to"},
            "metadata": {"indirect_object": a, "subject": b},
            "ids": [len(a), 300],
        }
        for a, b in [("Mary", "John"), ("Zoë", "Ann")]
    ]
    table = pyarrow.Table.from_pylist(rows).append_column(
        "group", pyarrow.array(["x", None]).dictionary_encode()
    )
    pyarrow.parquet.write_table(table, HERE.parent / "data" / "fixtures" / "mib.parquet")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("fixtures")
    comparison = commands.add_parser("compare")
    comparison.add_argument("program")
    comparison.add_argument("--strings", type=int, default=20_000)
    comparison.add_argument("--keep", type=Path, help="a folder in which to leave the tokenizer files")
    arguments = parser.parse_args()
    if arguments.command == "fixtures":
        write_fixtures()
        write_parquet()
        return
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(0 if compare(arguments.program, arguments.strings, arguments.keep or Path(scratch)) else 1)


if __name__ == "__main__":
    main()
