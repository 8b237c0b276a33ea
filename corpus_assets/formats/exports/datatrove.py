"""datatrove and nanotron: `.ds` is bare tokens, `.ds.index` each document's end in tokens as uint64,
`.ds.metadata` three lines, and `.ds.loss` a byte per token, 1 where the loss counts."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from corpus_assets.formats.exports.export import Export
from corpus_assets.formats.exports.tokenization import Tokenization

if TYPE_CHECKING:
    from corpus_assets.formats.exports.writer import ExportWriter

# nanotron gives the name in `.ds.metadata` to AutoTokenizer, which knows GPT-2's ids by only one of their names.
_HUB_NAMES = {"r50k_base": "gpt2"}


class Datatrove(Export):
    carries_masks = True

    def version(self, tokenization: Tokenization) -> int:
        return 2 if tokenization.name in _HUB_NAMES else 1

    def size(self, tokenization: Tokenization, documents: float, tokens: float) -> float:
        return 8 * documents

    def place_tokens(self, writer: "ExportWriter") -> None:
        for number in range(len(writer.source.pairs)):
            writer.place_bare(number, f"{number:03}_{writer.source.split}.ds")
            writer.place_mask(number, f"{number:03}_{writer.source.split}.ds.loss")

    def write_indexes(self, writer: "ExportWriter") -> None:
        name = writer.source.tokenization.name
        for target, pair in writer.bare.items():
            with open(f"{target}.index", "wb") as index:
                index.writelines(ends.astype("<u8").data for _, ends in writer.document_ranges(pair))
            lines = f"{_HUB_NAMES.get(name, name)}|{writer.width}", pair.tokens.count, f"{_metric(pair.tokens.count)}T"
            Path(f"{target}.metadata").write_text("\n".join(map(str, lines)))

    def lines(self, tokenization: Tokenization, folder: Path, corpus: str, split: str) -> dict[str, str]:
        path, width = str(folder / split), 2 if self.dtype(tokenization) == "uint16" else 4
        line = f"data_folder={path!r}, token_size={width}"
        if tokenization.has_masks:
            return {
                "datatrove, whose loader does not apply the masks in .ds.loss": line,
                "Not for nanotron": "it would train on the prompts too. Use the parquet or the olmo export.",
            }
        return {"datatrove": line} | _nanotron_line(tokenization, path, width)


def _nanotron_line(tokenization: Tokenization, path: str, width: int) -> dict[str, str]:
    """datatrove's loader needs neither the tokenizer nor an EOD, so only this line is refused, not the export."""
    name = _HUB_NAMES.get(tokenization.name, tokenization.name)
    is_on_hub = tokenization.revision is not None or name == "gpt2"
    is_folder = tokenization.library in ("tokenizers", "sentencepiece") and not name.endswith((".json", ".model"))
    if not (is_on_hub or is_folder) or name.startswith("~"):
        advice = "Set tokenizer to a Hub repo, or to a folder written without ~."
        return {"Not for nanotron": f"AutoTokenizer cannot load {name}. {advice}"}
    if not tokenization.ends_with_eod:
        return {"Not for nanotron": "it starts a document after each EOD. Set eod: after."}
    # Left to itself, nanotron takes a vocab_size without the added tokens, and then finds that the model's differs.
    sizes = {"token_size_in_bytes": width, "vocab_size": tokenization.vocab_size}
    line = f"dataset: {json.dumps({'dataset_folder': path, 'tokenizer_name': name} | sizes, ensure_ascii=False)}"
    if is_on_hub or Path(name).is_absolute():
        return {"nanotron": line}
    return {"nanotron, run from the config's folder": line}


def _metric(count: float) -> str:
    power = min((len(str(int(count))) - 1) // 3, 4)
    return f"{count / 1000**power:.3g} {['', 'k', 'M', 'G', 'T'][power]}"
