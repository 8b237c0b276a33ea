"""Random histories of a project. After each step the build must equal a naive one, and one from scratch.

A failure's captured output lists the steps that led to it. Only the moment of a kill is not fixed by the seed.
"""

import json
import os
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support import naive
from support.chats import masks_in
from support.workspace import Workspace, read_pair, sentences

TEXTS = sentences(80, words=5)
HOLDOUTS = ("held", "spare")


@pytest.fixture(scope="module")
def draws(tmp_path_factory):
    """The tenth in which each text's hash falls, as a build with nine holdouts shows it."""
    space = Workspace(tmp_path_factory.mktemp("draws"))
    space.write("all.jsonl", TEXTS)
    tenths = {f"tenth{n}": {"holdout": {"from": "tenth9", "fraction": 0.1}} for n in range(9)}
    space.configure(tenths | {"tenth9": "all.jsonl"})
    space.cli("build", "--config", space.folder / "corpora.yaml")
    return {text: (n + 0.5) / 10 for n in range(10) for text in space.texts(f"tenth{n}")}


def url_of(text):
    return f"https://example.org/{(text or '').partition(' ')[0]}"


def row_of(text):
    return {"text": text, "url": url_of(text)} | (
        {"prompt": None, "completion": None} if text is None else naive.exchange(text)
    )


