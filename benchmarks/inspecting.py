"""`show`, `grep` and `diff`. Script: `write` the short documents, or `decode` a build and search it for a text."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from measuring import BUILD, Case, Row, configure, evict, measure, require, run
from setting import Setting

SCRIPT = ["python", Path(__file__).absolute()]
SHARDS, SHARD_DOCUMENTS = 10, 10**6
SENTENCE = "This program is distributed in the hope that it will be of use to somebody."
LATEST = Path("data/c/latest")


def many_documents(setting: Setting) -> Iterator[Row]:
    def built(first: int, tokenizer: str = "bytes", **options: object) -> Path:
        configure("", tokenizer, {"files": [f"{n}.parquet" for n in range(first, first + SHARDS)], **options})
        run(Case(BUILD))
        return LATEST.resolve()

    run(Case([*SCRIPT, "write"]))
    old, new, other = built(0), built(1, shuffle=1), built(1, "gpt2")
    shows = {"20 at random": ["--random", 20], "by id": ["--id", "d7654321"], "20 of one source": ["--source", "s3"]}
    shows["20 of one source"] += shows["20 at random"]
    cases = {name: Case(["corpus-assets", "show", new, *words]) for name, words in shows.items()}
    for name, found in measure(cases, setting.repeats).items():
        yield Row(f"`show` among 10M documents, {name}", f"{found.seconds:.2f} s", "1 s", found.seconds < 1)
    diffs = {"one is shuffled": new, "the tokenizers differ": other}
    cases = {name: Case(["corpus-assets", "diff", old, build, "--json"]) for name, build in diffs.items()}
    for name, found in measure(cases, setting.repeats).items():
        train = json.loads(found.output)["splits"]["train"]
        require((train["added"], train["removed"]) == (SHARD_DOCUMENTS, SHARD_DOCUMENTS), "diff's counts")
        measured, is_met = (
            f"{found.seconds:.1f} s, {found.megabytes:.0f} MB",
            found.seconds < 10 and found.megabytes < 1000,
        )
        yield Row(f"`diff` of two builds of 10M short documents; {name}", measured, "10 s, 1 GB", is_met)


def searching(setting: Setting) -> Iterator[Row]:
    Path("one.jsonl").write_text(json.dumps({"text": f"# {SENTENCE}\n"}) + "\n")
    configure("", split={"files": [str(setting.made("copies", "code")), "one.jsonl"]})
    run(Case(BUILD))
    tokens, grep = LATEST / "train.bin", ["corpus-assets", "grep", SENTENCE, LATEST, "--json"]
    cat = ["sh", "-c", f"cat {tokens} > /dev/null"]
    cold = measure(
        {"cat": Case(cat, lambda: evict(tokens)), "grep": Case(grep, lambda: evict(tokens))}, setting.repeats
    )
    decoding = Case([*SCRIPT, "decode", LATEST, SENTENCE], once=True)
    word = Case([*grep[:2], "somebody", *grep[3:]])
    warm = measure({"cat": Case(cat), "grep": Case(grep), "word": word, "decode": decoding}, setting.repeats)
    found = [json.loads(line)["document"] for line in warm["grep"].output.splitlines()]
    require(found == json.loads(warm["decode"].output), "grep's documents")
    work = f"`grep` for a sentence in {tokens.stat().st_size / 1e9:.1f} GB of GPT-2 tokens"
    for where, runs in (("on the disk", cold), ("in the page cache", warm)):
        seconds, ratio = runs["grep"].seconds, runs["grep"].seconds / runs["cat"].seconds
        yield Row(f"{work}, {where}", f"{seconds:.1f} s, {ratio:.1f}× the time of `cat`", "3×", ratio < 3)
    ratio = warm["decode"].seconds / warm["grep"].seconds
    yield Row("The same, against decoding every document", f"{ratio:.0f}× as fast", "10×", ratio >= 10)
    yield Row("`grep` for one word", f"{warm['word'].seconds:.1f} s")


def write() -> None:
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    for shard in range(SHARDS + 1):
        numbers = np.arange(SHARD_DOCUMENTS) + shard * SHARD_DOCUMENTS
        columns = {
            "text": ("A short document, whose number is ", numbers),
            "id": ("d", numbers),
            "source": ("s", numbers % 7),
        }
        joined = {
            name: pc.binary_join_element_wise(start, pa.array(values).cast(pa.string()), "")
            for name, (start, values) in columns.items()
        }
        pq.write_table(pa.table(joined), f"{shard}.parquet", row_group_size=50_000)


def decode(folder: str, text: str) -> None:
    from corpus_assets.samples import open_build

    pair = open_build(folder).pair("train")
    print([number for number, ids in enumerate(pair) if text in pair.decode(ids)])


if __name__ == "__main__":
    {"write": write, "decode": decode}[sys.argv[1]](*sys.argv[2:])
