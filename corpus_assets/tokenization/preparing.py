"""Turns a located tokenizer into a prepared one: fetches its files, and finds its size and its markers' ids.

Each `from_` function writes one kind of model into the prepared folder. `MODEL_KINDS` names them.
"""

import base64
import hashlib
import pkgutil
import re
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import sentencepiece
import tiktoken
from huggingface_hub.constants import HF_HUB_CACHE
from tiktoken_ext.openai_public import ENCODING_CONSTRUCTORS

from corpus_assets.display import quoted
from corpus_assets.errors import CorpusError, Key
from corpus_assets.hashing import hash_bytes, hash_file
from corpus_assets.sources.schemes import hub
from corpus_assets.tokenization.byte_level import PATTERNS, added_token, bpe_json, ranks_json
from corpus_assets.tokenization.locating import Located
from corpus_assets.tokenization.makers import KNOWN_RANKS, is_tekken, read_tekken
from corpus_assets.tokenization.reference import load_json
from corpus_assets.tokenization.settings import check_class, read_json, read_settings
from corpus_assets.tokenization.tokenizer import JSON_FILE, SENTENCEPIECE_FILE, Tokenizer

END_OF_TEXT = "<|endoftext|>"
# tiktoken's own copies are on a host that many networks block. These are the sha256 sums that it requires of them.
GPT2_REPO = "openai-community/gpt2"
GPT2_FILES = {
    "vocab.json": "196139668be63f3b5d6574427317ae82f612a97c5d1cdaf36ed2256dbf636783",
    "merges.txt": "1ce1664773c50f3e0cc8842619a93edc4624525b728b188a9e0be33b7726adc5",
}


class Model(NamedTuple):
    tokenizer: Tokenizer
    """With the markers' ids that the model's own file gives."""
    id_of: Callable[[str], int | None]


def prepare(located: Located, eod_token: str | int | None, bos_token: str | int | None, folder: Path) -> None:
    check_class(located)
    model: Model = pkgutil.resolve_name(f"{__name__}:{located.model_kind().writer}")(located, folder)
    settings = read_settings(located)
    eod_id = _marker_id("eos", model, settings) if eod_token is None else _chosen_id("eod_token", eod_token, model)
    bos_id = _marker_id("bos", model, settings) if bos_token is None else _chosen_id("bos_token", bos_token, model)
    replace(model.tokenizer, eod_id=eod_id, bos_id=bos_id).save()


def from_bytes(_located: Located, folder: Path) -> Model:
    return Model(Tokenizer(folder, "bytes", hash_bytes(b"bytes"), 258, eod_id=256, bos_id=257), lambda _: None)


def from_json(located: Located, folder: Path) -> Model:
    content = read_json(located.model_path())
    if not is_tekken(content):
        return _tokenizer_json(content, located.name, folder)
    ids, pattern, special_tokens = read_tekken(content, located.name)
    return _with_markers(_from_ranks(ids, pattern, special_tokens, located.name, folder), "</s>", "<s>")


def from_merges(located: Located, folder: Path) -> Model:
    if (merges := located.find("merges.txt")) is None:
        raise CorpusError(f"{located.name} has vocab.json but no merges.txt. Use {{vocab: FILE, merges: FILE}}.")
    content = _vocab_and_merges(located.model_path(), merges)
    if (end := content["model"]["vocab"].get(END_OF_TEXT)) is not None:
        content["added_tokens"] = [added_token(END_OF_TEXT, end, special=True)]
    return _tokenizer_json(content, located.name, folder)


def _vocab_and_merges(vocab: Path, merges: Path) -> dict[str, Any]:
    lines = merges.read_text("utf-8-sig", "replace").split("\n")
    if lines[0].startswith("#version"):
        del lines[0]
    pairs = [line.split(" ") for line in lines if line]
    if wrong := next((pair for pair in pairs if len(pair) != 2), None):
        raise CorpusError(f"{merges}: {quoted([' '.join(wrong)])} is not two tokens. Is this the merges file?")
    return bpe_json(read_json(vocab), pairs)


