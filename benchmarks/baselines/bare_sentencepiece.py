"""The library alone, on all cores: one flat file with an EOS after each document. MODEL OUTPUT FILE..."""

import itertools
import sys

import numpy as np
import pyarrow.parquet as pq
import sentencepiece

model, output, *inputs = sys.argv[1:]
processor = sentencepiece.SentencePieceProcessor(model_file=model)
with open(output, "wb") as file:
    for path in inputs:
        for batch in pq.ParquetFile(path).iter_batches(1000, columns=["text"]):
            ids = processor.encode([text for text in batch["text"].to_pylist() if text], add_eos=True)
            np.fromiter(itertools.chain.from_iterable(ids), np.uint16).tofile(file)
