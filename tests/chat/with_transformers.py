"""Run by the peers' Python: makes a family's tokenizer folder, and gives transformers' ids and masks."""

import importlib.metadata
import json
import shutil
import sys
from pathlib import Path

from tokenizers import AddedToken, normalizers
from transformers import AutoTokenizer, LlamaTokenizer, PreTrainedTokenizerFast
from transformers.convert_slow_tokenizer import TikTokenConverter


def file_of(package, name):
    return importlib.metadata.distribution(package).locate_file(name)


MAKERS_FILES = {
    "llama": file_of("llama-models", "llama_models/llama3/tokenizer.model"),
    "qwen": file_of("qwen-agent", "qwen_agent/utils/qwen.tiktoken"),
    "mistral": file_of("mistral-common", "mistral_common/data/tokenizer.model.v1"),
}


def from_ranks(name, normalizer=None):
    tokenizer = TikTokenConverter(str(MAKERS_FILES[name]), extra_special_tokens=[]).converted()
    if normalizer:
        tokenizer.normalizer = normalizer
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer)


def from_pieces(folder):
    shutil.copy(MAKERS_FILES["mistral"], folder / "tokenizer.model")
    return LlamaTokenizer.from_pretrained(folder, legacy=False)


VOCABULARIES = {
    "smollm2": lambda _: AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct"),
    "llama": lambda _: from_ranks("llama"),
    "qwen": lambda _: from_ranks("qwen", normalizers.NFC()),
    "mistral": from_pieces,
}


def answer(folder, vocabulary, bos, eos, specials, template, rows):
    """The folder gets TRL's copy of the model's template. The masks come from its variant with `{% generation %}`."""
    Path(folder).mkdir()
    tokenizer = VOCABULARIES[vocabulary](Path(folder))
    # Phi-3's tokens take the white space after them.
    added = [AddedToken(token, rstrip=template == "phi3", normalized=False, special=True) for token in specials]
    tokenizer.add_special_tokens({"extra_special_tokens": added})
    tokenizer.add_special_tokens({"eos_token": eos} | ({"bos_token": bos} if bos else {}))
    own, variant = (file_of("trl", f"trl/chat_templates/{template}{end}.jinja") for end in ("", "_training"))
    tokenizer.chat_template = own.read_text()
    tokenizer.save_pretrained(folder)
    answers = {
        "variant": str(variant),
        "file": str(MAKERS_FILES.get(vocabulary)),
        "own_ids": [],
        "ids": [],
        "masks": [],
    }
    for row in rows:
        given = {"conversation": row["messages"], "tools": row.get("tools"), "date_string": "26 Jul 2024"}
        found = tokenizer.apply_chat_template(
            **given, chat_template=variant.read_text(), return_assistant_tokens_mask=True
        )
        answers["own_ids"].append(tokenizer.apply_chat_template(**given)["input_ids"])
        answers["ids"].append(found["input_ids"])
        answers["masks"].append(found["assistant_masks"])
    return answers


print(json.dumps([answer(**arguments) for arguments in json.load(sys.stdin)]))
