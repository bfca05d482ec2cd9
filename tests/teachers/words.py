"""Words that the tiny encoder knows, and that no corpus uses."""

SYNONYMS = {"good": "splendid", "bad": "dreadful", "odd": "weird"}
FOREIGN = "comet oak harbour violin copper glacier saddle pepper".split()  # noqa: SIM905
