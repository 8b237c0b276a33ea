"""The schema of `corpora.yaml`."""

import datetime
import fnmatch
import graphlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import pydantic
from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag, field_validator

from corpus_assets.display import quoted
from corpus_assets.errors import CorpusError
from corpus_assets.formats.exports import EXPORTS
from corpus_assets.machine import CLUSTER_VARIABLE, usable_cores
from corpus_assets.readers.options import DEFAULT_DOCUMENT_LIMIT, LARGEST_DOCUMENT_LIMIT
from corpus_assets.rows.transform import Transform, read_transform
from corpus_assets.schema import Section, parse
from corpus_assets.sources.files import LAYOUTS, scheme_of
from corpus_assets.sources.schemes import check_build_address

CONFIG_VARIABLE = "CORPUS_ASSETS_CONFIG"
CONFIG_NAME = "corpora.yaml"
LOCK_NAME = "corpora.lock"
MIXTURE_KEYS = {"splits", "export", "pack", "snapshot_every", "report_examples"}
"""Those that decide a mixture's build."""
RECIPES = Path(__file__).parent / "recipes"


def _check_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", name):
        raise ValueError("a name starts with a letter or digit and holds only letters, digits, _ and -")
    return name


def _check_destination(url: str) -> str:
    try:
        check_build_address(url)
    except CorpusError as error:
        raise ValueError(str(error)) from None
    return url


def _not_boolean(value: Any) -> Any:
    # Pydantic would read `true` as 1.
    if isinstance(value, bool):
        raise ValueError(f"write a number here, not {str(value).lower()}")
    return value


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _tokenizer_form(value: Any) -> str:
    if isinstance(value, dict):
        return "<ranks>" if value.keys() & {"ranks", "pattern"} else "<merges>"
    return "<ranks>" if isinstance(value, RankFile) else "<merges>" if isinstance(value, VocabAndMerges) else "<name>"


Name = Annotated[str, AfterValidator(_check_name)]
Text = Annotated[str, Field(min_length=1)]
Whole = Annotated[int, BeforeValidator(_not_boolean), Field(ge=0)]
Count = Annotated[int, BeforeValidator(_not_boolean), Field(gt=0)]
Amount = Annotated[float, BeforeValidator(_not_boolean), Field(gt=0, allow_inf_nan=False)]
Token = Annotated[pydantic.StrictInt | pydantic.StrictStr, BeforeValidator(_not_boolean)]
OneOrMore = BeforeValidator(_as_list)
if TYPE_CHECKING:
    Export = str
    Format = str
else:
    Export = Literal[*EXPORTS]
    Format = Literal[*LAYOUTS]


class VocabAndMerges(Section):
    vocab: Text
    merges: Text


class RankFile(Section):
    ranks: Text
    pattern: Text
    special_tokens: dict[str, Whole]


TokenizerSetting = Annotated[
    Annotated[Text, Tag("<name>")] | Annotated[VocabAndMerges, Tag("<merges>")] | Annotated[RankFile, Tag("<ranks>")],
    Discriminator(_tokenizer_form),
]


class Glob(Section):
    glob: Text
    source: str | None = None


class Holdout(Section):
    origin: Name = Field(alias="from")
    fraction: Amount = Field(lt=1)


class Ingredient(Section):
    origin: str = Field(alias="from")
    weight: Amount | None = None
    max_epochs: Amount = 1

    @property
    def corpus(self) -> str:
        return self.origin.partition("/")[0]

    @property
    def split(self) -> str:
        return self.origin.partition("/")[2]


Globs = Annotated[
    tuple[Annotated[Glob, BeforeValidator(lambda g: g if isinstance(g, dict | Glob) else {"glob": g})], ...], OneOrMore
]


class Drop(Section):
    listed_in: Annotated[tuple[Text, ...], OneOrMore] = Field(min_length=1)
    field: Text | None = None


class Decontaminate(Section):
    files: Globs = Field(min_length=1)
    fields: Annotated[tuple[Text, ...], OneOrMore, AfterValidator(lambda f: tuple(dict.fromkeys(f)))] = Field(
        ("text",), min_length=1
    )
    words: Count = Field(13, le=200)
    format: Format | None = None
    separator: Text = "line"


