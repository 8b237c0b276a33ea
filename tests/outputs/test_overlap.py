import pytest

from corpus_assets.splits import buckets, runs


@pytest.mark.parametrize(("documents", "load"), [(3, 1), (runs.SECTION_DOCUMENTS, buckets.LOAD_BYTES)])
def test_counts_and_examples_are_the_same_however_the_split_is_sliced(space, monkeypatch, documents, load):
    monkeypatch.setattr(runs, "SECTION_DOCUMENTS", documents)
    monkeypatch.setattr(buckets, "LOAD_BYTES", load)
    for number, texts in enumerate(["gfab", "cbhe", "dac"]):
        space.write(f"val/{number}.jsonl", [*texts, *["filler"] * 3])
    space.write("train.jsonl", [*"xcbcd"])
    space.write("train2.jsonl", [*"bdaefg"])
    space.configure({"train": "train.jsonl", "train2": "train2.jsonl", "val": "val/*"})
    space.build()
    found = space.manifest()["splits"]["val"]["overlap"]
    assert (found["documents"], found["by_split"]) == (10, {"train": 5, "train2": 8})
    assert [(e["file"], e["row"], e["also_in"]["split"], e["also_in"]["row"]) for e in found["examples"]] == [
        ("val/0.jsonl", 2, "train2", 2),
        ("val/0.jsonl", 3, "train", 2),
        ("val/1.jsonl", 0, "train", 1),
        ("val/1.jsonl", 3, "train2", 3),
        ("val/2.jsonl", 0, "train", 4),
    ]
