"""TRL's packer on documents in memory. Prints its best seconds, and its packs. PARQUET_FOLDER LENGTH CORES"""

import sys
import time

import datasets
import pyarrow.parquet as pq
from trl import pack_dataset

if __name__ == "__main__":
    datasets.disable_progress_bars()
    documents, seconds = datasets.Dataset(pq.read_table(sys.argv[1], columns=["input_ids"])), []
    for processes in (None, int(sys.argv[3])):
        started = time.perf_counter()
        packs = pack_dataset(documents, int(sys.argv[2]), "bfd_split", {"num_proc": processes})
        seconds.append(time.perf_counter() - started)
    print(min(seconds), len(packs))
