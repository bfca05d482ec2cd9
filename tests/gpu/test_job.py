import pytest
import torch

from benchmarks import gpu as benchmark
from han_model import Classifier
from han_model.kernels.gpu.feeder import Feeder
from han_model.network import Han
from han_model.runtime import devices
from han_model.text.columns import to_arrow
from pipeline import HanModelHandler, label_corpus
from tests.support import (
    example_texts,
    random_checkpoint,
    read_rows,
    records,
    run_records,
    write_jsonl,
)


@pytest.fixture
def card(device, short_trial, monkeypatch):
    """Without a GPU, the host poses as one."""
    if device == "cpu":
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (2**30, 2**30))
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (8, 9))
        monkeypatch.setattr(devices, "_gpu_fault", lambda: None)
        monkeypatch.setattr(Han, "to", lambda network, device: network)


def test_the_job_gives_the_cpus_results(tmp_path, request):
    checkpoint, model = random_checkpoint(seed=7), tmp_path / "model"
    checkpoint.save(model)
    for part in "ab":
        write_jsonl(tmp_path / "in" / f"{part}.jsonl", records(3, prefix=part))
    label_corpus(tmp_path / "in", model, tmp_path / "cpu", device="cpu")
    request.getfixturevalue("card")
    record = label_corpus(tmp_path / "in", model, tmp_path / "gpu", device="auto", workers=2)
    assert record["paths"] == {"cuda, Triton kernels": 6}

    used = HanModelHandler(model, "cuda").load_model()
    assert used.path == "cuda, Triton kernels" and isinstance(used._infer, Feeder)
    assert used._infer._thread._by_process, "the job did not use this model"
    found, expected = read_rows(tmp_path / "gpu"), read_rows(tmp_path / "cpu")
    assert len(found) == 6
    for ours, right in zip(found, expected, strict=True):
        assert (ours["id"], ours["label"]) == (right["id"], right["label"])
        assert ours["confidence"] == pytest.approx(right["confidence"], abs=5e-3)


def test_a_fall_back_from_the_kernels_is_named(card, han, tmp_path, monkeypatch, caplog):
    def fail(*arguments, **settings):
        raise RuntimeError("Failed to find C compiler.")

    monkeypatch.setattr("han_model.kernels.gpu.encoder._launch", fail)
    random_checkpoint(seed=8).save(model := tmp_path / "model")
    corpus, output = write_jsonl(tmp_path / "in.jsonl", records(2)), tmp_path / "out"
    status, printed, _ = han("label", "--input", corpus, "--model", model, "--output", output)
    (path,) = run_records(output)[0]["paths"]
    assert path.startswith("cuda, PyTorch reference") and "C compiler" in path
    assert (status, path in printed, "C compiler" in caplog.text) == (0, True, True)


def test_the_benchmark_checks_both_contestants(monkeypatch):
    model = Classifier(random_checkpoint(), "auto")
    documents = model.segment(to_arrow([*example_texts(), ""])).batch
    assert benchmark.check(model, documents)
    infer = model.infer
    monkeypatch.setattr(
        model, "infer", lambda b: infer(b)._replace(evidence=1.5 * infer(b).evidence)
    )
    assert not benchmark.check(model, documents)


def test_the_benchmark_prints_its_model_and_training_tables(capsys):
    model, rows = Classifier(random_checkpoint(), "auto"), records(40)
    documents = model.segment(to_arrow([row["text"] for row in rows])).batch
    benchmark.time_model(model, documents)
    labels = [row["label"] for row in rows]
    benchmark.time_training(documents, labels, model.checkpoint.shape, model.device)
    printed = capsys.readouterr().out
    assert "| batches of 40 |" in printed and "| cpu, Numba kernels |" in printed
