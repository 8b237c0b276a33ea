"""Run by the peers' own Python: FUNCTION reads its arguments from standard input, and its result is printed as JSON."""

import importlib.metadata
import json
import runpy
import sys
import types
from pathlib import Path


def path_of(package, file):
    return str(importlib.metadata.distribution(package).locate_file(file))


def llama(path, texts):
    module = importlib.import_module(f"llama_models.{Path(path).parent.name}.tokenizer")
    tokenizer = module.Tokenizer(Path(path))
    ids = [tokenizer.encode(text, bos=False, eos=False) for text in texts]
    return ids, tokenizer.n_words, tokenizer.eos_id, tokenizer.bos_id, tokenizer.special_tokens


def qwen(path, texts):
    # The package's own imports need a dozen others, and this module needs only its logger.
    sys.modules["qwen_agent.log"] = types.SimpleNamespace(logger=None)
    tokenizer = runpy.run_path(str(Path(path).with_name("tokenization_qwen.py")))["tokenizer"]
    ids = [tokenizer.convert_tokens_to_ids(tokenizer.tokenize(text, allowed_special=set())) for text in texts]
    return ids, tokenizer.vocab_size, tokenizer.eod_id, None, tokenizer.special_tokens


def mistral(path, texts):
    from mistral_common.tokens.tokenizers.sentencepiece import SentencePieceTokenizer
    from mistral_common.tokens.tokenizers.tekken import Tekkenizer

    tokenizer = Tekkenizer.from_file(path) if path.endswith(".json") else SentencePieceTokenizer(path)
    ids = [tokenizer.encode(text, bos=False, eos=False) for text in texts]
    special = {tokenizer.id_to_piece(id): id for id in range(1000)}
    return ids, tokenizer.n_words, tokenizer.eos_id, tokenizer.bos_id, special


def older_line(paths, texts):
    import tokenizers

    sys.path.insert(0, str(Path(__file__).parents[2]))
    from corpus_assets.tokenization.reference import load_json

    assert tokenizers.__version__.startswith("0.")
    return [[ids.tolist() for ids in load_json(Path(path).read_bytes()).encode(texts)] for path in paths]


def auto_tokenizer(folders, texts):
    from transformers import AutoTokenizer

    found = []
    for tokenizer in map(AutoTokenizer.from_pretrained, folders):
        chat = [{"role": "user", "content": "Hi"}]
        found.append(
            {
                "ids": [tokenizer.encode(text, add_special_tokens=False) for text in texts],
                "eos": tokenizer.eos_token_id,
                "bos": tokenizer.bos_token_id,
                "chat": tokenizer.chat_template and tokenizer.apply_chat_template(chat, tokenize=False),
            }
        )
    return found


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](**json.load(sys.stdin))))
