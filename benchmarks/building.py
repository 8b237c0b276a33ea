"""Cold builds: against other tools, by input format, by text and tokenizer, and reruns."""

import filecmp
import json
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from measuring import (
    BASELINES,
    BUILD,
    CORES,
    STAGE,
    Case,
    Row,
    Run,
    cold,
    configure,
    evict,
    materialize,
    measure,
    remove,
    require,
    run,
)
from setting import Setting

BUILT = "data/c/latest/train.bin"


def _facts() -> dict[str, int]:
    return dict(json.loads(Path("data/c/latest/manifest.json").read_text())["splits"]["train"])


def bare_case(setting: Setting, folder: Path) -> Case:
    script = BASELINES / "bare_gigatoken.py"
    return Case(
        ["python", script, setting.gpt2["tokenizer.json"], "bare.bin", *sorted(folder.iterdir())],
        lambda: remove("bare.bin"),
    )


def _count(folder: Path) -> Case:
    return Case(["corpus-assets", "count", folder, "--tokenizer", "gpt2", "--add-eos"])


def peers(setting: Setting) -> Iterator[Row]:
    files, jsonl, gpt2 = setting.code, setting.corpora / "code" / "jsonl", setting.gpt2
    merges = gpt2["vocab.json"], gpt2["merges.txt"]
    preprocess = [
        "corpus-assets",
        "preprocess",
        "--tokenizer",
        "gpt2",
        "--append-eod",
        "--output-prefix",
        "p",
        "--input",
    ]
    cases = {}
    for size, folder in (("tiny", setting.made("tiny")), ("code", files)):
        cases["bare", size], cases["count", size] = bare_case(setting, folder), _count(folder)
        cases["preprocess", size] = Case([*preprocess, folder], lambda: remove("p_text_document.bin"))
        cases["build", size], cases["dagster", size] = cold(BUILD, folder), cold(materialize(), folder)
    # The other inputs are read by one case after another, and so stay in the page cache by themselves.
    cases["count", "jsonl"] = Case(_count(jsonl).words, lambda: run(Case(["cksum", *jsonl.iterdir()])))
    cases["pool"] = Case(
        ["python", BASELINES / "tiktoken_pool.py", *merges, "pool.bin", *sorted(files.iterdir())], once=True
    )
    cases["counter"] = Case(["python", BASELINES / "count_pool.py", *merges, *sorted(jsonl.iterdir())], once=True)
    if setting.datatrove_python:
        words = [setting.datatrove_python, BASELINES / "datatrove_megatron.py", gpt2["tokenizer.json"], "trove", files]
        cases["datatrove"] = Case(words, once=True)
    runs, facts = measure(cases, setting.repeats), _facts()
    for other in ("pool.bin", "p_text_document.bin"):
        require(filecmp.cmp(BUILT, other, shallow=False), other)
    require(Path("bare.bin").stat().st_size == 2 * (facts["tokens"] - facts["documents"]), "bare.bin")
    require(
        int(runs["counter"].output) == facts["tokens"] and f"{facts['tokens']:,}" in runs["count", "jsonl"].output,
        "counts",
    )
    ours = runs["dagster", "code"]

    def faster(work: str, other: Run, own: Run, target: int, label: str | None = None) -> Row:
        ratio = other.seconds / own.seconds
        measured = f"{ratio:.1f}× ({own.seconds:.1f} s against {other.seconds:.1f} s)"
        return Row(work, measured, f"{target}×", ratio >= target, (label, other.seconds) if label else None)

    def net(name: str) -> float:
        return runs[name, "code"].seconds - runs[name, "tiny"].seconds

    yield faster(
        "`dagster asset materialize` against a tiktoken pool", runs["pool"], ours, 15, "Process pool over tiktoken"
    )
    yield faster("`corpus-assets build` against the same", runs["pool"], runs["build", "code"], 15)
    if "datatrove" in runs:
        theirs = " ".join(map(str, sorted(Path("trove").glob("*.bin"))))
        require(subprocess.run(f"cat {theirs} | cmp - {BUILT}", shell=True).returncode == 0, "datatrove")
        yield faster("`dagster asset materialize` against datatrove", runs["datatrove"], ours, 30, "datatrove")
    yield faster("`count` on JSONL against a tiktoken counting script", runs["counter"], runs["count", "jsonl"], 15)
    bare = runs["bare", "code"]
    measured = (
        f"{bare.seconds:.1f} s, {net('bare'):.1f} s net, {bare.megabytes:,.0f} MB; at best {bare.least_seconds:.1f} s"
    )
    yield Row("Bare gigatoken", measured, bar=("Bare gigatoken (flat file only)", bare.seconds))
    for name, label, target in (
        ("dagster", "dagster asset materialize", 1),
        ("build", "corpus-assets build", 1),
        ("preprocess", "corpus-assets preprocess", 1.25),
        ("count", "corpus-assets count", 1.5),
    ):
        ratio, whole = net("bare") / net(name), runs[name, "code"].seconds
        measured = f"{ratio:.2f}× ({whole:.1f} s, {net(name):.1f} s net)"
        yield Row(f"`{label}` against it, net", measured, f"{target}×", ratio >= target, (label, whole))
    yield Row(
        "Peak memory of `dagster asset materialize`", f"{ours.megabytes:,.0f} MB", "under 1 GB", ours.megabytes < 1000
    )


