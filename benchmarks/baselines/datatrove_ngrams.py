"""datatrove's n-gram filter on one core. Prints the bytes of text it checks per second of CPU. ITEMS PARQUET_FILE

It needs spacy, and xxhash before version 4.
Its own indexer needs lighteval, so the index is written here, with its functions. Only the filter is timed.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from datatrove.data import Document
from datatrove.pipeline.decont import NGramsDecontConfig, NGramsDecontFilter
from datatrove.utils.text import ngrams, simplify_text

SECONDS = 5

if __name__ == "__main__":
    items, shard = sys.argv[1:]
    Path("index").mkdir(exist_ok=True)
    step = NGramsDecontFilter("index", NGramsDecontConfig(n_grams=13))
    hashes = [
        step.hash_func(" ".join(run))
        for line in Path(items).read_text().splitlines()
        for run in ngrams(simplify_text(json.loads(line)["text"]).split(), 13)
    ]
    np.array(hashes, step.config.hash_config.np_descr).tofile("index/items.index.hashes")
    step.filter(Document("This loads the index and the word tokenizer.", "0"))
    started, size = time.process_time(), 0
    for text in pq.read_table(shard, columns=["text"])["text"].to_pylist():
        step.filter(Document(text, "0"))
        size += len(text.encode())
        if time.process_time() - started > SECONDS:
            break
    print(size / (time.process_time() - started))
