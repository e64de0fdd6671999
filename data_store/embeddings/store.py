"""A directory of shards: one corpus as one encoder embeds it. docs/formats.md lists its files."""

import json
import logging
import math
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np

from data_store.embeddings.chunks import DropPunctuation, EmbeddedChunk, get_modelled_words
from data_store.embeddings.embed import embed_sentences
from data_store.embeddings.shards import IMAGES, read_totals, verify_shard, write_shard
from data_store.embeddings.spool import (
    MAX_VOCABULARY,
    CorpusSpool,
    TextRange,
    compute_digest,
    decode_sentence,
)
from data_store.encoders.identity import EncoderIdentity
from data_store.encoders.registry import open_encoder, open_vision_encoder
from data_store.errors import CorruptFileError
from data_store.io.atomic import write_atomically
from data_store.io.json_files import read_record, write_json
from data_store.trees import Sentence, Words

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
_SAMPLE_WORDS_PER_SHARD = 8_000  # Just under a full shard, which allows for the small first ones.
_MANIFEST_NAME = "manifest.json"
_TEXT_NAME = "sentences.jsonl"


@dataclass(frozen=True)
class Shard:
    """One chunk of the corpus: its lines in the store's text file, and the HDF5 file for its vectors."""

    path: Path
    text: TextRange

    def read_sentences(self) -> list[Sentence]:
        text_path = self.path.with_name(_TEXT_NAME)
        with text_path.open("rb") as file:
            file.seek(self.text.text_start)
            content = file.read(self.text.text_size)
        if compute_digest(content) != self.text.text_digest:
            raise CorruptFileError(f"{text_path}: is damaged; `induce` with the corpus rebuilds it")
        numbered_lines = enumerate(content.splitlines(), start=self.text.first_sentence + 1)
        return [decode_sentence(line, str(text_path), number) for number, line in numbered_lines]

    def is_intact(self) -> bool:
        try:
            verify_shard(self.path)
        except (FileNotFoundError, CorruptFileError):
            return False
        return True


@dataclass(frozen=True)
class CorpusStatistics:
    """The corpus-level values that a model is built from. The field names are the keys of corpus.json.

    Attributes:
        vocabulary: The case-folded words that occur more than once, most frequent first.
        words: The number of words in the shards that training reads.
        unknown_words: The number of those that the encoder does not know.
        means: For each view, the mean of each vector dimension. `deviations` is analogous.
        word_counts: The counts of the most frequent case-folded words in those shards, in descending order.
    """

    vocabulary: list[str]
    words: int
    unknown_words: int
    means: dict[str, list[float]]
    deviations: dict[str, list[float]]
    image_mean: list[float] = field(default_factory=list)
    image_deviation: list[float] = field(default_factory=list)
    word_counts: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class StoreManifest:
    """The field names are the keys of manifest.json."""

    encoder: EncoderIdentity
    vision: EncoderIdentity | None
    drop_punctuation: DropPunctuation
    shards: list[TextRange]
    vocabulary: list[str]

    @classmethod
    def from_spool(
        cls, spool: CorpusSpool, encoder: EncoderIdentity, vision: EncoderIdentity | None = None
    ) -> "StoreManifest":
        return cls(encoder, vision, spool.drop_punctuation, spool.text_ranges, spool.list_vocabulary())


