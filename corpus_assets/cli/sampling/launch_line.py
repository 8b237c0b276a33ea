"""Sorts the words of a pasted launch line into those that `sample` uses, refuses and passes over."""

import difflib
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from corpus_assets.cli.sampling.trainer_flags import REFUSED, REFUSED_IN_EVALUATION, is_harmless, refusal
from corpus_assets.errors import CorpusError

# Word processors turn two hyphens into a dash.
_FLAG = re.compile(r"[-\u2013\u2014]+[A-Za-z]")
_LAUNCHER = re.compile(r"\w+=.*|(.*/)?(python[\d.]*|torchrun|deepspeed|srun|mpirun|mpiexec|env|uv|.*\.py)")
_OTHER_DATASETS = re.compile(r"bert|t5|t0|ul2|retro|ict(?![a-z])|vision|vit(?![a-z])|vlm")
# By difflib's measure, one wrong letter in --seed leaves 0.83.
_NEAR = 0.8


@dataclass(frozen=True)
class LaunchLine:
    words: list[str]
    """For the command's own parser."""
    flags: list[str]
    """All that were given."""
    passed_over: list[str]
    unknown: list[str]
    """Among those passed over."""
    is_whole: bool
    """Whether it is a trainer's line, and not a few flags picked from one."""
    is_neox: bool


def read_line(words: Sequence[str], own: Collection[str]) -> LaunchLine:
    before, script, after = _around_script(words, own)
    is_neox = script == "deepy.py"
    if is_neox:
        from corpus_assets.cli.sampling.neox_config import as_flags

        configured, after = as_flags(after)
        before = [*configured, *before]
    elif _OTHER_DATASETS.search(script):
        raise CorpusError(f"{script} does not draw GPT's samples, and only those are reproduced.")
    kept, flags, unknown, is_kept = [], [], [], True
    for word in (*before, *after):
        if _FLAG.match(word):
            flags.append(flag := word.partition("=")[0])
            is_kept = flag in own
            if flag in REFUSED:
                raise refusal(flag)
            if not (is_kept or flag in REFUSED_IN_EVALUATION or is_harmless(flag)):
                _refuse_near_miss(flag, own)
                unknown.append(flag)
        if is_kept:
            kept.append(word)
    passed_over = [flag for flag in flags if flag not in own]
    return LaunchLine(kept, flags, passed_over, unknown, bool(script) or "--num-layers" in flags, is_neox)


def _around_script(words: Sequence[str], own: Collection[str]) -> tuple[list[str], str, list[str]]:
    """Leaves out the launcher and its flags, which stand before the script."""
    script = next((n for n, word in enumerate(words) if word.endswith(".py") and not _FLAG.match(word)), None)
    if script is None:
        return [*words], "", []
    start = next(n for n, word in enumerate(words) if _LAUNCHER.fullmatch(word) and "--flavor" not in words[:n][-1:])
    if misplaced := [word for word in words[start:script] if word.partition("=")[0] in own]:
        raise CorpusError(f"{misplaced[0]} stands among the flags of {words[start]}. Move it to the end of the line.")
    return [*words[:start]], PurePath(words[script]).name, [*words[script + 1 :]]


def _refuse_near_miss(flag: str, own: Collection[str]) -> None:
    plain, weighty = "--" + flag.lstrip("-\u2013\u2014").lower().replace("_", "-"), [*own, *REFUSED]
    near = difflib.get_close_matches(plain, weighty, 1, _NEAR) or [name for name in weighty if name.startswith(plain)]
    if near:
        raise CorpusError(
            f"{flag} is not a flag that this command knows. Did you mean {near[0]}? "
            "If it is the trainer's own and leaves the samples alone, leave it out."
        )
