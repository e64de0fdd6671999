import numpy as np
from toy import WORDS, generate_toy_corpus

from data_store.encoders.characters import train_character_encoder
from data_store.encoders.registry import open_encoder, resolve_encoder
from data_store.run_directory import RunDirectory


def test_nearest_neighbour_of_known_and_unseen_words_has_the_same_class(tmp_path):
    sentences = [sentence.words for sentence in generate_toy_corpus(1_000)]
    train_character_encoder(sentences, RunDirectory(tmp_path).character_table_path)
    tags_by_word = {
        word: tag for tag in ("Det", "Noun", "Aux", "Verb", "Intr") for word in WORDS[tag].split()
    }
    tags_by_word["rechases"] = "Verb"

    encoder = open_encoder(resolve_encoder("characters", []), tmp_path)
    vectors = encoder.encode([list(tags_by_word)], 0).vectors["word"].astype(np.float32)
    similarities = vectors @ vectors.T
    np.fill_diagonal(similarities, -np.inf)
    tags = list(tags_by_word.values())
    assert [tags[index] for index in similarities.argmax(axis=1)] == tags
