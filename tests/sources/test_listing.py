import os
import shutil

import pytest


def listed(space, files, **split):
    space.configure({"train": {"files": files} | split})
    with space.builder() as builder:
        return [file.name for file in builder.project.corpus("c").files["train"]]


def touch(space, *names):
    for name in names:
        space.write(name, [name])


def test_globs_keep_their_order_and_numbers_sort_as_numbers(space):
    touch(space, "b/p10.jsonl", "b/p9.jsonl", "b/p09.jsonl", "b/2/x.jsonl", "b/10/x.jsonl", "a/z.jsonl")
    expected = ["b/2/x.jsonl", "b/10/x.jsonl", "b/p09.jsonl", "b/p9.jsonl", "b/p10.jsonl", "a/z.jsonl"]
    assert listed(space, ["b/**/*.jsonl", "a/*"]) == expected


def test_spaces_brackets_accents_and_repeated_names_are_ordinary(space):
    names = ["données [v2]/a/part [1].jsonl", "données [v2]/b/part [1].jsonl"]
    touch(space, *names)
    assert listed(space, names) == listed(space, "données [v2]/*/*.jsonl") == listed(space, "données [v2]") == names
    space.build()
    assert space.texts() == names
    assert len({shard["key"] for shard in space.status()["shards"]}) == 2


def test_a_folder_leaves_out_only_what_tools_put_beside_shards(space):
    beside = ["README.md", "state.json", "dataset_info.json", "_SUCCESS", ".hidden/x.jsonl", "cache-1a.arrow"]
    touch(space, "in/a.arrow", "in/deep/b.json", *(f"in/{name}" for name in beside), "notes/README.md", "notes/a.txt")
    assert listed(space, "in") == ["in/a.arrow", "in/deep/b.json"]
    touch(space, ".cache/city.json", ".cache/state.json")
    assert listed(space, ".cache") == [".cache/city.json", ".cache/state.json"]
    assert listed(space, "notes/") == ["notes/a.txt"]


def test_readmes_and_licences_are_data_only_when_a_glob_spells_them_out(space):
    touch(space, "in/a.txt", "in/README.txt", "in/LICENSE.txt", "in/readme-of-a-king.txt")
    assert listed(space, "in") == listed(space, "in/*.txt") == ["in/a.txt", "in/readme-of-a-king.txt"]
    assert listed(space, ["**/README*", "in/LICENSE.txt"]) == ["in/README.txt", "in/LICENSE.txt"]


def test_sparks_unfinished_attempts_are_left_out_unless_named(space):
    touch(space, "in/part-0.jsonl", "in/_temporary/0/part-0.jsonl", "in/_other/a.jsonl")
    assert listed(space, "in") == listed(space, "in/**/*.jsonl") == ["in/_other/a.jsonl", "in/part-0.jsonl"]
    assert listed(space, "in/_temporary") == ["in/_temporary/0/part-0.jsonl"]


def test_folders_named_like_ours_are_read_and_any_configs_builds_are_not(space):
    names = ["data/c/builds/notes/a.parquet", "data/ci/builds/b.parquet", "data/wiki/latest/c.parquet"]
    touch(space, *names)
    space.configure_all({"other": {"tokenizer": "bytes", "splits": {"train": {"files": names}}}}, output="elsewhere")
    space.build("other")
    space.configure("**/*.parquet")
    space.build()
    assert listed(space, "**/*.parquet") == names
    shutil.rmtree(space.latest.resolve())
    assert listed(space, "**/*.parquet") == names


@pytest.mark.parametrize("glob", ["in", "in/*/*.jsonl", "in/**/*.jsonl"])
@pytest.mark.parametrize("target", ["mount", "mount/disk"])
def test_a_linked_folder_whose_disk_is_unmounted_fails_until_it_is_ignored(space, glob, target):
    touch(space, "in/one/a.jsonl")
    os.mkdir("mount")
    os.symlink(space.folder / target, "in/two")
    space.configure(glob)
    assert "in/two: " in space.failure()
    assert listed(space, glob, ignore="in/two") == ["in/one/a.jsonl"]


def test_link_loops_are_refused_at_once(space):
    touch(space, "in/a.jsonl")
    os.symlink(".", "in/x")
    os.symlink(".", "in/y")
    space.configure("in")
    assert 'in/x: a link leads from here back to "in"' in space.failure()
    assert listed(space, "in", ignore=["in/x", "in/y"]) == ["in/a.jsonl"]


def test_a_ladder_of_links_takes_no_exponential_time(space):
    touch(space, "0/a.jsonl", "30/b.parquet")
    for step in range(30):
        os.makedirs(str(step), exist_ok=True)
        for name in "xy":
            os.symlink(space.folder / str(step + 1), f"{step}/{name}")
    assert listed(space, "0/**/*.jsonl") == ["0/a.jsonl"]
    space.configure("0/**/*.parquet")
    assert "links reach this folder in over 16 ways" in space.failure()


