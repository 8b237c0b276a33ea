"""The lines to paste into a trainer. They name the build, never `latest`, which may move during a run."""

import re
import shlex
from pathlib import Path

from corpus_assets.formats.exports import EXPORTS
from corpus_assets.formats.exports.export import ROLES
from corpus_assets.formats.exports.tokenization import Tokenization
from corpus_assets.formats.manifest import Manifest, trained_tokens

# What nanoGPT takes the vocabulary to be when there is no meta.pkl.
_NANOGPT_VOCABULARY = 50_304


def trainer_lines(manifest: Manifest, folder: Path) -> dict[str, str]:
    """Each line under its caption."""
    splits, size = manifest["splits"], manifest["tokenizer"]["vocab_size"]

    def paths(*names: str) -> str:
        pairs = [pair for name in names for pair in splits[name]["pairs"]]
        weighted = [str(word) for pair in pairs for word in (pair["tokens"], folder / pair["prefix"])]
        return shlex.join(weighted if len(pairs) > 1 else weighted[1:])

    roles = {role: names for role, regex in ROLES.items() if (names := [n for n in splits if re.fullmatch(regex, n)])}
    lines = {}
    masked = [name for name, split in splits.items() if trained_tokens(split) < split["tokens"]]

    def unmasking(caption: str, *names: str) -> str:
        """For a trainer that reads only the pair."""
        return f"{caption} (ignores the mask, and trains on every token)" if {*names} & {*masked} else caption

    for name in masked:
        opened = f"corpus_assets.samples.open_build({str(folder)!r})"
        lines[f"PyTorch ({name})"] = f"{opened}.dataset({name!r}, seq_length=2048)"
    # Without validation data Megatron-LM crashes at its first evaluation, unless --eval-iters is 0.
    if "train" in roles and "valid" in roles:
        flags = " ".join(f"--{role}-data-path {paths(*names)}" for role, names in roles.items())
        lines[unmasking("Megatron", *roles["train"], *roles["valid"])] = flags
    for name in splits:
        if name == "train" or not any(name in names for names in roles.values()) or "train" not in roles:
            caption = "Megatron" if len(splits) == 1 else f"Megatron, {name} only"
            lines[unmasking(caption, name)] = f"--data-path {paths(name)} --split 100,0,0 --eval-iters 0"
    if manifest["dtype"] == "uint16" and {"train.bin", "val.bin"} <= manifest["outputs"].keys():
        caption = "nanoGPT" if size <= _NANOGPT_VOCABULARY else f"nanoGPT, with its vocab_size raised to {size:,}"
        lines[unmasking(caption, "train", "val")] = f"python train.py {shlex.quote(f'--dataset={folder}')}"
    for layout in manifest["recipe"]["export"]:
        for name, split in splits.items():
            tokenization = Tokenization.of(manifest, has_masks="trained_tokens" in split["pairs"][0])
            found = EXPORTS[layout].lines(tokenization, folder / layout, manifest["corpus"], name)
            lines |= {f"{trainer} ({name})": line for trainer, line in found.items()}
    return lines