class SplitConfig(Section):
    files: Globs = ()
    ignore: Annotated[tuple[Text, ...], OneOrMore] = ()
    holdout: Holdout | None = None
    mix: tuple[Ingredient, ...] = ()
    exclude: Annotated[tuple[Text, ...], OneOrMore] = ()
    min_length: Whole | None = None
    max_length: Count | None = None
    decontaminate: Decontaminate | None = None
    dedup: bool = False
    shuffle: Annotated[Whole, Field(lt=2**32)] | None = None
    max_tokens: Count | None = None
    max_documents: Count | None = None
    max_file_tokens: Count | None = None

    def mistakes(self) -> Iterator[str]:
        if len([origin for origin in (self.files, self.holdout, self.mix) if origin]) != 1:
            yield ('a split needs exactly one of "files", "holdout" and "mix"')
        if self.max_length and (self.min_length or 0) > self.max_length:
            raise ValueError('"min_length" is over "max_length", which leaves nothing. Change one of them.')
        if self.ignore and not self.files:
            yield ('"ignore" goes with "files"')
        weighted = {part.weight is not None for part in self.mix}
        if self.mix and self.max_documents:
            yield 'a mix takes its budget from "max_tokens". Remove "max_documents".'
        elif weighted == {True} and self.max_tokens is None:
            yield 'a mix takes its budget from "max_tokens". Add that key, or remove the weights to take all.'
        elif False in weighted and (True in weighted or self.max_tokens or any(p.max_epochs != 1 for p in self.mix)):
            yield 'give every source a "weight". Only a mix without weights, "max_tokens" and "max_epochs" takes all.'


class TransformConfig(Section):
    function: Text
    columns: Annotated[tuple[Text, ...], Field(min_length=1), OneOrMore] | None = None
    version: Text | None = None

    @field_validator("function")
    @classmethod
    def _check_function(cls, function: str) -> str:
        if not re.fullmatch(r".+\.py:\w+", function):
            raise ValueError("write FILE.py:FUNCTION, such as clean.py:strip_boilerplate")
        return function

    def read(self, folder: Path) -> Transform:
        return read_transform(self.function, self.columns, self.version, folder)


class Pack(Section):
    length: Count = Field(ge=2, le=1 << 22)
    long: Literal["split", "truncate", "drop"] | None = None
    """By default text is split, and a conversation is dropped."""


class ChatConfig(Section):
    field: Text | None = None
    prompt: Text | None = None
    completion: Text | None = None
    system: Text | None = None
    tools: Text = "tools"
    template: Text | None = None
    train_on: Literal["assistant", "last", "all"] = "assistant"
    date: datetime.date = datetime.date(2024, 7, 26)
    variables: dict[str, pydantic.JsonValue] | None = None

    @property
    def fields(self) -> dict[str, str]:
        """The row's field for each part of a conversation."""
        fields = {
            "messages": None if self.prompt or self.completion else self.field or "messages",
            "prompt": self.prompt or "prompt",
            "completion": self.completion or "completion",
            "system": self.system,
            "tools": self.tools,
            "variables": "chat_template_kwargs",
        }
        return {part: field for part, field in fields.items() if field}

    def mistakes(self) -> Iterator[str]:
        if self.field and (self.prompt or self.completion):
            yield '"prompt" and "completion" take the place of "field". Remove one or the other.'


def _as_chat(value: Any) -> Any:
    if isinstance(value, bool):
        return {} if value else None
    return {"field": value} if isinstance(value, str) else value


