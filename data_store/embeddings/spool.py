"""A corpus read once into a temporary file, so that it can be checked and stored without being held."""

import hashlib
import json
import tempfile
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from pydantic import NonNegativeInt

from data_store.embeddings.chunks import DropPunctuation, get_modelled_words, iter_chunks
from data_store.trees import ImageReference, Sentence

MAX_VOCABULARY = 100_000
_DIGEST_LENGTH = 16


@dataclass(frozen=True)
class TextRange:
    """The bytes of one shard's sentences in the text file. The field names are keys of manifest.json."""

    first_sentence: NonNegativeInt
    text_start: NonNegativeInt
    text_size: NonNegativeInt
    text_digest: str
    held_out: bool


@dataclass
class CorpusSummary:
    """What planning a run needs to know about the training or the held-out sentences.

    Attributes:
        digest: Identifies the words, and the images by their content.
        source: The file of the first sentence.
        length_counts: The number of sentences with each number of modelled words.
        location_without_image: The file and line of the first sentence that has no image, if any.
    """

    digest: str = ""
    source: str = ""
    length_counts: Counter[int] = field(default_factory=Counter)
    location_without_image: str | None = None

    @property
    def sentence_count(self) -> int:
        return self.length_counts.total()


class CorpusSpool:
    """Holds the lines of a store's text file. Memory grows only with the number of word types."""

    def __init__(
        self, corpus: Iterable[Sentence], held_out: Iterable[Sentence], drop_punctuation: DropPunctuation
    ) -> None:
        self.drop_punctuation = drop_punctuation
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        self.text_ranges: list[TextRange] = []
        self._sentence_count = 0
        self._word_counts = Counter[str]()
        try:
            self.corpus = self._append(corpus, is_held_out=False)
            self.held_out = self._append(held_out, is_held_out=True)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.file.close()

    def list_vocabulary(self) -> list[str]:
        return [word for word, count in self._word_counts.most_common(MAX_VOCABULARY) if count > 1]

    def _append(self, sentences: Iterable[Sentence], is_held_out: bool) -> CorpusSummary:
        summary = CorpusSummary()
        # The digest is that of one JSON array with a (words, image digest) pair for each sentence.
        digest = hashlib.sha256(b"[")
        separator = ""
        for chunk in iter_chunks(sentences):
            pairs = [(sentence.words, sentence.image.digest if sentence.image else "") for sentence in chunk]
            digest.update((separator + json.dumps(pairs)[1:-1]).encode())
            separator = ", "
            self._write_chunk(chunk, is_held_out)
            summary.source = summary.source or chunk[0].path
            for sentence in chunk:
                words = get_modelled_words(sentence.words, self.drop_punctuation)
                summary.length_counts[len(words)] += 1
                if not is_held_out:
                    self._word_counts.update(map(str.casefold, words))
                if summary.location_without_image is None and not (sentence.image and sentence.image.digest):
                    summary.location_without_image = sentence.location
        digest.update(b"]")
        summary.digest = digest.hexdigest()[:_DIGEST_LENGTH]
        return summary

    def _write_chunk(self, chunk: list[Sentence], is_held_out: bool) -> None:
        content = "".join(map(_encode_sentence, chunk)).encode()
        text_range = TextRange(
            self._sentence_count, self.file.tell(), len(content), compute_digest(content), is_held_out
        )
        self.text_ranges.append(text_range)
        self.file.write(content)
        self._sentence_count += len(chunk)


def _encode_sentence(sentence: Sentence) -> str:
    record: dict[str, object] = {"words": sentence.words}
    if sentence.image:
        record["picture"] = sentence.image
    return json.dumps(record, ensure_ascii=False) + "\n"


def decode_sentence(line: bytes, path: str, line_number: int) -> Sentence:
    record = json.loads(line)
    image = ImageReference(*record["picture"]) if "picture" in record else None
    return Sentence(tuple(record["words"]), path, line_number, image=image)


def compute_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:_DIGEST_LENGTH]
