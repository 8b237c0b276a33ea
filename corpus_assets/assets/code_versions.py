"""For each step, a key of the settings that reach it. Unlike a stage's key, it needs no shard and no download."""

from contextlib import suppress
from typing import Any

from corpus_assets.config import CorpusConfig
from corpus_assets.errors import CorpusError
from corpus_assets.formats.exports import EXPORTS
from corpus_assets.hashing import key_of
from corpus_assets.pipeline.plan import recipe_of
from corpus_assets.pipeline.project import Project
from corpus_assets.pipeline.steps import COUNT, HISTOGRAM, MERGE, RAW_SHARD, TOKENIZE, export_step, split_steps
from corpus_assets.shards.chats import read_template
from corpus_assets.shards.encoding import PrepareTokenizer
from corpus_assets.sources.pins import NotPinned, Pins
from corpus_assets.tokenization.locating import locate
from corpus_assets.tokenization.settings import chat_settings

# Any other key of a corpus is taken to change its tokens, so a new one errs on the side of "unsynced".
_AFTER_TOKENS = {"splits", "export", "pack", "snapshot_every", "on_bad_record", "drop", "push_to", "report_examples"}


def code_versions(project: Project, name: str) -> dict[str, str]:
    """By step, and for "dataset" and "pushed"."""
    config, corpora = project.config.corpus(name), project.config.corpora
    upstream = project.upstream(name, *config.splits)
    recipes = {corpus: recipe_of(corpora[corpus]) for corpus, _ in upstream}
    tokens = [_token_settings(project, corpora[corpus], recipes[corpus]) for corpus in project.sources_of(name)]
    labels = [entry.source for split in config.splits.values() for entry in split.files if entry.source]
    selections = [
        (recipes[corpus]["splits"][split], recipes[corpus].get("drop"), [*corpora[corpus].holdouts(split).items()])
        for corpus, split in upstream
    ]
    settings: dict[str, object] = {
        RAW_SHARD.name: None,
        TOKENIZE.name: tokens,
        COUNT.name: (tokens, labels),
        HISTOGRAM.name: (tokens, selections, config.snapshot_every),
        MERGE.name: (tokens, selections),
        "dataset": (tokens, [*config.splits], recipes),
    }
    for layout in config.export:
        if config.pack and EXPORTS[layout].packs:
            settings[export_step(layout).name] = (tokens, selections, recipes[name]["pack"])
    if config.push_to:
        settings["pushed"] = config.push_to
    for step in split_steps(config):
        settings.setdefault(step.name, settings[MERGE.name])
    return {step: key_of(found)[:12] for step, found in settings.items()}


def _token_settings(project: Project, config: CorpusConfig, recipe: dict[str, Any]) -> dict[str, Any]:
    settings = {key: value for key, value in recipe.items() if key not in _AFTER_TOKENS}
    if config.transform:
        with suppress(CorpusError):
            settings["transform"] = config.transform.read(project.config.folder).key
    if config.chat and config.chat.template:
        with suppress(CorpusError):
            settings["template"] = read_template(project.config.folder, config.chat.template)
    assert config.tokenizer
    # A Hub tokenizer counts by its name. Its pin moves without a reload, after which no version would match again.
    with suppress(CorpusError, NotPinned):
        located = locate(config.tokenizer, project.config.folder, Pins({}, may_add=False))
        settings["tokenizer"] = PrepareTokenizer(located, config).key
        if config.chat and located.kind != "hub":
            settings["own_templates"] = chat_settings(located)
    return settings
