"""Encodes text with its special tokens, and finds the tokens that the trained parts of a conversation became."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpus_assets.arrays import Array, binaries, bytes_and_offsets, from_numpy, offsets_of, to_numpy
from corpus_assets.formats.markers import Markers
from corpus_assets.readers.batches import Batch
from corpus_assets.shards.spans import as_spans
from corpus_assets.shards.specials import Segments, Specials
from corpus_assets.shards.spellings import spellings_of
from corpus_assets.tokenization.encoder import Encoded, Encoder


def encode_parsing(
    encoder: Encoder, specials: Specials, batch: Batch, markers: Markers
) -> tuple[Encoded, pa.LargeListArray | None]:
    """The ids, with special tokens as such. For conversations also the spans, which count the markers."""
    markup = batch.markup
    segments = specials.segments(batch.texts, markup.searched if markup else batch.texts)
    inner = specials.encode(encoder, segments, np.arange(len(segments.texts)), segments.texts)
    encoded = segments.with_specials(inner)
    if markup is None:
        return encoded, None
    edges = markup.edges[np.repeat(markup.edges[::2] < markup.edges[1::2], 2)]
    offsets = bytes_and_offsets(batch.texts)[1]
    documents = np.repeat(np.searchsorted(offsets, edges[::2], "right") - 1, 2)
    # A token that reaches into two spans goes to the first.
    places = np.maximum.accumulate(_token_places(encoder, specials, segments, inner, edges))
    lengths = encoded.lengths[documents]
    places = np.clip(places - encoded.offsets[documents], 0, lengths)
    # A marker is trained on if the token beside it is.
    places += np.where(places > 0, len(markers.before), 0) + np.where(places == lengths, len(markers.after), 0)
    return encoded, as_spans(places, np.searchsorted(documents, np.arange(len(offsets))))


def _token_places(encoder: Encoder, specials: Specials, segments: Segments, inner: Encoded, edges: Array) -> Array:
    """From bytes to tokens. As in transformers, a span has each token that it touches."""
    is_stop = np.arange(len(edges)) % 2 == 1
    numbers = np.searchsorted(segments.starts, edges, "right") - 1
    sizes = to_numpy(pc.binary_length(segments.texts))[numbers]
    within = edges - segments.starts[numbers] - segments.stripped[numbers]
    counts = np.where(within > 0, inner.lengths[numbers], 0)
    # Past its segment, an edge is in the special token that follows.
    counts += is_stop & (within > sizes)
    if len(inside := np.flatnonzero((within > 0) & (within < sizes))):
        token_sizes = np.diff(bytes_and_offsets(spellings_of(specials.tokenizer))[1])
        ends, cut, within = offsets_of(token_sizes.take(inner.ids)), numbers[inside], within[inside]
        is_exact = (np.diff(ends[inner.offsets])[cut] == sizes[inside]) & (not specials.normalizes)
        # Where tokens do not spell their text as it is, the text before the edge is measured in the same way as they.
        if len(odd := np.flatnonzero(~is_exact)):
            texts = segments.texts.take(from_numpy(cut[odd])).to_pylist()
            starts = binaries([text[:size] for text, size in zip(texts, within[odd].tolist(), strict=True)])
            before = specials.encode(encoder, segments, cut[odd], starts)
            within[odd] = np.diff(offsets_of(token_sizes.take(before.ids))[before.offsets])
        at = ends[inner.offsets[cut]] + within
        found = np.where(is_stop[inside], np.searchsorted(ends, at), np.searchsorted(ends, at, "right") - 1)
        counts[inside] = np.clip(found - inner.offsets[cut], 0, counts[inside])
    places: Array = segments.places(inner)[numbers] + counts
    return places