def formats(setting: Setting) -> Iterator[Row]:
    packed, single = setting.made("compressed", "code"), setting.made("single", "code")
    inputs = {
        "Parquet, 8 files": (setting.code, None),
        "Parquet, 1 file": (single / "all.parquet", None),
        "JSONL, 8 files": (setting.corpora / "code" / "jsonl", 1.3),
        "JSONL, 1 file": (single / "all.jsonl", 1.3),
        "zstd, 8 files": (packed / "*.zst", 1.5),
        "gzip, 8 files": (packed / "*.gz", None),
    }
    hashes = set()

    def noting_output(case: Case) -> Case:
        def before() -> None:
            if Path(BUILT).exists() and _facts()["documents"] > 1:
                hashes.add(json.loads(Path("data/c/latest/manifest.json").read_text())["outputs"]["train.bin"]["hash"])
            case.before()

        return Case(case.words, before)

    cases = {name: cold(BUILD, files) for name, (files, _) in inputs.items()} | {
        "tiny": cold(BUILD, setting.made("tiny"))
    }
    runs = measure({name: noting_output(case) for name, case in cases.items()}, setting.repeats)
    require(len(hashes) == 1, "the formats")
    busy, tiny = {}, runs["tiny"]
    for name, (_, target) in inputs.items():
        found, ratio = runs[name], runs[name].seconds / runs["Parquet, 8 files"].seconds
        busy[name] = (found.cpu_seconds - tiny.cpu_seconds) / (found.seconds - tiny.seconds) / CORES
        measured = f"{found.seconds:.1f} s, {ratio:.2f}× the first, {found.megabytes:,.0f} MB"
        yield Row(name, measured, f"{target}×" if target else "", ratio <= target if target else None)
    for count in ("8 files", "1 file"):
        share = busy[f"Parquet, {count}"]
        yield Row(f"Cores busy, net of start-up: Parquet, {count}", f"{share:.0%}", "85%", share >= 0.85)


