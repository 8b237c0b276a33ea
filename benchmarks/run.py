"""Times every feature through every interface, and prints the figures beside their targets."""

import argparse
import compileall
import dataclasses
import json
import os
from pathlib import Path

import building
import caps
import chatting
import cores
import dropping
import estimating
import inspecting
import loading
import packing
import pieces
import reading
import scale
import shaping
from measuring import Row, remove
from setting import Setting

import corpus_assets

GROUPS = {
    "peers": ("Against other tools", building.peers),
    "formats": ("Input formats", building.formats),
    "readers": ("Readers beside their libraries", reading.readers),
    "texts": ("Texts and tokenizers", building.texts),
    "pieces": ("SentencePiece", pieces.sentencepiece),
    "reruns": ("Reruns", building.reruns),
    "after": ("After tokenizing", building.after_tokenizing),
    "rows": ("Choosing rows and making their text", shaping.rows),
    "estimates": ("Estimates", estimating.estimates),
    "caps": ("Caps", caps.caps),
    "decontaminate": ("Decontamination", dropping.decontaminating),
    "floor-decontaminate": ("The floor with `decontaminate`", dropping.floor),
    "chat": ("Conversations", chatting.chat),
    "packing": ("Packing", packing.packing),
    "loader": ("The loader", loading.loader),
    "show-diff": ("`show` and `diff`", inspecting.many_documents),
    "grep": ("`grep`", inspecting.searching),
    "lookups": ("Lookups and start-up", scale.lookups),
    "files": ("Many files", scale.many_files),
    "documents": ("Many documents", scale.many_documents),
    "large": ("A large build on two cores", cores.two_cores),
    "floor": ("The floor with 64 workers", cores.build),
    "floor-interfaces": ("The floor through other commands", cores.interfaces),
    "floor-shapes": ("The floor on other work", cores.shapes),
    "floor-rows": ("The floor with `where`, `text` and `transform`", shaping.floors),
    "elsewhere": ("On a cluster and under the daemon", scale.elsewhere),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path, help="holds code, prose and multilingual, each with parquet/ and jsonl/")
    parser.add_argument("work", type=Path, help="a scratch folder with 50 GB free; results go there too")
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=[*GROUPS])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--datatrove-python", type=Path, help="the Python of an environment with datatrove and TRL")
    parser.add_argument("--ceiling", type=Path, help="for the floors: a script that samples a command's CPU time")
    arguments = parser.parse_args()
    work, python = arguments.work.absolute(), arguments.datatrove_python
    ceiling = arguments.ceiling and arguments.ceiling.absolute()
    setting = Setting(
        arguments.corpora.absolute(), work / "inputs", arguments.repeats, python and python.absolute(), ceiling
    )
    os.environ.update(DAGSTER_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
    for name in ("DAGSTER_HOME", "CORPUS_ASSETS_CONFIG", "CORPUS_ASSETS_CLUSTER"):
        os.environ.pop(name, None)
    # pip does this for every other package, but not for an editable install.
    compileall.compile_dir(corpus_assets.__path__[0], quiet=1)
    rows: list[Row] = []
    for name in (name for name in arguments.only if ceiling or not name.startswith("floor")):
        remove(scratch := work / "scratch")
        scratch.mkdir(parents=True)
        os.chdir(scratch)
        title, group = GROUPS[name]
        print(f"\n### {title}\n\n| Work | Measured | Target | Met |\n|---|---|---|---|", flush=True)
        for row in group(setting):
            rows.append(row)
            verdict = {True: "yes", False: "**no**", None: ""}[row.met]
            print(f"| {row.work} | {row.measured} | {row.target} | {verdict} |", flush=True)
        os.chdir(work)
    (work / "results.json").write_text(json.dumps([dataclasses.asdict(row) for row in rows], indent=1))
    if bars := [row.bar for row in rows if row.bar]:
        plot(bars, work / "speed.png")


def plot(bars: list[tuple[str, float]], path: Path) -> None:
    from matplotlib.figure import Figure

    labels, seconds = zip(*sorted(bars, key=lambda bar: bar[1]), strict=True)
    axes = Figure(figsize=(8, 3.2), dpi=120, layout="constrained").add_subplot()
    colors = ["#2f6ea5" if label.startswith(("corpus-assets", "dagster")) else "#b9bec4" for label in labels]
    axes.bar_label(axes.barh(labels, seconds, color=colors), [f"{value:.1f} s" for value in seconds], padding=4)
    axes.set(xlabel="Seconds for the whole command", xlim=(0, max(seconds) * 1.12))
    axes.set_title("Tokenizing 1.2 GB of source code with GPT-2", loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    axes.figure.savefig(path)


if __name__ == "__main__":
    main()
