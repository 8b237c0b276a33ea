"""OLMo-core: `.npy` is bare tokens, with no NumPy header. `.csv.gz` has start, end, id, file, and line from 1.

For local files it ignores the `.csv.gz`. It cuts after each EOS, or, if its TokenizerConfig has a BOS, only where a
BOS follows. A label mask is a bare `.npy` too, with a byte per token.
"""

import gzip
from pathlib import Path
from typing import TYPE_CHECKING

from corpus_assets.formats.exports.export import Export
from corpus_assets.formats.exports.tokenization import Tokenization

if TYPE_CHECKING:
    from corpus_assets.formats.exports.writer import ExportWriter

# Whether TokenizerConfig's preset has a BOS, by vocabulary size and EOS: gpt2, dolma2, gpt_neox_olmo_dolma_v1_5.
_PRESET_HAS_BOS: dict[tuple[int, int | None], bool] = {
    (50_257, 50_256): True,
    (100_278, 100_257): False,
    (50_280, 50_279): False,
}


class Olmo(Export):
    carries_masks = True

    def refusal(self, tokenization: Tokenization) -> str | None:
        if tokenization.has_masks:
            # The EOS may end every turn, so no marker would help. The printed line takes bounds from the `.csv.gz`.
            return "needs an EOS to pad with. Set eod_token." if tokenization.eod_id is None else None
        # Without a preset there is TokenizerConfig.from_hf, which takes a Hub repo's BOS.
        has_hub_bos = tokenization.revision is not None and tokenization.bos_id is not None
        needs_bos = _PRESET_HAS_BOS.get((tokenization.vocab_size, tokenization.eod_id), has_hub_bos)
        starts_with_bos = tokenization.markers.before[:1] == (tokenization.bos_id,)
        if needs_bos and not (starts_with_bos and tokenization.ends_with_eod):
            return (
                f"would be misread: with {tokenization.name}, OLMo-core ends a document only where a BOS follows an "
                "EOD. Set eod: after and bos: true."
            )
        if not tokenization.ends_with_eod:
            return "would be misread: OLMo-core ends a document at each EOD, so each needs one, last. Set eod: after."
        return None

    def size(self, tokenization: Tokenization, documents: float, tokens: float) -> float:
        return 24 * documents

    def place_tokens(self, writer: "ExportWriter") -> None:
        for number in range(len(writer.source.pairs)):
            writer.place_bare(number, f"part-{number:03}-00000.npy")
            # In a folder of their own, so that no `*.npy` takes them for tokens.
            writer.place_mask(number, f"masks/mask-{number:03}-00000.npy")

    def write_indexes(self, writer: "ExportWriter") -> None:
        import numpy as np
        import pyarrow as pa
        import pyarrow.compute as pc
        import pyarrow.csv
        import pyarrow.parquet as pq

        from corpus_assets.arrays import from_numpy

        with pq.ParquetFile(writer.source.documents) as parquet:
            origins = parquet.iter_batches(columns=["id", "file", "row"], use_threads=False)
            waiting = next(origins)
            for target, pair in writer.bare.items():
                with gzip.GzipFile(target.with_suffix(".csv.gz"), "wb", compresslevel=1, mtime=0) as file:
                    for starts, ends in writer.document_ranges(pair):
                        while len(waiting) < len(starts):
                            waiting = pa.concat_batches([waiting, next(origins)])
                        rows, waiting = waiting.slice(0, len(starts)), waiting.slice(len(starts))
                        # OLMo-core splits each line at commas and reads only the first two fields.
                        ids = pc.replace_substring_regex(rows["id"], r"[\r\n]", " ")
                        files = pc.replace_substring_regex(rows["file"], r"[\r\n]", " ")
                        lines = pc.add(rows["row"], from_numpy(np.ones(1, np.int64))[0])
                        table = pa.record_batch([from_numpy(starts), from_numpy(ends), ids, files, lines], [*"abcde"])
                        pa.csv.write_csv(table, file, pa.csv.WriteOptions(include_header=False, batch_size=1 << 16))

    def lines(self, tokenization: Tokenization, folder: Path, corpus: str, split: str) -> dict[str, str]:
        ids = f"eos_token_id={tokenization.eod_id}, pad_token_id={tokenization.eod_id}"
        if tokenization.markers.before:
            ids += f", bos_token_id={tokenization.markers.before[0]}"
        line = (
            f"paths=[{str(folder / split / '*.npy')!r}], expand_glob=True, dtype={self.dtype(tokenization)!r}, "
            f"tokenizer=TokenizerConfig(vocab_size={tokenization.vocab_size}, {ids})"
        )
        if tokenization.has_masks:
            line += f", label_mask_paths=[{str(folder / split / 'masks/*.npy')!r}]"
        # In a mixture of both, a split without masks may lack the markers too.
        if tokenization.has_masks or self.refusal(tokenization):
            return {"OLMo-core's NumpyPackedFSLDatasetConfig": f"{line}, use_array_if_local=False"}
        return {"OLMo-core": line}
