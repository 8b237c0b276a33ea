"""docs/splits.md done the obvious way, for the `bytes` tokenizer, with none of our code.

The doc leaves two things open. Where a text's hash falls is given by the caller, as `draws`. A mixture is fixed only
to within a document, so it is checked and not predicted.
"""

import itertools
import re
import struct
import unicodedata
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import xxhash

EOD, BOS = 256, 257


class Refused(Exception):
    """The build must fail."""


@dataclass(frozen=True, order=True)
class Document:
    file: str
    row: int
    text: str
    ids: tuple[int, ...]
    truncated: bool = False

    def cut(self, tokens):
        if tokens >= len(self.ids):
            return self
        return replace(self, ids=self.ids[:tokens], truncated=True)


@dataclass(frozen=True)
class Split:
    documents: list[Document]
    dropped: Counter


def splitmix64(word):
    word = (word + 0x9E3779B97F4A7C15) % 2**64
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    word = (word ^ word >> 27) * 0x94D049BB133111EB % 2**64
    return word ^ word >> 31


def shuffled(items, seed, text_of=lambda document: document.text):
    seen = Counter()

    def key(item):
        text, key = text_of(item), splitmix64(seed)
        for word in (*struct.unpack("<QQ", xxhash.xxh3_128_digest(text.encode())), seen[text]):
            key = splitmix64(key ^ word)
        seen[text] += 1
        return key

    return sorted(items, key=key)


def encoded(text, corpus):
    ids = [*text.encode()]
    if corpus.get("bos"):
        ids.insert(0, BOS)
    if corpus.get("eod", "none" if "chat" in corpus else "after") == "after":
        ids.append(EOD)
    if corpus.get("eod") == "before":
        ids.insert(0, EOD)
    return tuple(ids)


def exchange(text):
    """A prompt and a completion that make up the text, under a template that only joins the messages."""
    prompt, space, rest = text.partition(" ")
    return {"prompt": prompt, "completion": space + rest}


def mask_of(document, corpus):
    whole = encoded(document.text, corpus)
    untrained = sum(1 for _ in itertools.takewhile(lambda id: id >= EOD, whole)) + len(
        exchange(document.text)["prompt"]
    )
    return [int(place >= untrained) for place in range(len(document.ids))]


def tokens_in(documents):
    return sum(len(document.ids) for document in documents)


def texts_of(documents):
    return {document.text for document in documents}


def first_of_each(documents):
    firsts = {}
    for document in documents:
        firsts.setdefault(document.text, document)
    return [*firsts.values()]


def capped(documents, options):
    kept = []
    for document in documents[: options.get("max_documents")]:
        room = options.get("max_tokens", np.inf) - tokens_in(kept)
        if room > 0:
            kept.append(document.cut(room))
    return kept


UNSPACED = {"[\u3400-\u9fff]": 1, "[\u3040-\u30ff]": 0.5, "[\u0e00-\u0eff]": 0.25}


def words_of(text):
    """Each with how much of a word it is."""
    text = "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in text.replace("\xad", ""))
    text = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
    words = re.sub("|".join(UNSPACED), r" \g<0> ", text).split()
    return [(word, next((part for script, part in UNSPACED.items() if re.match(script, word)), 1)) for word in words]


def runs_of(item, count):
    """What a document must not hold. Nothing, if the item is unchecked."""
    words, runs = words_of(item), set()
    for start in range(len(words)):
        for stop in range(start + 1, len(words) + 1):
            if sum(part for _, part in words[start:stop]) >= count:
                runs.add(" ".join(word for word, _ in words[start:stop]))
                break
    if not runs and sum(part for _, part in words) >= 8:
        runs.add(" ".join(word for word, _ in words))
    return runs


def shares_words(text, items, count):
    spaced = f" {' '.join(word for word, _ in words_of(text))} "
    return any(f" {run} " in spaced for item in items for run in runs_of(item, count))


def is_clean(document, options, items):
    wanted = options.get("decontaminate")
    return not (wanted and shares_words(document.text, items, wanted.get("words", 13)))


def length_of(document):
    return sum(id < EOD for id in document.ids)


def is_full(documents, options):
    return len(documents) >= options.get("max_documents", np.inf) or (
        tokens_in(documents) >= options.get("max_tokens", np.inf)
    )


def pairs(name, documents, options):
    """The documents of each pair, by its prefix."""
    if "max_file_tokens" not in options:
        return {name: documents}
    groups = [[]]
    for document in documents:
        if groups[-1] and tokens_in([*groups[-1], document]) > options["max_file_tokens"]:
            groups.append([])
        groups[-1].append(document)
    return {f"{name}.{number:05}": group for number, group in enumerate(groups)}


