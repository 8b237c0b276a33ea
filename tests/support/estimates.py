import io
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq


def mixed_texts(size, seed=0):
    """About so many bytes of ASCII, in documents of up to 2 kB."""
    dice = random.Random(seed)
    words = [dice.randbytes(dice.randint(1, 4)).hex() for _ in range(5000)]
    pool = " ".join(dice.choices(words, k=min(size // 5, 300_000) + 1000))
    starts = (dice.randrange(len(pool) - 2000) for _ in range(size // 1000))
    return [f"{n}{pool[start : start + dice.randrange(2000)]}." for n, start in enumerate(starts)]


def tokens_of(texts):
    """With the `bytes` tokenizer."""
    return sum(len(text.encode()) + 1 for text in texts)


def used_bytes(folder):
    """Each linked file counts once."""
    return sum({path.stat().st_ino: path.stat().st_size for path in folder.rglob("*") if path.is_file()}.values())


def as_jsonl(texts):
    return "".join(json.dumps({"text": text}) + "\n" for text in texts).encode()


def as_parquet(texts, rows=500):
    pq.write_table(pa.table({"text": texts}), content := io.BytesIO(), row_group_size=rows)
    return content.getvalue()