class EmbeddingStore:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.text_path = path / _TEXT_NAME
        self.manifest = read_record(path / _MANIFEST_NAME, StoreManifest, FORMAT_VERSION)
        shards = [
            Shard(path / f"shard-{index:05}.h5", text) for index, text in enumerate(self.manifest.shards)
        ]
        self.shards = [shard for shard in shards if not shard.text.held_out]
        self.held_out = [shard for shard in shards if shard.text.held_out]

    @classmethod
    def create(cls, parent: Path, manifest: StoreManifest, spool: CorpusSpool) -> "EmbeddingStore":
        """Write the text and manifest to a directory of `parent` named by their digest. No shard changes."""
        store = cls(_write_manifest(parent, manifest))
        store.write_text(spool)
        return store

    def create_sibling(self, encoder: EncoderIdentity) -> "EmbeddingStore":
        """Create the store of the same text for another `encoder`, in the same parent directory."""
        store = EmbeddingStore(_write_manifest(self.path.parent, replace(self.manifest, encoder=encoder)))
        with write_atomically(store.text_path) as temporary_path:
            shutil.copyfile(self.text_path, temporary_path)
        return store

    def write_text(self, spool: CorpusSpool) -> None:
        spool.file.seek(0)
        with write_atomically(self.text_path) as temporary_path, temporary_path.open("wb") as file:
            shutil.copyfileobj(spool.file, file)

    def select_shards(self, word_count: int | None) -> list[Shard]:
        """Return evenly spaced shards that hold about `word_count` words, or all if that is None."""
        if word_count is None:
            return self.shards
        total_count = len(self.shards)
        count = min(total_count, math.ceil(word_count / _SAMPLE_WORDS_PER_SHARD))
        return [self.shards[index * total_count // count] for index in range(count)]

    def list_source_paths(self) -> list[Path]:
        """Return the local encoders and the first image: what a node must read to embed a shard."""
        encoders = (self.manifest.encoder, self.manifest.vision)
        paths = [Path(encoder.name) for encoder in encoders if encoder and Path(encoder.name).is_absolute()]
        if self.manifest.vision:
            sentences = self.shards[0].read_sentences()[:1]
            paths += [Path(sentence.image.path) for sentence in sentences if sentence.image]
        return paths

    def iter_modelled_sentences(self, word_count: int | None = None) -> Iterator[Words]:
        """Yield the sentences of `select_shards(word_count)`, as the encoder reads them."""
        for shard in self.select_shards(word_count):
            for sentence in shard.read_sentences():
                yield get_modelled_words(sentence.words, self.manifest.drop_punctuation)

    def compute_statistics(self, shards: Sequence[Shard]) -> CorpusStatistics:
        """Combine the totals stored in `shards`, which must have been written."""
        word_count = 0
        unknown_word_count = 0
        moments: dict[str, np.ndarray] = {}
        for shard in shards:
            shard_word_count, shard_unknown_count, shard_moments = read_totals(shard.path)
            word_count += shard_word_count
            unknown_word_count += shard_unknown_count
            moments = {view: moments.get(view, 0) + sums for view, sums in shard_moments.items()}
        means = {}
        deviations = {}
        for view, (count, total, square_total) in moments.items():
            mean = total / count
            means[view] = mean.tolist()
            deviations[view] = np.sqrt((square_total / count - mean**2).clip(0)).tolist()
        image_mean = means.pop(IMAGES, [])
        image_deviation = deviations.pop(IMAGES, [])
        vocabulary = self.manifest.vocabulary
        return CorpusStatistics(
            vocabulary,
            word_count,
            unknown_word_count,
            means,
            deviations,
            image_mean,
            image_deviation,
            self._count_words(shards),
        )

    def _count_words(self, shards: Sequence[Shard]) -> dict[str, int]:
        counts = Counter[str]()
        for shard in shards:
            for sentence in shard.read_sentences():
                counts.update(
                    map(str.casefold, get_modelled_words(sentence.words, self.manifest.drop_punctuation))
                )
        return dict(counts.most_common(MAX_VOCABULARY))

    def embed_text(self, shard: Shard, run_path: Path) -> tuple[EmbeddedChunk, int]:
        """Return the shard's word vectors and its count of unknown words, without storing them."""
        drop_punctuation = self.manifest.drop_punctuation
        sentences = [
            get_modelled_words(sentence.words, drop_punctuation) for sentence in shard.read_sentences()
        ]
        encoder = open_encoder(self.manifest.encoder, run_path)
        return embed_sentences(encoder, sentences, shard.text.first_sentence)

    def ensure_shard(self, shard: Shard, run_path: Path) -> None:
        """Write the shard's HDF5 file unless it is intact."""
        try:
            verify_shard(shard.path)
            return
        except FileNotFoundError:
            pass
        except CorruptFileError as error:
            logger.warning("%s; rebuilding it", error)
        chunk, unknown_word_count = self.embed_text(shard, run_path)
        if self.manifest.vision:
            paths = [sentence.image.path for sentence in shard.read_sentences() if sentence.image]
            images = open_vision_encoder(self.manifest.vision).encode(paths)
            chunk = replace(chunk, images=images.astype(np.float16))
        write_shard(shard.path, chunk, unknown_word_count)


def _write_manifest(parent: Path, manifest: StoreManifest) -> Path:
    """Write `manifest` to the directory of `parent` that its digest names, and return that directory."""
    content = asdict(manifest)
    path = parent / compute_digest(json.dumps(content).encode())
    write_json(path / _MANIFEST_NAME, FORMAT_VERSION, content)
    return path
