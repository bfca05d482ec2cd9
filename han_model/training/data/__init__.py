"""The training corpus, its split, and the batches and features made from it."""
