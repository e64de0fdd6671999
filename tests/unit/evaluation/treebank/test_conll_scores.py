"""UAS, LAS, UPOS and the alignment by characters, against counts that can be read off the inputs."""

import pytest

from data_store.errors import TreequorumError
from treequorum import evaluate


def write_conllu(path, *sentences):
    """Each sentence is a string of `FORM/UPOS/HEAD/DEPREL` words, and `FIRST-LAST=FORM` multiword tokens."""
    lines = []
    for sentence in sentences:
        word_id = 0
        for item in sentence.split():
            if "=" in item:
                lines.append("\t".join(item.split("=") + ["_"] * 8))
                continue
            word_id += 1
            form, tag, head, relation = item.split("/")
            lines.append(f"{word_id}\t{form}\t_\t{tag}\t_\t_\t{head}\t{relation}\t_\t_")
        lines.append("")
    path.write_text("\n".join(lines) + "\n")
    return path


PROJECTIVE = "my/DET/2/nmod:poss dog/NOUN/3/nsubj barks/VERB/0/root ./PUNCT/3/punct"
NON_PROJECTIVE = "a/NOUN/3/nmod b/VERB/0/root c/NOUN/2/obj d/NOUN/2/obl"


def test_conll_scores_include_punctuation_and_non_projective_sentences(tmp_path):
    gold = write_conllu(tmp_path / "gold.conllu", PROJECTIVE, NON_PROJECTIVE)
    predicted = write_conllu(
        tmp_path / "predicted.conllu",
        "my/PRON/2/nmod dog/NOUN/3/obj barks/VERB/0/root ./PUNCT/2/punct",
        "a/NOUN/2/nmod b/VERB/0/root c/NOUN/2/obj d/NOUN/2/obl",
    )
    scores = evaluate(predicted, gold)
    assert scores["conll_words"] == 8
    assert scores["uas"] == 100 * 6 / 8
    assert scores["las"] == 100 * 5 / 8
    assert scores["upos"] == 100 * 7 / 8


def test_induced_tags_and_relations_get_no_las_or_upos(tmp_path):
    gold = write_conllu(tmp_path / "gold.conllu", PROJECTIVE.replace("DET/2/nmod:poss", "X/2/dep"))
    predicted = write_conllu(tmp_path / "p.conllu", "my/X/2/dep dog/X/3/dep barks/X/0/root ./X/3/dep")
    assert evaluate(predicted, gold).keys() & {"uas", "las", "upos"} == {"uas"}


def test_uas_is_an_f1_when_the_tokenizations_differ(tmp_path):
    gold = write_conllu(tmp_path / "gold.conllu", "we/X/4/a do/X/4/b n't/X/4/c go/X/0/root")
    predicted = write_conllu(tmp_path / "predicted.conllu", "we/X/3/a don't/X/3/b go/X/0/root")
    assert evaluate(predicted, gold)["uas"] == pytest.approx(200 * 2 / (4 + 3))


def test_a_multiword_token_aligns_by_its_surface_form(tmp_path):
    gold = write_conllu(tmp_path / "gold.conllu", "vamos/V/0/root 2-3=al a/P/4/case el/D/4/det mar/N/1/obl")
    assert evaluate(["(X vamos (X al mar))"], gold)["f1"] == 100
    assert evaluate(["(X (X vamos al) mar)"], gold)["f1"] == 50


GOLD_TREE = "(S (NP (J pre-war) (N cars)) (VP (V cost) (NP ($ $) (CD 5))) (. .))"


@pytest.mark.parametrize(
    ("predicted", "recall", "precision"),
    [
        ("(X (X (X pre (X - war)) cars) (X cost (X $ 5.)))", 100, 100),
        ("(X (X pre (X war cars)) (X cost (X $ 5)))", 100, 80),
        ("(X (X pre - war cars) (X (X cost $) 5.))", 75, 75),
    ],
    ids=["spans inside a gold word", "a span cuts a gold word", "a boundary after a symbol"],
)
def test_spans_align_by_characters(predicted, recall, precision):
    scores = evaluate([predicted], [GOLD_TREE])
    assert scores["recall"] == recall
    assert scores["precision"] == precision


def test_different_letters_are_refused():
    with pytest.raises(TreequorumError, match="has 'post' where"):
        evaluate(["(X post war cars cost $ 5 .)"], [GOLD_TREE])