def _tokenizer_json(content: dict[str, Any], name: str, folder: Path) -> Model:
    if not isinstance(content.get("model"), dict):
        raise CorpusError(f"{name} is not a tokenizer.json. For a vocabulary, use {{vocab: FILE, merges: FILE}}.")
    if content["model"].get("dropout"):
        raise CorpusError(f'{name} has BPE dropout, so its ids are random. Set "dropout" to null in it.')
    (folder / JSON_FILE).write_bytes(json := msgspec.json.encode(content))
    try:
        vocab = load_json(json).vocab()
    except ValueError as error:
        raise CorpusError(f"the tokenizers library cannot load {name}: {error}") from None
    is_added = any(token["content"] == END_OF_TEXT for token in content.get("added_tokens") or ())
    end = vocab[END_OF_TEXT] if is_added else None
    return Model(Tokenizer(folder, "tokenizers", hash_bytes(json), max(vocab.values()) + 1, end, end), vocab.get)


def from_pieces(located: Located, folder: Path) -> Model:
    path, name = located.model_path(), located.name
    if re.match(rb"(\xef\xbb\xbf)?[A-Za-z0-9+/]+=* \d+\r?\n", path.read_bytes()[:256]):
        return from_known_ranks(located, folder)
    try:
        processor = sentencepiece.SentencePieceProcessor(model_file=str(path))
    except (OSError, RuntimeError):
        raise CorpusError(f"{name} is not a tokenizer.json, a SentencePiece model or a tiktoken rank file.") from None
    shutil.copyfile(path, folder / SENTENCEPIECE_FILE)

    def id_of(token: str) -> int | None:
        # An unknown piece is answered with the id of <unk>.
        return found if processor.id_to_piece(found := int(processor.piece_to_id(token))) == token else None

    eos, bos = (id if id >= 0 else None for id in (processor.eos_id(), processor.bos_id()))
    return Model(Tokenizer(folder, "sentencepiece", hash_file(path), processor.vocab_size(), eos, bos), id_of)


def _gpt2_file(name: str) -> Path:
    def is_right(path: Path) -> bool:
        return path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == GPT2_FILES[name]

    # Any cached revision will do, given its sum, and importing the client takes longer than reading the file.
    snapshots = Path(HF_HUB_CACHE, f"models--{GPT2_REPO.replace('/', '--')}", "snapshots")
    if cached := next(filter(is_right, snapshots.glob(f"*/{name}")), None):
        return cached
    path: Path | None = hub().model_file(GPT2_REPO, "main", name)
    if path is None or not is_right(path):
        raise CorpusError(f"{path or name} is not GPT-2's. Delete {GPT2_REPO} from the Hugging Face cache.")
    return path


def from_encoding(located: Located, folder: Path) -> Model:
    if located.name == "gpt2":
        content = _vocab_and_merges(*map(_gpt2_file, GPT2_FILES))
        return _tiktoken(content, PATTERNS["gpt2"], {END_OF_TEXT: content["model"]["vocab"].pop(END_OF_TEXT)}, folder)
    # It takes longer to import than all the libraries above.
    from corpus_assets.sources.transfer import call_remote

    made = call_remote(f"tiktoken's {located.name}", ENCODING_CONSTRUCTORS[located.name])
    content = ranks_json(made["mergeable_ranks"], made["pat_str"])
    return _tiktoken(content, made["pat_str"], made["special_tokens"], folder)


def from_known_ranks(located: Located, folder: Path) -> Model:
    path, name = located.model_path(), located.name
    # Git on Windows may have changed the line endings.
    known = KNOWN_RANKS.get(hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest())
    if known is None:
        raise CorpusError(
            f"{name} is a tiktoken rank file, which holds neither a split pattern nor special tokens, and it is not "
            "Llama 3's, Llama 4's or Qwen's. Give them: {ranks: FILE, pattern: PATTERN, special_tokens: {TOKEN: ID}}, "
            f"where PATTERN is a regular expression or one of {', '.join(PATTERNS)}."
        )
    pattern = PATTERNS[known.pattern]
    content = ranks_json(_read_ranks(path, name), pattern)
    if known.normalizes:
        # tiktoken cannot, and Python's tables change with its version.
        content["normalizer"] = {"type": "NFC"}
        content["added_tokens"] = [added_token(token, id, special=True) for token, id in known.special_tokens.items()]
        return _with_markers(_tokenizer_json(content, name, folder), known.eos, known.bos)
    return _with_markers(_tiktoken(content, pattern, known.special_tokens, folder), known.eos, known.bos)


