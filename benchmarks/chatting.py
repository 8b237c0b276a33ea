"""Conversations, against `datasets.map` with `apply_chat_template`. Script: a folder of Parquet files of prose."""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from measuring import BASELINES, BUILD, Case, Row, configure, measure, remove, require, run
from setting import Setting

CONVERSATIONS, FILES = 500_000, 4
# As tests/chat/with_transformers.py takes them. gigatoken takes Qwen's vocabulary, and not SmolLM2's.
FAMILIES = {"Qwen 2.5": ("qwen2_5", "qwen", "jsonl"), "SmolLM2": ("smollm2", "smollm2", "parquet")}
MAKER = Path(__file__).parents[1] / "tests" / "chat" / "with_transformers.py"


def chat(setting: Setting) -> Iterator[Row]:
    if not (python := setting.datatrove_python):
        return
    run(Case(["python", Path(__file__).absolute(), setting.corpora / "prose" / "parquet"]))
    for family, (template, vocabulary, layout) in FAMILIES.items():
        remove("tokenizer")
        asked = {"folder": "tokenizer", "vocabulary": vocabulary, "template": template, "rows": []}
        asked |= {"bos": None, "eos": "<|im_end|>", "specials": ["<|im_start|>"]}
        printed = subprocess.check_output([python, MAKER], input=json.dumps([asked]).encode())
        variant, files = json.loads(printed.splitlines()[-1])[0]["variant"], sorted(Path().glob(f"chats/*.{layout}"))
        configure(f"chats/*.{layout}", "tokenizer", chat="messages")
        theirs = [python, BASELINES / "datasets_chat.py", "tokenizer", variant, *files]
        cases = {
            "ours": Case(BUILD, lambda: remove("data")),
            "theirs": Case(theirs, lambda: remove("cache"), once=True),
        }
        runs = measure(cases, setting.repeats)
        require(_are_same(runs["theirs"].output.splitlines()[-1].split()), f"the ids and masks of {family}")
        ratio = runs["theirs"].seconds / runs["ours"].seconds
        measured = f"{runs['ours'].seconds:.1f} s against {runs['theirs'].seconds:.0f} s: {ratio:.1f}× as fast"
        yield Row(f"{CONVERSATIONS:,} conversations, {family}, {layout}", measured, "10×", ratio >= 10)
    remove("cache", "chats", "tokenizer")


def _are_same(theirs: list[str]) -> bool:
    import numpy as np
    import pyarrow as pa

    dtype = json.loads(Path("data/c/latest/manifest.json").read_text())["dtype"]
    with open("data/c/latest/train.bin", "rb") as ids, open("data/c/latest/train.mask", "rb") as mask:
        for batch in (batch for name in theirs for batch in pa.ipc.open_stream(name)):
            for column, file, kind in (("input_ids", ids, dtype), ("assistant_masks", mask, "uint8")):
                values = batch[column].flatten().to_numpy()
                if not np.array_equal(values, np.fromfile(file, kind, len(values))):
                    return False
        return not ids.read(1)


def write_conversations(prose: Path) -> None:
    """One to four exchanges each, of about 2 kB in all."""
    import itertools
    import random

    import pyarrow as pa
    import pyarrow.parquet as pq

    texts = pq.read_table(prose)["text"].to_pylist()
    # Some spell a special token, which transformers would parse.
    paragraphs = itertools.cycle(
        [part for text in texts for part in text.split("\n\n") if len(part) > 40 and "<" not in part]
    )
    dice = random.Random(0)

    def exchange() -> list[dict[str, str]]:
        question, answer = next(paragraphs)[:400], "\n\n".join(itertools.islice(paragraphs, 3))[:3000]
        return [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]

    Path("chats").mkdir(exist_ok=True)
    for number in range(FILES):
        lengths = (dice.randint(1, 4) for _ in range(CONVERSATIONS // FILES))
        rows = [{"messages": [message for _ in range(length) for message in exchange()]} for length in lengths]
        Path(f"chats/{number}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        pq.write_table(pa.Table.from_pylist(rows), f"chats/{number}.parquet", row_group_size=1000)


if __name__ == "__main__":
    write_conversations(Path(sys.argv[1]))
