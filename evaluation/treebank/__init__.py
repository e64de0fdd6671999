"""Gold treebanks, and the scores of parses against them."""