def _with_markers(model: Model, eos: str, bos: str | None) -> Model:
    bos_id = model.id_of(bos) if bos else None
    return Model(replace(model.tokenizer, eod_id=model.id_of(eos), bos_id=bos_id), model.id_of)


def from_ranks(located: Located, folder: Path) -> Model:
    ranks = _read_ranks(located.files["ranks"], located.name)
    pattern = PATTERNS.get(str(located.pattern), str(located.pattern))
    return _from_ranks(ranks, pattern, located.special_tokens, located.name, folder)


def _read_ranks(path: Path, name: str) -> dict[bytes, int]:
    try:
        lines = [line.split() for line in path.read_text("utf-8-sig").splitlines() if line]
        ranks = {base64.b64decode(token, validate=True): int(rank) for token, rank in lines}
    except ValueError:
        raise CorpusError(f"{name} is not a rank file, whose lines are a token in base64 and a rank.") from None
    if len(set(ranks.values())) < len(lines):
        raise CorpusError(f"{name} must have no token or rank twice.")
    return ranks


def _from_ranks(
    ranks: dict[bytes, int], pattern: str, special_tokens: dict[str, int], name: str, folder: Path
) -> Model:
    if not all(bytes([byte]) in ranks for byte in range(256)):
        raise CorpusError(f"{name} must have a token for each byte.")
    taken = set(ranks.values())
    if clashing := [token for token, id in special_tokens.items() if id in taken]:
        raise CorpusError(f"special_tokens: {quoted(clashing)} has the id of an ordinary token. Correct the id.")
    # A mistyped name is a valid expression too, and tiktoken leaves out whatever text a pattern does not match.
    probe = "It's 2,024\r\n\t é  中文 \x00😀.\n"
    try:
        encoding = tiktoken.Encoding("probe", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
    except ValueError as error:
        raise CorpusError(f"pattern: this is not a regular expression ({error}).") from None
    if encoding.decode(encoding.encode_ordinary(probe)) != probe:
        raise CorpusError(f"pattern: it must match all text. Give the makers' pattern or one of {', '.join(PATTERNS)}.")
    return _tiktoken(ranks_json(ranks, pattern), pattern, special_tokens, folder)


def _tiktoken(content: dict[str, Any], pattern: str, special_tokens: dict[str, int], folder: Path) -> Model:
    (folder / JSON_FILE).write_bytes(msgspec.json.encode(content))
    vocab = content["model"]["vocab"]
    hash = hash_bytes(msgspec.json.encode([vocab, pattern, sorted(special_tokens.items())]))
    size = max(*vocab.values(), *special_tokens.values()) + 1
    eos = special_tokens.get(END_OF_TEXT)
    bos = special_tokens.get("<|startoftext|>", eos)
    return Model(Tokenizer(folder, "tiktoken", hash, size, eos, bos, pattern, special_tokens), special_tokens.get)


def _marker_id(marker: str, model: Model, settings: list[dict[str, Any]]) -> int | None:
    for given in settings:
        token = given.get(f"{marker}_token")
        if token := token.get("content") if isinstance(token, dict) else token:
            return model.id_of(token)
    # Qwen's, for one, says that it has no BOS, while its model's config.json holds an id.
    if any(f"{marker}_token" in given for given in settings):
        return None
    for given in settings:
        if (id := given.get(f"{marker}_token_id")) is not None:
            return id if isinstance(id, int) and 0 <= id < model.tokenizer.vocab_size else None
    return model.tokenizer.eod_id if marker == "eos" else model.tokenizer.bos_id


def _chosen_id(key: str, token: str | int, model: Model) -> int:
    id = token if isinstance(token, int) else model.id_of(token)
    if id is None or not 0 <= id < model.tokenizer.vocab_size:
        raise CorpusError(
            Key(key),
            f" {quoted([str(token)])} is not in this tokenizer. Give a token as the tokenizer spells it, "
            f"or an id below {model.tokenizer.vocab_size:,}.",
        )
    return id
