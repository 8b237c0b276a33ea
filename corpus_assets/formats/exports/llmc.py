"""llm.c and modded-nanogpt: shards of a fixed size, in which each document starts with one marker."""

import bisect
import glob
import itertools
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from corpus_assets.formats import llmc
from corpus_assets.formats.dtypes import narrowest_dtype
from corpus_assets.formats.exports.export import Export
from corpus_assets.formats.exports.tokenization import Tokenization

if TYPE_CHECKING:
    from corpus_assets.formats.exports.writer import ExportWriter


@dataclass(frozen=True)
class Llmc(Export):
    variant: str

    def dtype(self, tokenization: Tokenization) -> str:
        return llmc.VARIANTS[self.variant][2]

    def refusal(self, tokenization: Tokenization) -> str | None:
        size, count = tokenization.vocab_size, tokenization.markers.count
        if self.dtype(tokenization) == "uint16" and narrowest_dtype(size) != "uint16":
            return f"holds ids below 65,536, and this tokenizer has {size:,}. Use llmc_llama3, which is 32 bits wide."
        if count != 1:
            return (
                f"starts each document with one marker, and these have {count}. "
                "Set eod: before and bos: false, or for Llama 3 eod: none and bos: true."
            )
        return None

    def version(self, tokenization: Tokenization) -> int:
        return 2 if tokenization.markers.after else 1

    def place_tokens(self, writer: "ExportWriter") -> None:
        source = writer.source
        # With the EOD put first and the last token left off, `eod: after` gives just what `eod: before` would.
        moved = source.tokenization.markers.after
        total = sum(pair.tokens.count for pair in source.pairs)
        starts = [*itertools.accumulate((pair.tokens.count for pair in source.pairs), initial=len(moved))]
        # In llm.c's own datasets shard 0 is the validation shard.
        for number, start in enumerate(range(0, total, llmc.SHARD_TOKENS), 1 if source.split == "train" else 0):
            stop = min(start + llmc.SHARD_TOKENS, total)
            ranges = [
                (pair, max(start - first, 0), min(stop - first, pair.tokens.count))
                for pair, first in zip(source.pairs, starts, strict=False)
                if first < stop and first + pair.tokens.count > start
            ]
            header = llmc.header(self.variant, stop - start)
            if moved and start == 0:
                header += moved[0].to_bytes(writer.width, "little")
            first_pair = max(bisect.bisect_right(starts, start) - 1, 0)
            writer.copy(f"{source.corpus}_{source.split}_{number:06}.bin", header, first_pair, ranges)

    def lines(self, tokenization: Tokenization, folder: Path, corpus: str, split: str) -> dict[str, str]:
        # A * would also match the shards of a split such as train_long.
        pattern = f"{glob.escape(str(folder))}/{corpus}_{split}_??????.bin"
        return {f"llm.c, {self.dtype(tokenization)}": shlex.quote(pattern)}
