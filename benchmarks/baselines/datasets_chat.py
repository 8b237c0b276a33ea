"""`datasets.map` with `apply_chat_template`, in batches, on every core. Arguments: a tokenizer, a template, files."""

import os
import sys
from pathlib import Path

import datasets
from transformers import AutoTokenizer

name, template, *files = sys.argv[1:]
tokenizer, template = AutoTokenizer.from_pretrained(name), Path(template).read_text()


def encode(rows):
    found = tokenizer.apply_chat_template(rows["messages"], chat_template=template, return_assistant_tokens_mask=True)
    return {"input_ids": found["input_ids"], "assistant_masks": found["assistant_masks"]}


kind = "parquet" if files[0].endswith(".parquet") else "json"
rows = datasets.load_dataset(kind, data_files=files, split="train", cache_dir="cache")
rows = rows.map(encode, batched=True, remove_columns=rows.column_names, num_proc=len(os.sched_getaffinity(0)))
print(" ".join(file["filename"] for file in rows.cache_files))