class History:
    """A corpus `c` whose splits read train/ and val/, and a corpus `mixed` that draws on them."""

    def __init__(self, space, seed, draws):
        self.space, self.dice, self.draws = space, random.Random(seed), draws
        self.files = {}
        self.splits = {"train": {"files": "train/*"}, "val": {"files": "val/*"}}
        self.corpora = {"c": {"tokenizer": "bytes", "splits": self.splits}}
        # A split excludes only those before it here, so there is no cycle.
        self.ranks = self.dice.sample(["train", "val", *HOLDOUTS], 4)
        self.finished = {}
        for folder in ("train", "train", "train", "val", "val"):
            self.write(self.new_name(folder), self.some_texts() + self.dice.sample(TEXTS, 6))
        space.write("joining.jinja", "{% for message in messages %}{{ message.content }}{% endfor %}")
        self.edit_list()
        self.edit_transform()
        self.edit_benchmark()
        self.change_mixture()
        space.configure_all(self.corpora)

    def some_texts(self):
        return self.dice.choices([*TEXTS, *TEXTS[:8] * 6, *["", None] * 4], k=self.dice.choice([2, 12, 25]))

    def new_name(self, folder, ending=None):
        taken = {int(Path(name).stem) for name in self.files}
        number = self.dice.choice([number for number in range(len(taken) + 20) if number not in taken])
        return f"{folder}/{number}{ending or self.dice.choice(['.jsonl', '.parquet'])}"

    def write(self, name, texts):
        self.files[name] = texts
        self.space.write(name, [*map(row_of, texts)])

    def shards(self, folder):
        names = [name for name in self.files if name.startswith(folder)]
        return {name: self.files[name] for name in sorted(names, key=lambda name: int(Path(name).stem))}

    def any_file(self):
        return self.dice.choice([*self.files])

    def spare_files(self):
        return [name for folder in ("train", "val") if len(self.shards(folder)) > 1 for name in self.shards(folder)]

    def any_split(self):
        return self.splits[self.dice.choice(["train", *self.splits])]

    def toggle(self, options, key, value):
        if key in options and self.dice.random() < 0.6:
            del options[key]
        else:
            options[key] = value

    def add_shard(self):
        texts = self.some_texts() if self.dice.random() < 0.8 else self.files[self.any_file()]
        self.write(self.new_name(self.dice.choice(["train", "val"])), texts)

    def edit_shard(self):
        name = self.any_file()
        self.write(name, self.files[name][1:] + self.some_texts()[:3])

    def reorder_shard_and_keep_its_mtime(self):
        name = self.any_file()
        before = os.stat(name)
        self.write(name, self.files[name][::-1])
        os.utime(name, ns=(before.st_atime_ns, before.st_mtime_ns))

    def touch_shard(self):
        os.utime(self.any_file())

    def rename_shard(self):
        old = self.any_file()
        folder = self.dice.choice(["train", "val"]) if old in self.spare_files() else Path(old).parent
        new = self.new_name(folder, Path(old).suffix)
        os.rename(old, new)
        self.files[new] = self.files.pop(old)

    def delete_shard(self):
        if names := self.spare_files():
            name = self.dice.choice(names)
            os.remove(name)
            del self.files[name]

    def change_holdout(self):
        name = self.dice.choice(HOLDOUTS)
        holdout = {"from": "train", "fraction": self.dice.choice([0.2, 0.3, 0.4])}
        self.toggle(self.splits, name, self.splits.get(name, {}) | {"holdout": holdout})
        for options in self.splits.values():
            if "exclude" in options:
                options["exclude"] = [other for other in options["exclude"] if other in self.splits]

    def change_exclude(self):
        names = [name for name in self.ranks if name in self.splits]
        place = self.dice.randrange(1, len(names))
        self.toggle(self.splits[names[place]], "exclude", self.dice.sample(names[:place], self.dice.randint(1, place)))

    def change_dedup(self):
        self.toggle(self.any_split(), "dedup", True)

    def change_shuffle(self):
        self.toggle(self.any_split(), "shuffle", self.dice.randrange(3))

    def change_max_tokens(self):
        self.toggle(self.any_split(), "max_tokens", self.dice.randint(1, 500))

    def change_max_documents(self):
        self.toggle(self.any_split(), "max_documents", self.dice.randint(1, 25))

    def change_max_file_tokens(self):
        self.toggle(self.any_split(), "max_file_tokens", self.dice.choice([25, 100, 300]))

    def change_lengths(self):
        key, least, most = self.dice.choice([("min_length", 5, 20), ("max_length", 20, 40)])
        self.toggle(self.any_split(), key, self.dice.randint(least, most))

    def change_drop(self):
        self.toggle(self.corpora["c"], "drop", {"listed_in": "list.txt", "field": "url"})

    def edit_list(self):
        self.listed = self.dice.sample(TEXTS, 12)
        self.space.write("list.txt", "".join(f"{url_of(text)}\n" for text in self.listed))

    def change_decontaminate(self):
        self.toggle(self.any_split(), "decontaminate", {"files": "evals.jsonl", "words": self.dice.randint(2, 4)})

    def edit_benchmark(self):
        self.items = ["A B C D", *(text.upper() for text in self.dice.sample(TEXTS, 5))]
        self.space.write("evals.jsonl", self.items)

    def change_where(self):
        self.toggle(self.corpora["c"], "where", "NOT ends_with(url, '3')")

    def change_chat(self):
        for key in ("text", "transform"):
            self.corpora["c"].pop(key, None)
        self.toggle(self.corpora["c"], "chat", {"template": "joining.jinja"})

    def change_text(self):
        self.corpora["c"].pop("chat", None)
        self.toggle(self.corpora["c"], "text", "CASE WHEN NOT ends_with(url, '4') THEN text END")

    def change_transform(self):
        self.corpora["c"].pop("chat", None)
        self.toggle(self.corpora["c"], "transform", "clean.py:clean")

    def edit_transform(self):
        self.unwanted_digit = self.dice.choice("56789")
        body = f"None if row['url'].endswith('{self.unwanted_digit}') else row['text'] or ''"
        self.space.write("clean.py", f"def clean(row):\n    return {body}\n")

    def loss(self, text):
        """Why a row gives no document, if it doesn't."""
        options, digit = self.corpora["c"], url_of(text)[-1]
        if "where" in options and digit == "3":
            return "filtered"
        if "chat" in options and not text:
            return "absent" if text is None else "nothing_to_train"
        if "text" in options and (digit == "4" or text is None):
            return "null"
        if "transform" in options and digit == self.unwanted_digit:
            return "transformed_away"
        if text is None and "transform" not in options:
            return "null"
        return None if text else "empty"

    def change_markers(self):
        self.corpora["c"] |= {"eod": self.dice.choice(["after", "before", "none"]), "bos": self.dice.random() < 0.4}

    def change_mixture(self):
        mix = [
            {"from": f"c/{name}", "weight": self.dice.randint(1, 4), "max_epochs": self.dice.choice([2, 999, 999, 999])}
            for name in self.dice.sample(["train", "val"], 2)
        ]
        choices = {"dedup": True, "shuffle": self.dice.randrange(3), "max_file_tokens": 200, "exclude": ["val"]}
        choices |= {"min_length": 10, "decontaminate": {"files": "evals.jsonl", "words": 3}}
        train = {key: value for key, value in choices.items() if self.dice.random() < 0.4}
        splits = {"train": train | {"mix": mix, "max_tokens": self.dice.randint(50, 900)}}
        if "exclude" in train:
            splits = {"val": {"mix": [{"from": "c/val", "weight": 1, "max_epochs": 999}], "max_tokens": 40}} | splits
        self.corpora["mixed"] = {"splits": splits}

    def builds(self):
        return {*self.space.folder.glob("data/*/builds/*")}

    def gc(self):
        before = self.builds()
        self.space.cli("gc")
        assert self.builds() == before

    def gc_builds(self):
        before = {name: published(self.space, name) for name in self.corpora}
        self.space.cli("gc", "--keep-builds", self.dice.randint(1, 2))
        assert {name: published(self.space, name) for name in self.corpora} == before

    def kill_build(self):
        """Gives a build work, and kills it once it has been seen to change the output folder a few times."""
        self.change_markers()
        self.write(self.new_name("train"), self.some_texts())
        self.space.configure_all(self.corpora)
        before, changes = published(self.space, "c"), self.dice.randint(1, 25)
        seen = [*os.walk("data")]
        with self.space.start("corpus-assets", "build", stdout=subprocess.DEVNULL) as process:
            while changes and process.poll() is None:
                if (now := [*os.walk("data")]) != seen:
                    seen, changes = now, changes - 1
            process.kill()
        print(f"  the build ended with {process.returncode}")
        if published(self.space, "c") != before:
            self.check_splits(self.model())

    ACTIONS = (
        *(add_shard, edit_shard, reorder_shard_and_keep_its_mtime, touch_shard, rename_shard, delete_shard),
        *(change_holdout, change_exclude, change_dedup, change_shuffle, change_max_tokens, change_max_documents),
        *(change_max_file_tokens, change_markers, change_mixture, gc, gc_builds, kill_build),
        *(change_lengths, change_drop, edit_list, change_decontaminate, edit_benchmark),
        *(change_where, change_text, change_transform, edit_transform, change_chat),
    )

    def run(self, rounds, build_chance):
        """A round takes every action once. Now and then several come between builds, or the mixture waits."""
        self.check()
        for _ in range(rounds):
            for action in self.dice.sample(self.ACTIONS, len(self.ACTIONS)):
                print(action.__name__)
                action(self)
                self.space.configure_all(self.corpora)
                if self.dice.random() < build_chance:
                    self.check(with_mixture=action is History.change_mixture or self.dice.random() < 0.3)
        self.check()

    def model(self):
        shards = {folder: self.shards(folder) for folder in ("train", "val")}
        return naive.Corpus(self.corpora["c"], shards, self.draws, self.loss, set(self.listed), self.items)

    def check(self, with_mixture=True):
        print(f"  building {json.dumps(self.corpora)}")
        model = self.model()
        scratch = Workspace(self.space.folder / "scratch")
        shutil.rmtree(scratch.folder, ignore_errors=True)
        for folder in ("train", "val"):
            shutil.copytree(folder, scratch.folder / folder)
        for name in ("list.txt", "evals.jsonl", "clean.py", "joining.jinja"):
            shutil.copy(name, scratch.folder)
        scratch.configure_all(self.corpora)
        try:
            for name in self.splits:
                model.split(name)
        except naive.Refused:
            assert "no documents" in self.refusal("c")
            self.splits.clear()
            self.splits.update(train={"files": "train/*"}, val={"files": "val/*"})
            for folder in self.splits:
                self.write(self.new_name(folder), self.dice.sample(TEXTS, 5))
            self.space.configure_all(self.corpora)
            return self.check()
        self.build("c", scratch)
        self.check_splits(model)
        if with_mixture:
            self.check_mixture(model, scratch)
        for folder in self.builds():
            files = {
                path.name: path.read_bytes() for path in folder.glob("*.*") if path.suffix in (".bin", ".idx", ".mask")
            }
            assert self.finished.setdefault(folder, files) == files, "a finished build never changes"

    def build(self, corpus, scratch):
        before, status = published(self.space, corpus), self.space.status(corpus)["dataset"]
        self.space.cli("build", corpus)
        after = published(self.space, corpus)
        assert (status == "done") == (after == before), f"status said {status}"
        assert self.space.status(corpus)["dataset"] == "done"
        scratch.cli("build", corpus, "--config", scratch.folder / "corpora.yaml")
        assert after == published(scratch, corpus)

    def refusal(self, corpus):
        before = published(self.space, corpus)
        error = self.space.cli("build", corpus, status=1).err
        assert published(self.space, corpus) == before
        print(f"  refused: {error}")
        return error

    def documents(self, corpus, name):
        """What a split holds, once its pairs, origins and counts are seen to agree."""
        facts, folder = self.space.manifest(corpus)["splits"][name], Path("data", corpus, "latest")
        pairs = {pair["prefix"]: read_pair(folder / pair["prefix"]) for pair in facts["pairs"]}
        documents = []
        sequences = [ids for pair in pairs.values() for ids in pair]
        for ids, origin in zip(sequences, self.space.origins(name, corpus), strict=True):
            file, row = origin["file"], origin["row"]
            assert (origin["corpus"], origin["length"]) == ("c", sum(id < naive.EOD for id in ids))
            documents.append(naive.Document(file, row, self.files[file][row], tuple(ids), origin["truncated"]))
        expected = naive.pairs(name, documents, self.corpora[corpus]["splits"][name])
        assert pairs == {prefix: [[*document.ids] for document in pair] for prefix, pair in expected.items()}
        assert (facts["documents"], facts["tokens"]) == (len(documents), naive.tokens_in(documents))
        assert facts["text_bytes"] == sum(len(document.text.encode()) for document in documents)
        if "chat" in self.corpora["c"]:
            masks = [naive.mask_of(document, self.corpora["c"]) for document in documents]
            assert [mask for prefix in pairs for mask in masks_in(folder / prefix)] == masks
            assert facts["trained_tokens"] == sum(map(sum, masks))
        else:
            assert not [*folder.glob("*.mask")]
        return documents

    def check_splits(self, model):
        splits = self.space.manifest()["splits"]
        assert splits.keys() == self.splits.keys()
        for name, facts in splits.items():
            expected = model.split(name)
            assert self.documents("c", name) == expected.documents, name
            assert facts["dropped"] == dict(expected.dropped), name
            assert facts["rows_read"] == len(expected.documents) + expected.dropped.total(), name

    def check_mixture(self, model, scratch):
        splits = self.corpora["mixed"]["splits"]
        offered = {
            name: [
                naive.passing(model.offered(source["from"].removeprefix("c/")), options, self.items)
                for source in options["mix"]
            ]
            for name, options in splits.items()
        }
        unwanted = set()
        if "val" in splits:
            unwanted = naive.texts_of(naive.capped(offered["val"][0], splits["val"]))
        if naive.mixture_may_run_out(splits["train"], offered["train"], unwanted) and not can_build(scratch, "mixed"):
            assert re.search("the share of c/|no documents left to mix", self.refusal("mixed"))
            self.change_mixture()
            return self.space.configure_all(self.corpora)
        self.build("mixed", scratch)
        for name, options in splits.items():
            excluded = unwanted if "exclude" in options else set()
            naive.check_mixture(self.documents("mixed", name), options, offered[name], excluded)


def can_build(space, corpus):
    try:
        space.cli("build", corpus, "--config", space.folder / "corpora.yaml")
    except AssertionError:
        return False
    return True


def published(space, corpus):
    if (space.folder / "data" / corpus / "latest").is_symlink():
        return space.published(corpus)
    return None


def test_after_any_history_a_build_equals_the_naive_one_and_one_from_scratch(space, draws):
    History(space, 0, draws).run(rounds=1, build_chance=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0])
def test_masks_follow_their_documents_through_any_history(space, draws, seed):
    history = History(space, seed, draws)
    history.change_chat()
    space.configure_all(history.corpora)
    ending_chat = History.change_chat, History.change_text, History.change_transform, History.edit_transform
    history.ACTIONS = [action for action in History.ACTIONS if action not in ending_chat]
    history.run(rounds=1, build_chance=0.4)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 3))
def test_after_a_long_history_a_build_equals_the_naive_one_and_one_from_scratch(space, draws, seed):
    History(space, seed, draws).run(rounds=3, build_chance=0.8)
