"""A job inside someone else's process: what it imports, logs and leaves running."""

import logging
import subprocess
import sys
import threading

import pytest
import torch
from apache_beam.options.pipeline_options import PipelineOptions

from han_model import Classifier, UsageError
from han_model.network import Han
from pipeline.cli import label as label_command
from pipeline.cli.arguments import Parser
from tests.support import random_checkpoint, records, unfinished_files, write_jsonl

HEAVY = """
import sys
from pipeline.cli import main
status = main(sys.argv[1:])
print(status, *sorted({"apache_beam", "numba", "torch"} & set(sys.modules)))
"""


def run_script(script, *arguments):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize(
    "flags, status",
    [
        ([], 0),
        (["--runner", "DirectRunner"], 0),
        (["--input", "missing"], 2),
        (["--model", "missing"], 2),
        (["--text_field", "missing"], 2),
        (["--text_feild", "text"], 2),
        (["--top_words", "0"], 2),
        (["--attention", "none"], 2),
    ],
)
def test_nothing_new_and_wrong_calls_need_no_heavy_import(
    label, corpus, output, tiny_model, flags, status
):
    write_jsonl(corpus / "a.jsonl", records(3))
    (corpus / "b.csv").write_text("text\nDull.\n")
    label()
    call = ["label", "--input", corpus, "--model", tiny_model, "--output", output, *flags]
    assert run_script(HEAVY, *call).stdout.splitlines()[-1] == str(status)


def test_no_flag_of_beams_is_taken_for_a_misspelling_of_ours():
    label_command.add_arguments(parser := Parser())
    theirs = [f"--{name}" for name in PipelineOptions([]).get_all_options()]
    assert parser.parse_known_args([*theirs, "--input=a", "--model=m", "--output=o"])[1] == theirs


def test_a_job_builds_the_network_once(label, corpus, tmp_path, monkeypatch):
    random_checkpoint(seed=12345).save(tmp_path / "model")
    write_jsonl(corpus / "a.jsonl", records(3))
    built, build = [], Han.__init__
    monkeypatch.setattr(Han, "__init__", lambda *a, **k: built.append(build(*a, **k)))
    label(model=tmp_path / "model")
    assert len(built) == 1


def test_a_job_logs_no_warning_and_keeps_the_callers_threads(small_units, label, corpus, caplog):
    write_jsonl(corpus / "a.jsonl", records(300))
    before = torch.get_num_threads()
    with caplog.at_level(logging.WARNING):
        label()
    assert (caplog.text, torch.get_num_threads()) == ("", before)


def test_python_callers_are_told_keywords(label, corpus):
    write_jsonl(corpus / "a.jsonl", records(3))
    with pytest.raises(UsageError, match="; text_fields takes one of"):
        label(text_fields=("body",))


def test_the_command_shows_our_warnings_and_not_the_libraries(corpus, output):
    script = """
import logging
from pipeline.cli import main, report
def run(*_):
    logging.getLogger("apache_beam.runners").warning("theirs")
    logging.getLogger("han_model.runtime.devices").warning("ours")
    return 0
report.run = run
main(["report"])
"""
    assert run_script(script).stderr == "han: ours\n"


def test_a_failed_job_joins_its_other_workers(small_units, label, corpus, output, monkeypatch):
    write_jsonl(corpus / "a.jsonl", records(900))
    both_busy, returned = threading.Barrier(2), threading.Event()
    calls, late, infer = [], [], Classifier.infer

    def fail_in_one(model, batch, *rest):
        calls.append(batch)
        if len(calls) <= 2:
            if both_busy.wait(30) == 0:
                raise ZeroDivisionError("the first worker's own")
            late.append(returned.wait(0.5))
        return infer(model, batch, *rest)

    monkeypatch.setattr(Classifier, "infer", fail_in_one)
    with pytest.raises(Exception, match="the first worker's own"):
        label()
    returned.set()
    assert late == [False]
    assert unfinished_files(output) == 0
