"""`reproduce`: the papers' figures, with each claim in their text put to the test."""
