"""The reference libraries, loaded without any of our code."""

import base64
import functools
import hashlib
from pathlib import Path

import huggingface_hub
import tiktoken
import tokenizers
from tiktoken.load import data_gym_to_mergeable_bpe_ranks
from tiktoken_ext.openai_public import r50k_pat_str

GPT2 = "openai-community/gpt2"
NEOX = "EleutherAI/pythia-70m"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
XLMR = "FacebookAI/xlm-roberta-base"
ROBERTA = "FacebookAI/roberta-base"
T5 = "google-t5/t5-small"
BERT = "google-bert/bert-base-uncased"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


@functools.cache
def model_file(repo, name="tokenizer.json"):
    cached = huggingface_hub.try_to_load_from_cache(repo, name)
    return Path(cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(repo, name))


def model_folder(repo):
    for name in ("tokenizer_config.json", "config.json"):
        model_file(repo, name)
    return str(model_file(repo).parent)


@functools.cache
def gpt2_ranks():
    return data_gym_to_mergeable_bpe_ranks(str(model_file(GPT2, "merges.txt")), str(model_file(GPT2, "vocab.json")))


@functools.cache
def gpt2():
    return tiktoken.Encoding(
        "gpt2", pat_str=r50k_pat_str, mergeable_ranks=gpt2_ranks(), special_tokens={"<|endoftext|>": 50256}
    )


def by_tokenizers(path):
    loaded = tokenizers.Tokenizer.from_file(str(path))
    if tokenizers.__version__.startswith("0."):
        loaded.no_padding()
        loaded.no_truncation()
        loaded.encode_special_tokens = True
        return lambda text: loaded.encode(text, add_special_tokens=False).ids
    compiled = loaded.compile()
    options = {"add_special_tokens": False, "encode_special_tokens": True, "padding": None, "truncation": None}
    return lambda text: compiled.encode(text, **options).ids


def rank_file(ranks):
    return b"".join(
        b"%s %d\n" % (base64.b64encode(token), rank) for token, rank in sorted(ranks.items(), key=lambda i: i[1])
    )


def seed_tiktoken_cache(folder, monkeypatch, name, ranks):
    """Puts an encoding where tiktoken looks before it downloads, and makes sure that it cannot download."""
    url = f"https://openaipublic.blob.core.windows.net/encodings/{name}.tiktoken"
    (folder / hashlib.sha1(url.encode()).hexdigest()).write_bytes(rank_file(ranks))
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(folder))
    monkeypatch.delattr(tiktoken.load, "read_file")