class CorpusConfig(Section):
    tokenizer: TokenizerSetting | None = None
    eod: Literal["after", "before", "none"] = "after"
    eod_token: Token | None = None
    bos: bool = False
    bos_token: Token | None = None
    add_special_tokens: bool | None = None
    parse_special_tokens: bool | None = None
    chat: Annotated[ChatConfig | None, BeforeValidator(_as_chat)] = None
    text_field: Text = "text"
    id_field: Text = "id"
    source_field: Text = "source"
    where: Text | None = None
    text: Text | None = None
    transform: Annotated[
        TransformConfig | None, BeforeValidator(lambda t: {"function": t} if isinstance(t, str) else t)
    ] = None
    format: Format | None = None
    separator: Text | None = None
    keep_empty: bool = False
    on_bad_record: Literal["fail", "skip"] = "fail"
    max_document_bytes: Count = Field(DEFAULT_DOCUMENT_LIMIT, le=LARGEST_DOCUMENT_LIMIT)
    drop: Drop | None = None
    keep_raw: bool = True
    snapshot_every: Count = 1_000_000
    report_examples: bool | None = None
    schedule: Text | None = None
    push_to: Annotated[Text, AfterValidator(_check_destination)] | None = None
    export: Annotated[tuple[Export, ...], OneOrMore, AfterValidator(lambda e: tuple(dict.fromkeys(e)))] = ()
    pack: Annotated[
        Pack | None, BeforeValidator(lambda p: p if p is None or isinstance(p, dict | Pack) else {"length": p})
    ] = None
    splits: dict[Name, SplitConfig] = Field(min_length=1)

    def model_post_init(self, _context: Any) -> None:
        # A chat template writes its own markers.
        if self.chat and "eod" not in self.model_fields_set:
            vars(self)["eod"] = "none"

    @property
    def is_mixture(self) -> bool:
        return any(split.mix for split in self.splits.values())

    def owner(self, split: str) -> str:
        """The split that lists the files which `split` draws on."""
        holdout = self.splits[split].holdout
        return holdout.origin if holdout else split

    def holdouts(self, split: str) -> dict[str, float]:
        """The fractions carved out of `split`, in the order written."""
        return {n: s.holdout.fraction for n, s in self.splits.items() if s.holdout and s.holdout.origin == split}

    def stops_early(self, split: str) -> bool:
        """Whether a cap can leave the split's later files unneeded."""
        both = self.splits[split], self.splits[self.owner(split)]
        return all((s.max_tokens or s.max_documents) and s.shuffle is None for s in both)

    def mistakes(self) -> Iterator[str]:
        if not self.is_mixture:
            if self.tokenizer is None:
                yield ('the key "tokenizer" is missing. Add one, such as "tokenizer: gpt2".')
        elif not all(split.mix for split in self.splits.values()):
            yield ('in a mixture every split is a "mix". Put files and holdouts in the corpora it draws on.')
        elif misplaced := self.model_fields_set - {*MIXTURE_KEYS, "schedule", "push_to"}:
            yield (f"a mixture takes {quoted(sorted(misplaced))} from the corpora it draws on. Remove it.")
        if self.text and self.text_field != "text":
            yield '"text" takes the place of "text_field". Remove one of them.'
        if self.pack and not any(EXPORTS[layout].packs for layout in self.export):
            yield '"pack" shapes only the parquet export. Add parquet to "export", or remove "pack".'
        if self.chat and (self.text or self.text_field != "text"):
            yield '"chat" takes the place of "text_field" and "text". Remove one or the other.'
        if self.chat and self.transform and "messages" not in self.chat.fields:
            yield 'a "transform" returns the whole conversation. Remove "prompt" and "completion" from "chat".'
        yield from self._wrong_references()

    def _wrong_references(self) -> Iterator[str]:
        for name, split in self.splits.items():
            for key, others in (("exclude", split.exclude), ("holdout.from", [self.owner(name)])):
                if unknown := [other for other in others if other not in self.splits]:
                    yield (f"splits.{name}.{key} names {quoted(unknown)}; this corpus has {quoted([*self.splits])}")
            if split.holdout and self.owner(name) in self.splits and not self.splits[self.owner(name)].files:
                yield (f'splits.{name}.holdout.from must name a split that has "files"')
            if sum(self.holdouts(name).values()) >= 1:
                yield (f'the holdouts from "{name}" leave it nothing. Their fractions must sum to under 1.')
        yield from _cycles("exclude", {name: list(split.exclude) for name, split in self.splits.items()})


