"""The evaluation corpora: their files in the data directory, and the sentences used for tuning."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from data_store.formats.corpus import read_corpus, read_trees
from data_store.trees import Sentence


class PublishedRecall(NamedTuple):
    """The mean recall that Jin et al. (2019) report for their flow model and for their baseline, DIMI."""

    flow: float
    dimi: float


def _is_in_dev_file(index: int, sentence: Sentence) -> bool:
    return "-dev." in sentence.path


def _is_outside_test_file(index: int, sentence: Sentence) -> bool:
    return "-test." not in sentence.path


@dataclass(frozen=True)
class Treebank:
    """An evaluation corpus.

    Attributes:
        patterns: Glob patterns relative to the data directory, or absolute paths.
        is_tuning_sentence: Whether a sentence, given with its index, was used to choose the defaults.
        published_recall: The paper's results for this corpus, if any.
        text_patterns: The files of the training text, if that is not the treebank's words.
        text_spellings: How the training text spells some characters of the treebank.
    """

    patterns: Sequence[str]
    is_tuning_sentence: Callable[[int, Sentence], bool] = _is_in_dev_file
    published_recall: PublishedRecall | None = None
    text_patterns: Sequence[str] = ()
    text_spellings: Mapping[str, str] = field(default_factory=dict)

    def read_gold(self, data_directory: Path) -> list[Sentence]:
        paths = _list_files(data_directory, self.patterns)
        translation = str.maketrans(dict(self.text_spellings))
        return [
            replace(sentence, words=tuple(word.translate(translation) for word in sentence.words))
            for sentence in read_trees(paths)
        ]

    def read_training_text(self, data_directory: Path) -> list[Sentence]:
        if not self.text_patterns:
            return self.read_gold(data_directory)
        return read_corpus(_list_files(data_directory, self.text_patterns))

    def select_sentences(self, gold: Sequence[Sentence], *, tuning: bool) -> list[Sentence]:
        """Return the sentences of `gold` that were used for tuning, or those that were not."""
        return [
            sentence
            for index, sentence in enumerate(gold)
            if self.is_tuning_sentence(index, sentence) == tuning
        ]


def _list_files(data_directory: Path, patterns: Sequence[str]) -> list[Path]:
    return [
        path
        for pattern in patterns
        for path in ([Path(pattern)] if Path(pattern).is_absolute() else sorted(data_directory.glob(pattern)))
    ]


_UYGHUR = Treebank(["ud/ug_udt-*"], _is_outside_test_file, PublishedRecall(54.1, 33.0))
_PENN = Treebank(["noncommercial/en_ptb_sample.mrg.gz"], lambda index, _: index < 1_000)

TREEBANKS = {
    "Uyghur": _UYGHUR,
    "Korean": Treebank(["ud/ko_kaist-*"], published_recall=PublishedRecall(51.1, 22.6)),
    "Finnish": Treebank(["ud/fi_tdt-*"], published_recall=PublishedRecall(52.5, 49.0)),
    "Czech": Treebank(["ud/cs_cac-*", "ud/cs_pud-*"], published_recall=PublishedRecall(52.9, 49.3)),
    "Russian": Treebank(["ud/ru_gsd-*"], published_recall=PublishedRecall(58.0, 50.2)),
    "Penn": _PENN,
    "WSJ-15k": replace(_PENN, text_patterns=[*_PENN.patterns, "noncommercial/en_wsj_conll2000.txt.gz"]),
    "German": Treebank(["brackets/de_ipchg*"]),
    "Japanese-Diet": Treebank(["brackets/ja_keyaki_diet*"], lambda *_: True),
    "Japanese-Wikipedia": Treebank(["brackets/ja_keyaki_wikipedia*"]),
    "Chinese": Treebank(["ud/zh_gsdsimp-*"]),
    "English-web": Treebank(["ud/en_ewt-*"]),
    "Korean-GSD": Treebank(["ud/ko_gsd-*"], lambda *_: True),
    "Wolof": Treebank(["ud/wo_wtb-*"], _is_outside_test_file),
    "Coptic": Treebank(["ud/cop_scriptorium-*"], _is_outside_test_file),
    # The paper's training text for Uyghur.
    "Uyghur-15000": replace(
        _UYGHUR, text_patterns=["jin2019/*.linetoks.gz"], text_spellings={"(": "LRB", ")": "RRB"}
    ),
}
