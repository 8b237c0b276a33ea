"""The width of a token in a file."""

# Megatron's rule. It leaves room for the ids that the trainer adds to pad the vocabulary.
UINT16_VOCABULARY_LIMIT = 65_500
ITEM_SIZES = {"uint16": 2, "int32": 4}


def dtype_for(vocab_size: int) -> str:
    return "uint16" if vocab_size < UINT16_VOCABULARY_LIMIT else "int32"


def narrowest_dtype(vocab_size: int) -> str:
    return "uint16" if vocab_size <= 2**16 else "uint32"
