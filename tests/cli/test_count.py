import pytest
import sentencepiece
import yaml

from support import references
from support.references import MINILM, NEOX, T5, by_tokenizers, model_file
from support.workspace import sentences


def entries(space):
    return yaml.safe_load((space.folder / "counts.yaml").read_text())


def test_counts_equal_each_reference_librarys(space):
    texts = [*sentences(80), "<|endoftext|>"]
    space.write("in/a.jsonl", texts[:50])
    space.write("in/interval.parquet", texts[50:])
    spiece = str(model_file(T5, "spiece.model"))
    encoders = {
        "gpt2": references.gpt2().encode_ordinary,
        "bytes": str.encode,
        spiece: sentencepiece.SentencePieceProcessor(spiece).encode,
    }
    encoders |= {str(model_file(repo)): by_tokenizers(model_file(repo)) for repo in (NEOX, T5, MINILM)}
    flags = [word for name in encoders for word in ("--tokenizer", name)]
    output = space.cli("count", "in", *flags, "--add-eos", "--output-file", "counts.yaml", "--code", "x").out
    expected = [sum(len(encode(text)) + 1 for text in texts) for encode in encoders.values()]
    assert [entries(space)[f"x/{name}"]["total_tokens"] for name in encoders] == expected
    assert ["Tokens", *(f"{count:,}" for count in expected)] in [line.split() for line in output.splitlines()]
    assert not (space.folder / "data").exists()


def test_the_output_file_gains_or_replaces_one_entry(space):
    space.write(
        "a/x.chunk.01.jsonl",
        [{"text": "ab", "source": "no"}, {"text": "", "source": "no"}, {"source": "web"}, {"text": None}],
    )
    space.write("b/y.chunk.1.jsonl", ["é"])
    space.write("b/train_data_x-003-8.jsonl", ["abc"])
    space.write("b/other.jsonl", ["a"])
    space.write("b/val.jsonl", ["left out"])
    space.write("counts.yaml", "# mine\nold: {total_tokens: 1}\nnew: {total_tokens: 2}\n")
    flags = (
        "--tokenizer",
        "bytes",
        "--add-bos",
        "--add-eos",
        "--ignore",
        "val*",
        "--output-file",
        "counts.yaml",
        "--code",
        "new",
    )
    assert "the text is null" in space.cli("count", "a/*", "b", *flags).out
    found = entries(space)
    assert found["new"].pop("token_count_per_file")["b/y.chunk.1.jsonl"] == 4
    counts = {
        "total_tokens": 20,
        "total_bytes": 8,
        "chunk_counts": {1: 12, 3: 5, None: 3},
        "token_count_per_source": {"no": 6, "web": 2},
    }
    assert found == {"old": {"total_tokens": 1}, "new": counts}
    assert "# mine" in (space.folder / "counts.yaml").read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "line 2: this is not valid JSON (Expecting value at column 1). Mend the record, or set --on-bad-record"),
        (
            ["--text-field", "body", "--on-bad-record", "skip"],
            'no field "body"; this file has "text", "source". Set --text-field',
        ),
        (["--code", "x"], "--output-file and --code go together"),
        (["--code", "x", "--output-file", "a.jsonl"], "is not valid YAML"),
        (["--tokenizer", "{ranks: r}"], '--tokenizer: the key "pattern" is missing'),
    ],
)
def test_nothing_is_counted_quietly_wrong(space, flags, message):
    space.write("a.jsonl", '{"text": "a", "source": "x"}\noops\n')
    assert message in space.cli("count", "a.jsonl", "--tokenizer", "bytes", *flags, status=1).err


def test_conversations_are_referred_to_a_build(space):
    space.write("a.jsonl", [{"messages": [{"role": "user", "content": "a"}]}])
    failed = space.cli("count", "a.jsonl", "--tokenizer", "bytes", status=1)
    assert "set chat in a config for `build` for conversations" in failed.err


def test_a_label_or_bos_that_is_asked_for_and_missing_is_named(space):
    space.write("a.jsonl", [{"text": "a", "meta": {"site": "x"}}])
    words = "count", "a.jsonl", "--add-bos", "--tokenizer"
    assert space.cli(*words, "bytes").err == space.cli(*words, "bytes", "--source-field", "meta.site").err == ""
    typo = space.cli(*words, "bytes", "--source-field", "meta.sight", status=1)
    assert 'no document has a value for "meta.sight"; the first row has "text", "meta"' in typo.err
    assert "names no BOS token" in space.cli(*words, references.model_file(references.T5, "spiece.model")).err


def test_advice_names_flags_and_leaves_file_names_alone(space):
    space.write("max_document_bytes.parquet", [{"text": 1}])
    message = space.cli("count", "max_document_bytes.parquet", "--tokenizer", "bytes", status=1).err
    assert message.startswith("error: max_document_bytes.parquet: ")
    assert message.endswith("Set --text-field to one that is.\n")


def test_skipped_lines_are_listed_and_labels_stay_text(space):
    space.write("a.jsonl", '{"text": "a", "source": "[bold]\\u001b[2J"}\noops\n')
    printed = space.cli("count", "a.jsonl", "--tokenizer", "bytes", "--on-bad-record", "skip")
    assert "skipped a.jsonl, line 2" in printed.err
    assert "[bold]\\x1b[2J" in printed.out
