"""The spaCy pipeline component `treequorum`. It needs the `spacy` extra; docs/spacy.md describes it."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
from spacy.language import Language
from spacy.pipeline import Sentencizer
from spacy.tokens import Doc, Span, SpanGroup, Token
from spacy.util import minibatch

from data_store.trees import ROOT_HEAD, Tree
from evaluation.consensus.parse import Parse
from treequorum.api.grammar import load

SPANS_KEY = "constituents"


@Language.factory(
    "treequorum",
    assigns=["token.tag", "token.head", "token.dep", "token.is_sent_start", "doc.spans"],
    default_config={"flatten": False, "encoder": None, "device": None},
)
class TreequorumComponent:
    """Adds a run's tags, heads and constituents to each sentence of a `Doc`.

    Args:
        nlp: The pipeline, which spaCy passes.
        name: The component's name in the pipeline.
        path: The run or bundle.
        flatten: Whether to keep only the phrases that hold all dependents of their head word.
        encoder: As in `treequorum.load`.
        device: As in `treequorum.load`.
    """

    def __init__(
        self, nlp: Language, name: str, path: str, flatten: bool, encoder: str | None, device: str | None
    ) -> None:
        self.name = name
        self._grammar = load(path, encoder=encoder, device=device)
        self._flatten = flatten
        self._sentencizer = Sentencizer()

    def __call__(self, doc: Doc) -> Doc:
        (doc,) = self.pipe([doc])
        return doc

    def pipe(self, docs: Iterable[Doc], batch_size: int = 128) -> Iterator[Doc]:
        """Parse the sentences of `batch_size` documents together. Missing sentence boundaries are added."""
        for batch in minibatch(docs, batch_size):
            doc_sentences = [self._list_sentences(doc) for doc in batch]
            words = [[token.text for token in tokens] for sentences in doc_sentences for tokens in sentences]
            parses = iter(self._grammar.parse(words, flatten=self._flatten) if words else [])
            for doc, sentences in zip(batch, doc_sentences, strict=True):
                doc_parses = list(islice(parses, len(sentences)))
                _set_tags_and_constituents(doc, sentences, doc_parses)
                if doc_parses and doc_parses[0].heads is not None:
                    _set_heads(doc, sentences, doc_parses)
                yield doc

    def _list_sentences(self, doc: Doc) -> list[list[Token]]:
        if not doc.has_annotation("SENT_START"):
            self._sentencizer(doc)
        return [tokens for tokens in map(_list_words, doc.sents) if tokens]


def _list_words(span: Span) -> list[Token]:
    return [token for token in span if not token.is_space]


def _set_tags_and_constituents(doc: Doc, sentences: Sequence[list[Token]], parses: Sequence[Parse]) -> None:
    spans = []
    for tokens, parse in zip(sentences, parses, strict=True):
        for token, tag in zip(tokens, parse.tree.tags, strict=True):
            token.tag_ = tag
        for start, end, label in parse.tree.constituents:
            spans.append(Span(doc, tokens[start].i, tokens[end - 1].i + 1, label))
    support = [fraction for parse in parses for fraction in parse.support]
    doc.spans[SPANS_KEY] = SpanGroup(doc, name=SPANS_KEY, attrs={"support": support}, spans=spans)


def _set_heads(doc: Doc, sentences: Sequence[list[Token]], parses: Sequence[Parse]) -> None:
    """White space depends on the token before it, or at the start of a sentence on the token after it."""
    head_offsets = np.full(len(doc), -1)
    relations = ["dep"] * len(doc)
    for sentence in doc.sents:
        first_word = next(iter(_list_words(sentence)), sentence[0])
        head_offsets[sentence.start : first_word.i] = 1
        head_offsets[first_word.i] = 0
    for tokens, parse in zip(sentences, parses, strict=True):
        for position, head in enumerate(parse.heads or ()):
            index = tokens[position].i
            head_offsets[index] = 0 if head == ROOT_HEAD else tokens[head].i - index
            if parse.relations:
                relations[index] = parse.relations[position]
    relation_ids = [
        doc.vocab.strings.add(relation if offset else "ROOT")
        for relation, offset in zip(relations, head_offsets, strict=True)
    ]
    # Assigning `token.head` takes time proportional to the document for each token.
    columns = [head_offsets.astype(np.uint64), np.array(relation_ids, np.uint64)]
    doc.from_array(["HEAD", "DEP"], np.column_stack(columns))


def get_tree(span: Span) -> Tree:
    """Return the tree of a sentence or a constituent. This is the getter of `span._.tree`."""
    tokens = _list_words(span)
    position_by_index = {token.i: position for position, token in enumerate(tokens)}
    constituents = [
        (position_by_index[phrase.start], position_by_index[phrase.end - 1] + 1, phrase.label_)
        for phrase in span.doc.spans[SPANS_KEY]
        if span.start <= phrase.start and phrase.end <= span.end
    ]
    return Tree.from_spans([token.text for token in tokens], [token.tag_ for token in tokens], constituents)


Span.set_extension("tree", getter=get_tree, force=True)
