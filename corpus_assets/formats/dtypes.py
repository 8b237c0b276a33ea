"""The width of a token in a file."""

from corpus_assets.formats import llmc

# Megatron's rule. It leaves room for the ids that the trainer adds to pad the vocabulary.
UINT16_VOCABULARY_LIMIT = 65_500
ITEM_SIZES = {"uint16": 2, "int32": 4}


def dtype_for(vocab_size: int) -> str:
    return "uint16" if vocab_size < UINT16_VOCABULARY_LIMIT else "int32"


def narrowest_dtype(vocab_size: int) -> str:
    return "uint16" if vocab_size <= 2**16 else "uint32"


def export_dtype(layout: str, vocab_size: int) -> str:
    """llm.c's variants each have one width. datatrove and OLMo take the narrowest."""
    return llmc.VARIANTS[layout][2] if layout in llmc.VARIANTS else narrowest_dtype(vocab_size)