def texts(setting: Setting) -> Iterator[Row]:
    inputs = {
        "`prose`": setting.corpora / "prose" / "parquet",
        "`multilingual`": setting.corpora / "multilingual" / "parquet",
        "`prose`, a document per line": setting.made("lines", "prose"),
        "`code` in documents of 10 MB": setting.made("books", "code"),
        "Installed packages (not tuned on)": setting.made("installed"),
    }
    for name, folder in inputs.items():
        runs = measure({"bare": bare_case(setting, folder), "ours": cold(BUILD, folder)}, setting.repeats)
        facts, ours, bare = _facts(), runs["ours"], runs["bare"]
        require(Path("bare.bin").stat().st_size == 2 * (facts["tokens"] - facts["documents"]), name)
        measured = f"{ours.seconds:.1f} s (bare: {bare.seconds:.1f} s), {ours.megabytes:,.0f} MB"
        yield Row(f"{name}, {facts['text_bytes'] / 1e6:.0f} MB, GPT-2", measured, "under 1 GB", ours.megabytes < 1000)
    for name, made in (("Words that never repeat", "words"), ("The same in documents of 10 MB", "long_words")):
        ours = run(cold(BUILD, setting.made(made)))
        measured = f"{ours.seconds:.1f} s, {ours.megabytes:,.0f} MB"
        yield Row(
            f"{name}, {_facts()['text_bytes'] / 1e6:.0f} MB, GPT-2", measured, "under 1 GB", ours.megabytes < 1000
        )
    tokenizers = {
        "GPT-NeoX (gigatoken)": "EleutherAI/pythia-70m",
        "Granite 4, 100,352 ids (gigatoken)": "ibm-granite/granite-4.0-350m",
        "SmolLM2 (tokenizers)": "HuggingFaceTB/SmolLM2-135M-Instruct",
        "XLM-R, 250,002 ids (tokenizers)": "FacebookAI/xlm-roberta-base",
    }
    shared = {name: inputs[name] for name in ("`prose`", "`multilingual`")}
    shared |= {"`code`": setting.code, "10 MB documents": setting.made("books", "code")}
    for name, repo in tokenizers.items():
        run(cold(BUILD, setting.made("tiny"), repo))
        runs = {text: run(cold(BUILD, folder, repo)) for text, folder in shared.items()}
        measured = ", ".join(
            f"{text} {found.seconds:.1f} s ({found.megabytes:,.0f} MB)" for text, found in runs.items()
        )
        yield Row(name, measured, "under 1 GB", all(found.megabytes < 1000 for found in runs.values()))


def reruns(setting: Setting) -> Iterator[Row]:
    shutil.copytree(setting.code, "shards")
    shards = sorted(Path("shards").iterdir())

    def edit_one() -> None:
        # Another file, with as much text.
        script = "import sys, time, pyarrow.parquet as pq; t = pq.read_table(sys.argv[1]); "
        script += "t = t.replace_schema_metadata({'at': str(time.time())}); "
        script += "pq.write_table(t, sys.argv[1], 1000, use_dictionary=['source'])"
        run(Case(["python", "-c", script, shards[-1]]))

    Path("home").mkdir()
    empty = ["dagster", "asset", "materialize", "-f", BASELINES / "empty_asset.py", "--select", "empty"]
    home = {"DAGSTER_HOME": str(Path("home").absolute())}
    cases = {
        "tiny": cold(materialize(), setting.made("tiny")),
        "merged": cold(materialize("c/merged_index", "--partition", "train"), "shards"),
        "cold": cold(materialize(), "shards"),
        "same": Case(materialize()),
        "empty": Case(empty),
        "same, kept": Case(materialize(), lambda: run(Case(materialize(), environment=home)), home),
        "empty, kept": Case(empty, environment=home),
        "changed": Case(materialize(), edit_one),
    }
    seconds = {name: found.seconds for name, found in measure(cases, setting.repeats).items()}
    for kind, suffix in (("temporary instance", ""), ("with `DAGSTER_HOME`", ", kept")):
        own, other = seconds[f"same{suffix}"], seconds[f"empty{suffix}"]
        measured = f"{own / other:.2f}× ({own:.2f} s against {other:.2f} s)"
        yield Row(f"Unchanged rerun against an empty asset, {kind}", measured, "1.3×", own / other <= 1.3)
    changed, whole = seconds["changed"] - seconds["tiny"], seconds["cold"] - seconds["tiny"]
    measured = f"{changed / whole:.0%} ({changed:.1f} s of {whole:.1f} s)"
    yield Row("One shard of eight changed, net of start-up", measured, "40%", changed / whole <= 0.4)
    extra = seconds["cold"] / seconds["merged"] - 1
    yield Row("Counts, histogram, checks and report on top of `merged_index`", f"{extra:+.0%}", "10%", extra < 0.1)


