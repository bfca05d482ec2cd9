"""Whole processes that have little to do, beside the imports that a job must make."""

import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import HAN, hardware, read_rows, scratch, seconds, table, write_rows

_ROOT = Path(__file__).parents[1]
_REPEATS = 5
_PREDICT = "import han_model; han_model.Classifier.load('sentiment').predict(['Dull.'])"
_TRANSFORMS = """
import sys, apache_beam, pipeline as han
with apache_beam.Pipeline("FnApiRunner", argv=[]) as begin:
    labelled = begin | han.ReadDocuments(sys.argv[1]) | han.ClassifyDocuments("sentiment")
    labelled | han.WriteLabels(sys.argv[2], overwrite=True)
"""


def main() -> None:
    with scratch() as folder:
        five = write_rows(folder / "five.jsonl", read_rows(_ROOT / "examples/reviews.jsonl")[:5])
        label = [_ROOT / "run_pipeline.py", "--input", five, "--model", "sentiment"]
        label += ["--output", folder / "out"]
        # In this order, since the later ones find the output of "five documents".
        calls = {
            "importing Beam's RunInference and Numba": (
                ["-c", "import apache_beam.ml.inference.base, numba"],
                0,
            ),
            "five documents": (label, 0),
            "nothing new": (label, 0),
            "a wrong path": ([*label, "--input", folder / "missing"], 2),
            "a wrong field": ([*label, "--text_field", "body"], 2),
            "a setting that differs from the folder's": ([*label, "--attention", "none"], 2),
            "five documents, with 16 workers": ([*label, "--overwrite", "--workers", 16], 0),
            "`han evaluate`": ([*HAN, "evaluate", "--input", five, "--model", "sentiment"], 0),
            "`han explain`": ([*HAN, "explain", "--model", "sentiment", "Dull."], 0),
            "`han export`": ([*HAN, "export", folder / "out", "--to", folder / "a.csv"], 0),
            "`han report`": ([*HAN, "report", folder / "out"], 0),
            "`Classifier.load` and `predict`": (["-c", _PREDICT], 0),
            "our three transforms in a pipeline": (["-c", _TRANSFORMS, five, folder / "beam"], 0),
        }

        def run(arguments: list[object], status: int) -> None:
            done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True)
            assert done.returncode == status, done.stderr

        best = dict.fromkeys(calls, float("inf"))
        for _ in range(_REPEATS):
            shutil.rmtree(folder / "out", ignore_errors=True)
            for name, call in calls.items():
                best[name] = min(best[name], seconds(lambda call=call: run(*call)))
    row = table(hardware(), "seconds", "of the import")
    for name, taken in best.items():
        row(name, f"{taken:.2f}", f"{taken / next(iter(best.values())):.2f}")


if __name__ == "__main__":
    main()