class Settings(Section):
    output: Text = "data"
    workers: Count | None = None
    cluster: Text | None = None
    corpora: dict[Name, CorpusConfig] = Field(min_length=1)

    @field_validator("output")
    @classmethod
    def _check_output(cls, output: str) -> str:
        if scheme_of(output):
            raise ValueError("this must be a local folder, not a URL. Build locally, and set push_to on each corpus.")
        return output

    def mistakes(self) -> Iterator[str]:
        # Dagster's own names have _ for -, and some file systems ignore case.
        if len({name.replace("-", "_").lower() for name in self.corpora}) < len(self.corpora):
            yield ("two corpora have names that differ only in case or in - and _. Rename one.")
        known = [f"{name}/{split}" for name, corpus in self.corpora.items() for split in corpus.splits]
        draws_on: dict[str, list[str]] = {}
        for name, corpus in self.corpora.items():
            for split_name, split in corpus.splits.items():
                if unknown := [part.origin for part in split.mix if part.origin not in known]:
                    yield (
                        f"corpora.{name}.splits.{split_name}.mix names {quoted(unknown)}. "
                        f"Write CORPUS/SPLIT, one of {quoted(known)}."
                    )
                draws_on.setdefault(name, []).extend(part.corpus for part in split.mix)
        yield from _cycles("mix", draws_on)


def _cycles(key: str, edges: dict[str, list[str]]) -> Iterator[str]:
    try:
        graphlib.TopologicalSorter(edges).prepare()
    except graphlib.CycleError as error:
        yield f'"{key}" forms a cycle: {" → ".join(error.args[1])}. Remove one of these.'


class Config:
    """Settings, and the folder that their relative paths start from."""

    def __init__(self, settings: Settings, path: Path, *, is_demo: bool = False) -> None:
        self.path = path
        self.is_demo = is_demo
        self.corpora = settings.corpora
        self.folder = path.parent
        self.lock = self.folder / LOCK_NAME
        self.output = Path(os.path.normpath(self.folder / os.path.expanduser(settings.output)))
        self._workers = settings.workers
        self.cluster = os.environ.get(CLUSTER_VARIABLE) or settings.cluster

    @property
    def workers(self) -> int:
        return self._workers or usable_cores()

    def matching(self, patterns: Sequence[str]) -> list[str]:
        """The corpora that these names or globs stand for; all, if there are none."""
        found = []
        for pattern in patterns or ["*"]:
            if not (names := fnmatch.filter(self.corpora, pattern)):
                self.corpus(pattern)
            found += names
        return [*dict.fromkeys(found)]

    def destination(self, name: str) -> str | None:
        """A corpus's `push_to`, with a relative folder taken from the config's."""
        url = self.corpus(name).push_to
        return str(self.folder / os.path.expanduser(url)) if url and not scheme_of(url) else url

    def corpus(self, name: str) -> CorpusConfig:
        if name not in self.corpora:
            raise CorpusError(f"There is no corpus {quoted([name])}. The config has {quoted([*self.corpora])}.")
        return self.corpora[name]


def config_path(given: Path | None = None) -> Path:
    return Path(os.path.abspath(given or os.environ.get(CONFIG_VARIABLE) or CONFIG_NAME))


def load_config(given: Path | None = None) -> Config:
    """The demo stands in only when no file is named and there is no `./corpora.yaml`."""
    path = config_path(given)
    is_demo = not (given or os.environ.get(CONFIG_VARIABLE) or os.path.lexists(path))
    return Config(_read_settings(RECIPES / "demo.yaml" if is_demo else path), path, is_demo=is_demo)


def parse_tokenizer(text: str) -> str | VocabAndMerges | RankFile:
    return parse(text, "--tokenizer", pydantic.TypeAdapter(TokenizerSetting))


def _read_settings(path: Path) -> Settings:
    try:
        return parse(path.read_bytes(), str(path), pydantic.TypeAdapter(Settings))
    except OSError as error:
        raise CorpusError(f"{path}: {error.strerror}. Check --config and ${CONFIG_VARIABLE}.") from None