def after_tokenizing(setting: Setting) -> Iterator[Row]:
    def stage(kind: str, split: dict[str, int] | None = None, **corpus: str) -> Case:
        def before() -> None:
            configure(setting.code, split=split, bos=corpus.get("export") == "olmo", **corpus)
            remove(f"data/_store/{kind}")
            Path("data/_store", kind).mkdir()

        return Case([*STAGE, "export" if corpus else "pairs", *corpus.values()], before, times_itself=True)

    run(cold(BUILD, setting.code))
    remove("data/c")
    runs = measure({"shuffled": stage("pairs", {"shuffle": 1}), "plain": stage("pairs")}, setting.repeats)
    shuffled, plain = runs["shuffled"].seconds, runs["plain"].seconds
    measured = f"{shuffled / plain:.1f}× ({shuffled:.2f} s against {plain:.2f} s)"
    yield Row("Shuffled merge against unshuffled", measured, "3×", shuffled / plain <= 3)
    # OLMo's export needs a BOS with GPT-2, and those pairs must be there before it is timed.
    for bos in (True, False):
        configure(setting.code, bos=bos)
        run(Case(BUILD))
    prefix = str(Path(BUILT).resolve()).removesuffix(".bin")
    for name in "ab":
        for ending in (".bin", ".idx"):
            shutil.copy(prefix + ending, name + ending)
    layouts = ("llmc", "datatrove", "olmo")
    cases = {
        # A build leaves its tokens on the disk and not in the page cache, and that is how an export finds them.
        "cp": Case(["cp", "--reflink=never", BUILT, "copy.bin"], lambda: (remove("copy.bin"), evict(BUILT))),
        "cached": Case(["cp", "--reflink=never", "a.bin", "copy.bin"], lambda: remove("copy.bin")),
    }
    runs = measure(cases | {layout: stage("exports", export=layout) for layout in layouts}, setting.repeats)
    for layout in layouts:
        for name, work in (("cp", "the build's `.bin`"), ("cached", "a copy in the page cache")):
            own, other = runs[layout].seconds, runs[name].seconds
            measured = f"{own / other:.1f}× ({own:.2f} s against {other:.2f} s)"
            yield Row(f"Export `{layout}` against `cp` of {work}", measured, "2×", own / other <= 2)
    configure(setting.code)
    cases = {
        "cat": Case(["sh", "-c", "cat a.bin b.bin > cat.bin"], lambda: remove("cat.bin")),
        "merge": Case(
            ["corpus-assets", "merge", "--datasets", "a", "b", "--output-prefix", "m"], lambda: remove("m.bin")
        ),
        "verify": Case(["corpus-assets", "verify"]),
        "gc": Case(["corpus-assets", "gc"]),
        "read": Case(
            [
                "python",
                "-c",
                f"import corpus_assets.samples as s; print(sum(int(d.max()) for d in s.open_pair({prefix!r})))",
            ]
        ),
    }
    runs = measure(cases, setting.repeats)
    require(filecmp.cmp("cat.bin", "m.bin", shallow=False), "merge")
    speed = runs["cat"].seconds / runs["merge"].seconds
    measured = f"{speed:.0%} ({runs['merge'].seconds:.2f} s against {runs['cat'].seconds:.2f} s), "
    measured += f"{runs['merge'].megabytes:.0f} MB"
    yield Row("`merge` of 2.6 GB, as a share of `cat`'s speed", measured, "80%", speed >= 0.8)
    for name, work in (("verify", "`verify`"), ("gc", "`gc`"), ("read", "Python: every document through `open_pair`")):
        yield Row(work, f"{runs[name].seconds:.2f} s")
