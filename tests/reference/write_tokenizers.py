"""Trains three tiny tokenizers with Hugging Face's library, and records the ids that it gives for an awkward text."""

import json
from pathlib import Path

from tokenizers import Regex, Tokenizer, models, pre_tokenizers, trainers

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / "tests" / "data" / "tokenizers"
TEXT = (
    "The Licensor's  terms,\tand  \n\n  YOU'LL see: 12345 or 3.14!\r\n"
    "naïve 世界 😀\u00a0x<|endoftext|>aaaaaaa ----- licenses<|endoftext "
)
WORDS = r"(?i:'s|'ll)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"


def main() -> None:
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False)
    only_to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    kinds = {
        "plain": to_bytes,
        "digits": pre_tokenizers.Sequence([pre_tokenizers.Digits(individual_digits=True), to_bytes]),
        "pattern": pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(WORDS), "isolated"), only_to_bytes]),
    }
    ids = {}
    for name, splitter in kinds.items():
        tokenizer = Tokenizer(models.BPE(ignore_merges=name == "pattern"))
        tokenizer.pre_tokenizer = splitter
        trainer = trainers.BpeTrainer(
            vocab_size=420, special_tokens=["<|endoftext|>"], initial_alphabet=to_bytes.alphabet(), show_progress=False
        )
        tokenizer.train_from_iterator([(ROOT / "LICENSE").read_text(), *[TEXT] * 30], trainer)
        tokenizer.save(str(FOLDER / f"{name}.json"), pretty=False)
        ids[f"{name}.json"] = tokenizer.encode(TEXT).ids
    (FOLDER / "expected.json").write_text(json.dumps({"text": TEXT, "ids": ids}) + "\n")


if __name__ == "__main__":
    main()