@pytest.mark.parametrize("pattern", ["*val*", "in/sub/val.jsonl", "./in/*/v*", "sub", "in/sub/**", "{root}/in/sub"])
def test_ignore(space, pattern):
    touch(space, "in/retrieval/a.jsonl", "in/sub/val.jsonl")
    assert listed(space, "in/**/*.jsonl", ignore=pattern.format(root=space.folder)) == ["in/retrieval/a.jsonl"]


@pytest.mark.parametrize("output", ["data", "."])
def test_the_output_folder_is_not_read_back_in(space, output):
    touch(space, "data/raw/a.parquet")
    space.configure("**/*.parquet", top={"output": output})
    assert space.build().plan.id == space.build().plan.id


@pytest.mark.parametrize(
    ("splits", "message"),
    [
        ("in/*.parquet", 'corpora.c.splits.train.files: "in/*.parquet" matches no file. Correct the path or glob.'),
        ("in/a.part?.jsonl", '"in/a.part?.jsonl" matches no file'),
        (["in/a.jsonl", "gone.jsonl"], '"gone.jsonl" matches no file'),
        (["in/a.jsonl", "./in/*.jsonl"], "in/a.jsonl is listed twice"),
        (["in/a.jsonl", "link.jsonl"], "link.jsonl is listed twice, first as in/a.jsonl"),
        ("spark/*.parquet", "spark/b.parquet is a folder, so this glob would leave its data out"),
        ("versions", "versions/v2/a.jsonl is listed twice, first as versions/current/a.jsonl"),
        ("table/*", "table/a.xlsx: its ending names no format that can be read"),
        ("in", 'holds both text files ("in/notes.txt") and others'),
        ("broken/*", "broken/a.jsonl: No such file or directory. Mend or remove this link."),
        ({"train": {"files": "in/*", "ignore": "*"}}, "every file is ignored"),
        ({"train": "in/*.jsonl", "val": "in/a.jsonl"}, 'in/a.jsonl is in both "train" and "val"'),
        ({"train": "in/*.jsonl", "val": "link.jsonl"}, 'link.jsonl is in both "train" and "val"'),
        ("ftp://127.0.0.1/a.jsonl", "ftp:// is not supported"),
        ("hf://fineweb", "write a Hub address as hf://datasets/OWNER/NAME/GLOB"),
    ],
)
def test_a_doubtful_listing_is_refused(space, splits, message):
    touch(space, "in/a.jsonl", "in/notes.txt", "table/a.xlsx", "broken/b.jsonl")
    touch(space, "spark/a.parquet", "spark/b.parquet/part-0.parquet", "versions/v2/a.jsonl")
    os.symlink("v2", "versions/current")
    os.symlink("gone", "broken/a.jsonl")
    os.symlink("in/a.jsonl", "link.jsonl")
    space.configure(splits)
    assert message in space.failure()


@pytest.mark.slow
def test_a_shards_key_survives_the_arrival_of_other_files(space):
    def keys():
        return {file: shard["key"] for shard in space.status()["shards"] for file in shard["files"]}

    touch(space, "in/b/part-7.jsonl")
    space.configure("in/**/*.jsonl")
    alone = keys()
    touch(space, "in/a/part-7.jsonl")
    assert alone.items() < keys().items()
    assert alone["in/b/part-7.jsonl"].startswith("train-part_7-")
    touch(space, *(f"in/c/{n}.jsonl" for n in range(300)))
    grouped = keys()
    touch(space, "in/a/0.jsonl")
    assert grouped.items() < keys().items()
    assert len(set(grouped.values())) <= 64
    space.build()
    assert space.texts() == [
        "in/a/0.jsonl",
        "in/a/part-7.jsonl",
        "in/b/part-7.jsonl",
        *(f"in/c/{n}.jsonl" for n in range(300)),
    ]
    touch(space, "in/c/new.jsonl")
    assert space.tokenized() == ["in/c/new.jsonl"]


def test_scripts_and_checksums_are_left_out_but_scripts_can_be_text(space):
    touch(space, "in/a.jsonl", "in/a.jsonl.sha256", "in/MD5SUMS", "in/checksums.txt", "in/a.SUCCESS", "in/get.sh")
    assert listed(space, "in") == listed(space, "in/*") == ["in/a.jsonl"]
    touch(space, "code/a.py", "code/b.c", "code/SHA256SUMS")
    space.configure("code/*.py")
    assert "set format" in space.failure()
    space.configure("code", format="text")
    assert space.tokenized() == ["code/a.py", "code/b.c"]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a.warc.wet.gz"], "this is a web archive"),
        (["a.parquet.gz"], "Decompress it"),
        (["a.tar", "a/0.jsonl"], 'holds both archives ("in/a.tar") and others'),
    ],
)
def test_format_does_not_make_everything_data(space, names, message):
    touch(space, *(f"in/{name}" for name in names))
    space.configure("in", format="text")
    assert message in space.failure()
