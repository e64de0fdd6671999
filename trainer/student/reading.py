"""Read the annotation of input sentences, as corrections or as constraints. docs/refine.md has the rules."""

from collections.abc import Sequence
from dataclasses import replace

from data_store.errors import TreequorumError
from data_store.trees import MAX_SENTENCE_WORDS, NO_LABEL, ROOT_HEAD, Sentence, Tree, escape
from data_store.trees.projection import project_heads
from trainer.student.annotation import NO_ANNOTATION, ROOT_RELATION, UNKNOWN_LABEL, Annotation, is_crossing
from trainer.student.corrections import Correction


def read_constraints(sentence: Sentence, *, keep_brackets: bool, keep_heads: bool) -> Annotation:
    """Return the part of the sentence's annotation that `--keep-brackets` or `--keep-heads` keeps."""
    if keep_heads and sentence.from_dependencies:
        # If all heads are given, the subtree of each is a phrase.
        subtrees = sentence.tree.constituents if sentence.tree else ()
        phrases = tuple((start, end, UNKNOWN_LABEL) for start, end, _ in subtrees)
        return replace(_read_dependencies(sentence, "UPOS"), phrases=phrases)
    if keep_brackets and sentence.tree and not sentence.from_dependencies:
        return _read_brackets(sentence.tree, is_partial=True)
    if keep_brackets:
        raise TreequorumError(f"{sentence.location}: --keep-brackets needs bracketed trees as input")
    raise TreequorumError(f"{sentence.location}: --keep-heads needs CoNLL-U as input")


def read_treebank(
    sentences: Sequence[Sentence], earlier_corrections: Sequence[Correction], *, is_partial: bool
) -> list[Correction]:
    """Validate `sentences`, and return the corrections of those that have any annotation.

    Args:
        earlier_corrections: Those of the run that is refined, which must be in the same format.
        is_partial: Whether every bracketed tree may lack phrases.
    """
    sentences = [sentence for sentence in sentences if sentence.words]
    _check_one_format(sentences, earlier_corrections)
    has_universal_tags = any(any(sentence.get_column("UPOS")) for sentence in sentences)
    corrections = []
    latest_corrections: dict[tuple[str, tuple[str, ...]], Correction] = {}
    for sentence in sentences:
        if sentence.from_dependencies:
            annotation = _read_dependencies(sentence, "UPOS" if has_universal_tags else "XPOS")
        else:
            annotation = _read_brackets(sentence.require_tree(), is_partial)
        if annotation == NO_ANNOTATION:
            continue
        _check_length(sentence)
        correction = Correction(sentence.words, annotation, sentence.location, sentence.conllu)
        _check_no_crossing(correction, latest_corrections.get((sentence.path, sentence.words)))
        latest_corrections[sentence.path, sentence.words] = correction
        corrections.append(correction)
    return corrections


def _read_brackets(tree: Tree, is_partial: bool) -> Annotation:
    labels = [label for _, _, label in tree.constituents]
    has_bare_root = labels[0] == NO_LABEL and NO_LABEL in tree.tags and set(labels) != {NO_LABEL}
    is_partial = is_partial or labels[0] == UNKNOWN_LABEL or has_bare_root

    # The reader gives NO_LABEL where there is none, but a complete tree may also use it as a category.
    is_untagged = is_partial or set(tree.tags) <= {NO_LABEL, UNKNOWN_LABEL}
    unknown_tags = {UNKNOWN_LABEL, NO_LABEL} if is_untagged else {UNKNOWN_LABEL}
    tags = _drop_empty_layer(tuple(None if tag in unknown_tags else tag for tag in tree.tags))
    phrases = tuple(
        (start, end, UNKNOWN_LABEL if is_partial and label == NO_LABEL else label)
        for start, end, label in tree.constituents
    )
    if is_partial and phrases == ((0, len(tree.words), UNKNOWN_LABEL),):
        phrases = ()
    return Annotation(phrases, not is_partial, tags)


def _read_dependencies(sentence: Sentence, tag_column: str) -> Annotation:
    heads = list(sentence.partial_heads)
    relations = list(sentence.get_column("DEPREL"))
    if project_heads([ROOT_HEAD if head is None else head for head in heads]).has_cycle:
        raise TreequorumError(f"{sentence.location}: the heads of the sentence form a cycle")

    # Some editors attach every word that has no head yet to the root.
    roots = [word for word, head in enumerate(heads) if head == ROOT_HEAD]
    if len(roots) > 1:
        labeled_roots = [word for word in roots if relations[word] == ROOT_RELATION]
        for word in roots:
            if labeled_roots != [word]:
                heads[word] = None
                relations[word] = None
    for word, head in enumerate(heads):
        if head is None and relations[word] == ROOT_RELATION:
            relations[word] = None

    tags = tuple(tag and escape(tag) for tag in sentence.get_column(tag_column))
    annotation = Annotation(tags=_drop_empty_layer(tags), relations=_drop_empty_layer(tuple(relations)))
    if all(head is None for head in heads):
        return annotation
    _check_length(sentence)
    return replace(annotation, heads=tuple(heads))


def _drop_empty_layer(values: tuple[str | None, ...]) -> tuple[str | None, ...]:
    return values if any(values) else ()


def _check_length(sentence: Sentence) -> None:
    if len(sentence.words) > MAX_SENTENCE_WORDS:
        raise TreequorumError(
            f"{sentence.location}: the annotated sentence has {len(sentence.words):,} words, and the limit "
            f"is {MAX_SENTENCE_WORDS}; split it"
        )


def _check_one_format(sentences: Sequence[Sentence], earlier_corrections: Sequence[Correction]) -> None:
    formats = [(correction.conllu is not None, correction.location) for correction in earlier_corrections[:1]]
    formats += [(sentence.from_dependencies, sentence.location) for sentence in sentences]
    names = {True: "dependencies", False: "a bracketed tree"}
    for has_dependencies, location in formats:
        if has_dependencies != formats[0][0]:
            raise TreequorumError(
                f"{location}: has {names[has_dependencies]}, but {formats[0][1]} has "
                f"{names[formats[0][0]]}; a refined run learns from one format"
            )


def _check_no_crossing(correction: Correction, duplicate: Correction | None) -> None:
    """Refuse two annotations of one sentence, in one file, whose brackets cross."""
    if duplicate is None:
        return
    for span in correction.annotation.chains:
        if any(is_crossing(span, other) for other in duplicate.annotation.chains):
            phrase = " ".join(correction.words[slice(*span)])
            raise TreequorumError(
                f"{correction.location}: the brackets around {phrase!r} cross those that the same sentence "
                f"has at {duplicate.location}; delete one of the two trees"
            )
