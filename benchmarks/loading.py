"""Times the loader beside slices of a bare memory map. Script: a build's folder."""

import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from measuring import BUILD, Case, Row, cold, run
from setting import Setting

LENGTHS = (1024, 8192)
SAMPLES, ROUNDS = 5000, 15


def loader(setting: Setting) -> Iterator[Row]:
    run(cold(BUILD, setting.corpora / "prose" / "parquet"))
    for length, (ours, bare, view) in json.loads(
        run(Case(["python", Path(__file__).absolute(), "data/c/latest"])).output
    ):
        measured = f"{ours:.1f} µs a sample: {ours / bare:.2f}× `np.memmap`, {ours / view:.2f}× a plain view of it"
        yield Row(f"Shuffled samples of {length:,} tokens", measured, "1.2×", ours <= 1.2 * bare)


def microseconds(folder: Path, length: int) -> list[float]:
    """The sides take turns on the same windows, from the page cache. The bare ones are handed their offsets."""
    import numpy as np

    from corpus_assets.samples import open_build

    data = open_build(folder).dataset("train", seq_length=length, seed=0, epochs=10)
    mapped, offsets = np.memmap(folder / "train.bin", np.uint16, "r"), [*map(data.offset, range(SAMPLES))]

    def slicing(tokens):
        def item(sample):
            start = offsets[sample]
            ids, labels = tokens[start : start + length], tokens[start + 1 : start + length + 1]
            return {"input_ids": ids.astype(np.int64), "labels": labels.astype(np.int64)}

        return item

    def timed(item):
        started = time.process_time()
        for sample in range(SAMPLES):
            item(sample)
        return (time.process_time() - started) / SAMPLES * 1e6

    sides = data.__getitem__, slicing(mapped), slicing(np.asarray(mapped))
    assert all(np.array_equal(side(7)[key], data[7][key]) for side in sides for key in data[7])
    return np.median([[*map(timed, sides)] for _ in range(ROUNDS)], axis=0).tolist()


if __name__ == "__main__":
    print(json.dumps([(length, microseconds(Path(sys.argv[1]), length)) for length in LENGTHS]))
