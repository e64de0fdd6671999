import hashlib
import json
import tracemalloc
from contextlib import closing

import h5py
import numpy as np
import pytest
from local import create_embedded_run, run_stages
from toy import generate_toy_corpus

from data_store.embeddings.spool import CorpusSpool
from data_store.embeddings.store import EmbeddingStore
from data_store.errors import CorruptFileError, TreequorumError
from data_store.trees import Sentence

CORPUS = generate_toy_corpus(300)


@pytest.fixture
def run(tmp_path, vectors):
    return create_embedded_run(tmp_path / "run", CORPUS, encoder=vectors)


def test_shards_are_plain_hdf5_with_every_words_vector_in_half_precision(run, vectors):
    table = {row[0]: row[1:] for row in np.loadtxt(vectors, str, skiprows=1).tolist()}
    expected = np.array([table[word] for sentence in CORPUS for word in sentence.words], float)
    stored = np.concatenate([h5py.File(shard.path)["vectors/word"] for shard in run.store.shards])
    assert stored.dtype == np.float16
    np.testing.assert_allclose(stored, expected, atol=2e-3)
    np.testing.assert_allclose(run.statistics.means["word"], expected.mean(0), atol=1e-3)
    np.testing.assert_allclose(run.statistics.deviations["word"], expected.std(0), atol=1e-3)


def test_the_same_corpus_and_encoder_reuse_the_store_and_another_encoder_does_not(run, vectors):
    modification_times = [shard.path.stat().st_mtime_ns for shard in run.store.shards]
    repeated = create_embedded_run(run.path, CORPUS, encoder=vectors, model="gaussian")
    assert [shard.path.stat().st_mtime_ns for shard in repeated.store.shards] == modification_times
    assert create_embedded_run(run.path, CORPUS, encoder="characters").store.path != run.store.path


@pytest.mark.parametrize("corruption", ["flip", "truncate", "empty"])
def test_a_corrupt_shard_is_named_and_rebuilt(run, corruption, caplog):
    path = run.store.shards[3].path
    content = path.read_bytes()
    flipped = content[:-9] + bytes([content[-9] ^ 1]) + content[-8:]
    path.write_bytes({"flip": flipped, "truncate": content[:900], "empty": b""}[corruption])
    run_stages(run, "embed")
    assert f"{path}: is damaged" in caplog.text
    assert path.read_bytes() == content


def test_a_store_from_a_newer_release_is_refused(run):
    path = run.store.path / "manifest.json"
    path.write_text(path.read_text().replace('"format_version": 1', '"format_version": 2'))
    with pytest.raises(TreequorumError, match="format version 2"):
        EmbeddingStore(run.store.path)


def test_a_manifest_with_an_invalid_field_is_named(run):
    path = run.store.path / "manifest.json"
    path.write_text(path.read_text().replace('"text_start": 0', '"text_start": -1'))
    with pytest.raises(CorruptFileError, match=r"manifest.json: is damaged \(shards.0.text_start"):
        EmbeddingStore(run.store.path)


@pytest.mark.parametrize("sentence_count", [0, 1, 300])
def test_the_streamed_digest_is_that_of_one_json_array(sentence_count):
    sentences = CORPUS[:sentence_count]
    content = json.dumps([(sentence.words, "") for sentence in sentences]).encode()
    with closing(CorpusSpool(sentences, [], drop_punctuation=False)) as spool:
        assert spool.corpus.digest == hashlib.sha256(content).hexdigest()[:16]


def measure_spool_peak_bytes(sentence_count):
    sentences = (Sentence(CORPUS[index % 300].words, "text", index) for index in range(sentence_count))
    tracemalloc.start()
    CorpusSpool(sentences, [], drop_punctuation=False).close()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak_bytes


def test_spooling_takes_no_more_memory_for_a_larger_corpus():
    assert measure_spool_peak_bytes(20_000) < 1.2 * measure_spool_peak_bytes(5_000)
