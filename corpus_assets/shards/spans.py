"""A shard stores its masks as spans: where each run of trained tokens starts and stops in its document."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpus_assets.arrays import Array, from_numpy, offsets_of, to_numpy

SPANS = pa.field("spans", pa.large_list(pa.int32()))


def whole_spans(sizes: Array) -> pa.LargeListArray:
    """Plain text counts in full."""
    return as_spans(np.column_stack((0 * sizes, sizes)).ravel(), 2 * np.arange(len(sizes) + 1))


def trained_counts(spans: pa.LargeListArray, sizes: Array) -> Array:
    edges, counts = _edges(spans, sizes)
    return np.diff(offsets_of(edges[1::2] - edges[::2])[offsets_of(counts // 2)])


def mask_of(spans: pa.LargeListArray, sizes: Array) -> Array:
    """A byte for each token of these documents."""
    (edges, counts), offsets = _edges(spans, sizes), offsets_of(sizes)
    runs = np.diff(edges + np.repeat(offsets[:-1], counts), prepend=0, append=offsets[-1])
    return np.repeat((np.arange(len(runs)) % 2).astype(np.uint8), runs)


def _edges(spans: pa.LargeListArray, sizes: Array) -> tuple[Array, Array]:
    """Also returns how many each document has. One that was cut keeps its spans, so they are cut here."""
    counts = to_numpy(pc.list_value_length(spans))
    return np.minimum(to_numpy(spans.flatten()), np.repeat(sizes, counts)), counts


def as_spans(edges: Array, offsets: Array) -> pa.LargeListArray:
    return pa.LargeListArray.from_arrays(from_numpy(offsets), from_numpy(edges.astype(np.int32)), SPANS.type)