@dataclass(frozen=True)
class Corpus:
    config: dict
    shards: dict[str, dict[str, list[str | None]]]
    """For each split with `files`, the texts of each file, in the order of reading."""
    draws: dict[str, float]
    """Each text's hash, as a number from 0 to 1."""
    loss: Callable[[str | None], str | None] = lambda text: "null" if text is None else None if text else "empty"
    """Why a row gives no document."""
    listed: set[str] = field(default_factory=set)
    """The texts of the rows that `drop` names."""
    items: list[str] = field(default_factory=list)
    """Of the benchmarks."""

    def split(self, name):
        options = self.config["splits"][name]
        owner = options["holdout"]["from"] if "holdout" in options else name
        files = [*self.shards[owner].items()]
        both = options, self.config["splits"][owner]
        stops_early = all("shuffle" not in o and o.keys() & {"max_tokens", "max_documents"} for o in both)
        for count in range(1, len(files) + 1):
            split = self._selected(name, owner, files[:count])
            if stops_early and is_full(split.documents, options):
                break
        if not split.documents:
            raise Refused(f"{name} has no documents")
        return split

    def _selected(self, name, owner, files):
        options = self.config["splits"][name]
        unwanted = {text for other in options.get("exclude", []) for text in texts_of(self.split(other).documents)}
        rows = [(file, row, text) for file, texts in files for row, text in enumerate(texts)]
        dropped = Counter(reason for _, _, text in rows if (reason := self.loss(text)))
        documents = [
            Document(file, row, text, encoded(text, self.config)) for file, row, text in rows if not self.loss(text)
        ]

        def keep(kept, reason):
            dropped[reason] += len(documents) - len(kept)
            return kept

        documents = keep([d for d in documents if "drop" not in self.config or d.text not in self.listed], "listed")
        documents = keep([d for d in documents if length_of(d) >= options.get("min_length", 0)], "too_short")
        documents = keep([d for d in documents if length_of(d) <= options.get("max_length", np.inf)], "too_long")
        documents = keep([d for d in documents if self._side(d.text, owner) == name], "holdout")
        documents = keep([d for d in documents if d.text not in unwanted], "excluded")
        documents = keep([d for d in documents if is_clean(d, options, self.items)], "contaminated")
        if options.get("dedup"):
            documents = keep(first_of_each(documents), "duplicate")
        if "shuffle" in options:
            documents = shuffled(documents, options["shuffle"])
        documents = keep(capped(documents, options), "past_cap")
        return Split(documents, +dropped)

    def _side(self, text, owner):
        taken = 0
        for name, options in self.config["splits"].items():
            if options.get("holdout", {}).get("from") == owner:
                taken += options["holdout"]["fraction"]
                if self.draws[text] < taken:
                    return name
        return owner

    def offered(self, name):
        """What a split gives a mixture."""
        documents = self.split(name).documents
        if self.config.get("eod", "after") == "after" or "chat" in self.config:
            return [replace(d, ids=encoded(d.text, self.config), truncated=False) for d in documents]
        return documents


def passing(documents, options, items):
    """What a mixture's own lengths and benchmarks leave of a source."""
    least, most = options.get("min_length", 0), options.get("max_length", np.inf)
    return [d for d in documents if least <= length_of(d) <= most and is_clean(d, options, items)]


def shares(options):
    total = sum(source["weight"] for source in options["mix"])
    return [options["max_tokens"] * source["weight"] / total for source in options["mix"]]


def usable(documents, options, unwanted, given):
    documents = [document for document in documents if document.text not in unwanted]
    if options.get("dedup"):
        return [document for document in first_of_each(documents) if document.text not in given]
    return documents


def mixture_may_run_out(options, offered, unwanted):
    """Whether a share needs more than its `max_epochs`, if the sources before it give all that they have."""
    given = set()
    for source, documents, share in zip(options["mix"], offered, shares(options), strict=True):
        if tokens_in(usable(documents, options, unwanted, given)) * source["max_epochs"] < share:
            return True
        given |= texts_of(documents)
    return False


def check_mixture(found, options, offered, unwanted):
    """`offered` has the documents of each source. No two sources may share a row."""
    assert tokens_in(found) == options["max_tokens"]
    whole = {(document.file, document.row): document for documents in offered for document in documents}
    uncut = [whole[document.file, document.row] for document in found]
    assert found == capped(uncut, options), "only the last document is cut"
    if "shuffle" in options:
        texts = [document.text for document in (uncut if found[-1] == uncut[-1] else uncut[:-1])]
        assert texts == shuffled(texts, options["shuffle"] + 2**32, str)
    longest, given = max(len(document.ids) for document in whole.values()), set()
    for source, documents, share in zip(options["mix"], offered, shares(options), strict=True):
        epoch = usable(documents, options, unwanted, given)
        taken = [document for document in uncut if document in documents]
        from_the_start = [*itertools.islice(itertools.cycle(epoch), len(taken))]
        if "shuffle" in options:
            assert sorted(taken) == sorted(from_the_start)
        else:
            assert taken == from_the_start
        assert len(taken) <= source["max_epochs"] * len(epoch)
        so_far = total = 0
        for document, original in zip(found, uncut, strict=True):
            total += len(document.ids)
            if original in documents:
                so_far += len(document.ids)
            if "shuffle" not in options:
                assert abs(so_far - total * share / options["max_tokens"]) <= 2 * longest, "evenly interleaved"
        assert abs(so_far - share) <= max(len(document.ids) for document in documents), "the share is met"
        given |= texts_of(taken)
