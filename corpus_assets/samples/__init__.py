"""Reads builds and Megatron pairs by memory map, and reproduces the order in which Megatron draws samples."""

from corpus_assets.samples.pairs import Build, Dataset, Origin, Pair, Sample, Span, open_build, open_pair
from corpus_assets.samples.training import TrainingSamples

__all__ = ["Build", "Dataset", "Origin", "Pair", "Sample", "Span", "TrainingSamples", "open_build", "open_pair"]
