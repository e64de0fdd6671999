"""`load_parser`: the parser of any finished run, whether induced, distilled or refined."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

from data_store.devices import get_default_device
from data_store.embeddings.chunks import EmbeddedChunk
from data_store.trees import Words
from evaluation.consensus.flattening import flatten_parse
from evaluation.consensus.parse import Parse
from trainer.inference.heads import HeadFinder
from trainer.inference.modelled_text import ModelledText
from trainer.runs.ensemble_metadata import check_seed, has_flat_consensus, read_ensemble_metadata
from trainer.runs.run import Run
from trainer.student.annotation import NO_ANNOTATION, Annotation
from trainer.student.constraints import apply_annotation, compute_crossing_penalties
from trainer.student.corrections import read_corrections
from trainer.student.decoding import parse_examples
from trainer.student.examples import Example
from trainer.student.model_io import load_network
from trainer.student.network import StudentNetwork

if TYPE_CHECKING:
    import torch


class Parser(Protocol):
    needs_embedding: bool
    """Whether `parse` reads its `chunk`. If not, the run's encoder need not be loaded."""

    def parse(
        self, sentences: Sequence[Words], chunk: EmbeddedChunk | None, constraints: Sequence[Annotation] = ()
    ) -> list[Parse]:
        """Return a parse of each sentence.

        Args:
            sentences: All words of each sentence.
            chunk: Their embedding by the run's encoder.
            constraints: Empty, or for each sentence the annotation that its parse must have.
        """


class ConsensusParser:
    """Parses with all seeds of a run, or with `seed` alone."""

    def __init__(self, run: Run, seed: int | None, device: torch.device) -> None:
        # A distilled parser starts faster without the grammar models.
        from trainer.student.distilled_ensemble import load_ensemble_parser

        metadata = read_ensemble_metadata(run)
        self._ensemble = load_ensemble_parser(run, metadata.seeds if seed is None else [seed], device)
        self._categories = metadata.categories if seed is None else None
        self.needs_embedding = run.manifest.settings.parses_with_encoder
        self._drop_punctuation = run.manifest.settings.encoder.drop_punctuation
        self._head_finder = load_head_finder(run)
        self._is_flat = seed is None and has_flat_consensus(run, metadata)

    def parse(
        self, sentences: Sequence[Words], chunk: EmbeddedChunk | None, constraints: Sequence[Annotation] = ()
    ) -> list[Parse]:
        assert chunk is not None
        if not constraints:
            parses = self._ensemble.parse(sentences, chunk, self._categories)
            return self._finish_parses(parses, chunk)
        text = ModelledText(sentences, self._drop_punctuation)
        predictions = self._ensemble.predict_text(text, chunk)
        for index, prediction in predictions.items():
            if constraints[index].phrases:
                penalties = compute_crossing_penalties(constraints[index], text.positions[index])
                scores = prediction.span_marginals + penalties
                consensus = prediction.votes.decode_best_tree(scores)
                predictions[index] = prediction._replace(consensus=consensus, span_marginals=scores)
        parses = self._ensemble.build_parses(sentences, chunk, predictions, self._categories)
        return list(map(apply_annotation, self._finish_parses(parses, chunk), constraints))

    def _finish_parses(self, parses: Sequence[Parse], chunk: EmbeddedChunk) -> list[Parse]:
        headed_parses = self._head_finder.add_heads(parses, chunk)
        return list(map(flatten_parse, headed_parses)) if self._is_flat else headed_parses


class StudentParser:
    """Parses with a student network alone."""

    def __init__(self, network: StudentNetwork) -> None:
        self.network = network
        self.needs_embedding = network.config.needs_embedding

    def parse(
        self, sentences: Sequence[Words], chunk: EmbeddedChunk | None, constraints: Sequence[Annotation] = ()
    ) -> list[Parse]:
        examples = [
            Example(words, constraints[index] if constraints else NO_ANNOTATION, chunk=chunk, index=index)
            for index, words in enumerate(sentences)
        ]
        return parse_examples(self.network, examples)


class RefinedParser:
    """Parses with the network of a refined run, which reads the induced parses as features."""

    def __init__(self, run: Run, device: torch.device) -> None:
        self._network = load_network(run.refined_model_path, run).to(device)
        self._induced_parser = load_induced_parser(run, device)
        self._head_finder = load_head_finder(run)
        self._corrections = {correction.words: correction.annotation for correction in read_corrections(run)}
        self.needs_embedding = self._network.config.needs_embedding or self._induced_parser.needs_embedding

    def parse(
        self, sentences: Sequence[Words], chunk: EmbeddedChunk | None, constraints: Sequence[Annotation] = ()
    ) -> list[Parse]:
        """A corrected sentence gets its correction, unless it has a constraint."""
        assert chunk is not None
        examples = []
        for index, induced in enumerate(self._induced_parser.parse(sentences, chunk)):
            annotation = constraints[index] if constraints else NO_ANNOTATION
            if annotation == NO_ANNOTATION:
                annotation = self._corrections.get(induced.tree.words, NO_ANNOTATION)
            examples.append(Example(induced.tree.words, annotation, induced, chunk, index))
        return parse_refined_chunk(self._network, self._head_finder, examples)


def parse_refined_chunk(
    network: StudentNetwork, head_finder: HeadFinder, examples: Sequence[Example]
) -> list[Parse]:
    """Parse all examples of one chunk. If only phrases were learned, choose heads that agree with them."""
    parses = parse_examples(network, examples)
    if network.config.has_arcs or not network.config.has_spans:
        return parses
    chunk = examples[0].chunk
    assert chunk is not None
    parses = head_finder.add_heads([Parse(parse.tree, parse.support) for parse in parses], chunk)
    return [
        apply_annotation(parse, example.annotation) for parse, example in zip(parses, examples, strict=True)
    ]


def load_head_finder(run: Run) -> HeadFinder:
    return HeadFinder.from_run(run, read_ensemble_metadata(run).heads)


def load_parser(run: Run, seed: int | None = None, device: torch.device | None = None) -> Parser:
    """Return the run's parser, or that of one `seed`. `device` is by default a usable GPU, else the CPU."""
    device = device or get_default_device()
    check_seed(run, read_ensemble_metadata(run), seed)
    if seed is not None:
        return ConsensusParser(run, seed, device)
    return RefinedParser(run, device) if run.is_refined else load_induced_parser(run, device)


def load_induced_parser(run: Run, device: torch.device) -> Parser:
    """Return the parser beneath any refinement: the run's student if it has one, else its seeds."""
    if run.has_student:
        return StudentParser(load_network(run.student_model_path, run).to(device))
    return ConsensusParser(run, None, device)
