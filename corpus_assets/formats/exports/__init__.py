"""Other trainers' layouts. An export is one module here and one entry below."""

from corpus_assets.formats.exports.datatrove import Datatrove
from corpus_assets.formats.exports.export import Export
from corpus_assets.formats.exports.llmc import Llmc
from corpus_assets.formats.exports.olmo import Olmo
from corpus_assets.formats.exports.parquet import Parquet

EXPORTS: dict[str, Export] = {
    "llmc": Llmc("llmc"),
    "llmc_llama3": Llmc("llmc_llama3"),
    "datatrove": Datatrove(),
    "olmo": Olmo(),
    "parquet": Parquet(),
}
