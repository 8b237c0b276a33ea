import json
import pickle

import numpy as np
import pytest

from corpus_assets.errors import CorpusError
from corpus_assets.samples import TrainingSamples, open_build, open_pair
from corpus_assets.samples.flat import open_tokens

from support.workspace import sentences, write_pair


def test_a_mask_beside_a_pair_is_cut_as_its_documents_are(tmp_path):
    prefix = write_pair(tmp_path / "p", [[1, 2], [3], [4, 5, 6]], boundaries=[0, 2, 3])
    assert open_pair(prefix).mask is None and open_pair(prefix).mask_of(0) is None
    (tmp_path / "p.mask").write_bytes(bytes([0, 1, 1, 0, 0, 1]))
    pair = open_pair(prefix)
    assert [pair.mask_of(n).tolist() for n in (0, 1, -1)] == [[0, 1, 1], [0, 0, 1], [0, 0, 1]]
    (tmp_path / "p.mask").write_bytes(bytes(5))
    with pytest.raises(CorpusError, match=r"p\.mask has 5 bytes, but its pair has 6 tokens"):
        open_pair(prefix)


def test_in_a_build_the_manifest_says_whether_there_is_a_mask(space):
    space.write("in/a.jsonl", ["ab"])
    space.configure()
    space.build()
    stray = space.write("data/c/latest/train.mask", bytes(3))
    assert open_build(space.latest).pair("train").mask is None
    stray.unlink()
    manifest = space.manifest()
    manifest["splits"]["train"]["pairs"][0]["trained_tokens"] = 1
    space.write("data/c/latest/manifest.json", json.dumps(manifest))
    with pytest.raises(CorpusError, match=r"no file .*train\.mask"):
        open_pair(space.latest / "train")


def test_readers_pickle_their_path_and_not_their_data(space, monkeypatch):
    space.write("in/a.jsonl", sentences(500))
    space.configure()
    space.build()
    write_pair(space.folder / "loose", [range(5000)])
    space.write("flat.bin", np.arange(5000, dtype="<u4").tobytes())
    build = open_build("data/c/latest")
    samples = TrainingSamples([build.pair("train")], flavor="core", seed=1, seq_length=4, split=None)
    first = samples[0]
    first = first.tokens.tolist(), first.origins, first.text
    pairs = [build.pair("train"), open_pair("loose"), open_tokens("flat.bin", "uint32")]
    pickled = pickle.dumps((build, samples, pairs))
    assert len(pickled) < 2000
    space.latest.unlink()
    monkeypatch.chdir("in")
    other_build, other_samples, other_pairs = pickle.loads(pickled)
    assert other_build.manifest == build.manifest
    again = other_samples[0]
    assert (again.tokens.tolist(), again.origins, again.text) == first
    assert [pair.tokens.tolist() for pair in other_pairs] == [pair.tokens.tolist() for pair in pairs]
