"""The student: a discriminative parser that learns from a run's trees or from corrected ones."""
