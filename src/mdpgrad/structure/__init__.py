"""Facts that follow from a model's graph alone, whatever its probabilities."""
