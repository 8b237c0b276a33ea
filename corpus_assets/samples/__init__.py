"""Reads builds and Megatron pairs by memory map, and reproduces the order in which Megatron draws samples."""

from corpus_assets.samples.inspection.comparison import diff
from corpus_assets.samples.inspection.documents import Document, documents_with_id, random_documents, read_documents
from corpus_assets.samples.inspection.search import grep
from corpus_assets.samples.pairs import Build, Dataset, Origin, Pair, Sample, Span, open_build, open_pair
from corpus_assets.samples.training import TrainingSamples

__all__ = [
    "Build",
    "Dataset",
    "Document",
    "Origin",
    "Pair",
    "Sample",
    "Span",
    "TrainingSamples",
    "diff",
    "documents_with_id",
    "grep",
    "open_build",
    "open_pair",
    "random_documents",
    "read_documents",
]
