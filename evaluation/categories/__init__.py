"""Word and phrase categories, found by clustering word vectors. No annotation is used."""
