"""With the real encoder, which is downloaded. The texts were written by a model, for this test."""

import itertools
import subprocess
import sys

from tests.support import write_jsonl

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
TOPICS = {
    "cooking": "soup,pasta,oven,recipe,salad,bread,garlic,sauce,frying pan,dessert",
    "sport": "football,tennis final,goalkeeper,marathon,league,referee,cup,coach,stadium,team",
    "computers": "laptop,keyboard,software,server,password,printer,browser,database,router,monitor",
}
FRAMES = [
    "Tell me about the {}.",
    "What happened to the {}?",
    "I like this {}.",
    "Is the {} ready?",
]
# No word that decides these is in the corpus. The last has a typo.
UNSEEN = {
    "I like this cheese.": "cooking",
    "Tell me about the chicken.": "cooking",
    "What happened to the basketball?": "sport",
    "Tell me about the hockey.": "sport",
    "Is the processor ready?": "computers",
    "Is the keybaord ready?": "computers",
}
LABEL = """
import sys
sys.modules.update(transformers=None, sentence_transformers=None, huggingface_hub=None)
from han_model import Classifier
print(*(one.label for one in Classifier.load(sys.argv[1], "cpu").predict(sys.argv[2:])))
"""


def test_the_names_of_the_classes_make_a_model_that_labels_without_the_teacher(han, tmp_path):
    things = ",".join(TOPICS.values()).split(",")
    rows = [{"text": frame.format(thing)} for frame, thing in itertools.product(FRAMES, things)]
    (classes := tmp_path / "classes.txt").write_text("\n".join(TOPICS))
    corpus, model = write_jsonl(tmp_path / "corpus.jsonl", rows), tmp_path / "model"
    flags = "--classes", classes, "--unlabelled", corpus, "--teacher", ENCODER, "--output", model
    status, printed, error = han("train", *flags)
    assert (status, ENCODER in printed) == (0, True), error

    call = [sys.executable, "-c", LABEL, model, *UNSEEN, "酒店很好"]
    labels = subprocess.run(call, check=True, capture_output=True, text=True).stdout.split()
    assert labels == [*UNSEEN.values(), "None"]
