import dataclasses
import json

import numpy as np
import pytest

from pipeline.monitoring.drift import find_drift
from pipeline.output.folder import Folder
from pipeline.output.record import earlier_records
from tests.support import random_checkpoint, read_rows, records, run_records, write_jsonl

EVEN = {"a": 0.5, "b": 0.5}


def profile(size, shares=EVEN, confidence=0.9, unknown=0.02):
    return {
        "documents": size,
        "label_shares": shares,
        "confidence": {"mean": confidence, "deviation": 0.12},
        "unknown_share": {"mean": unknown, "deviation": 0.02},
    }


def drifts(*nights, validation=None, **settings):
    """Each night's verdict, after those before it."""
    earlier = []
    for night in nights:
        record = {**night, "counts": {"labelled": night["documents"]}, "settings": settings}
        earlier.append({**record, "drift": find_drift(record, earlier, validation)})
    return [record["drift"] for record in earlier]


def alarms(*nights, **settings):
    return [drift["found"] for drift in drifts(*nights, **settings)]


@pytest.mark.parametrize("truth", [[0.5, 0.5], [0.9, 0.08, 0.019, 0.001], [1 / 40] * 40])
def test_noise_is_not_drift(truth):
    rng = np.random.default_rng(0)

    def night(size):
        shares = rng.multinomial(size, truth) / size
        means = rng.normal([0.9, 0.02], np.array([0.12, 0.02]) / size**0.5)
        return profile(size, {str(n): share for n, share in enumerate(shares) if share}, *means)

    nights = [night(size) for size in rng.choice([3, 30, 60, 300, 5000, 10**7], 150)]
    assert not any(alarms(*nights, validation=night(500)))


@pytest.mark.parametrize(
    ("small", "real", "measure"),
    [
        ({"shares": {"a": 0.53, "b": 0.47}}, {"shares": {"a": 0.65, "b": 0.35}}, "label_share"),
        ({"shares": {**EVEN, "c": 0.002}}, {"shares": {**EVEN, "c": 0.03}}, "label_share"),
        ({"confidence": 0.88}, {"confidence": 0.82}, "confidence"),
        ({"unknown": 0.03}, {"unknown": 0.08}, "unknown_share"),
    ],
)
def test_a_shift_must_be_large_enough_to_matter(small, real, measure):
    assert alarms(profile(10**8), profile(10**8, **small)) == [False, False]
    shifts = drifts(profile(1000), profile(1000, **real))[-1]["shifts"]
    assert {shift["measure"] for shift in shifts} == {measure}


def test_a_shift_spread_over_many_labels_is_found():
    before = {str(n): 0.05 for n in range(20)}
    after = {str(n): 0.05 + 0.015 * (-1) ** n for n in range(20)}
    (shift,) = drifts(profile(20_000, before), profile(20_000, after))[-1]["shifts"]
    assert shift["message"] == "the labels' shares are 15 points from those in the earlier runs"


def test_one_odd_night_is_no_baseline_and_a_lasting_change_becomes_one():
    usual, odd = profile(1000), profile(10**6, unknown=0.2)
    assert alarms(usual, odd, usual, usual) == [False, True, False, False]
    assert alarms(*[usual] * 7, *[odd] * 6)[7:] == [True] * 4 + [False] * 2


def test_a_difference_from_the_validation_data_is_news_once_and_named_always():
    nights = drifts(*[profile(1000, {"a": 0.8, "b": 0.2})] * 10, validation=profile(2000))
    assert [night["found"] for night in nights] == [True] + [False] * 9
    message = "the share of a is 80.0%, against 50.0% in the model's validation data"
    assert nights[-1]["shifts"][0]["message"] == message


def test_abstaining_is_not_a_shift_from_the_validation_data():
    night = profile(1000, {"a": 0.3, "b": 0.3})
    assert alarms(night, validation=profile(2000)) == [True]
    assert alarms(night, validation=profile(2000), min_confidence=0.9) == [False]


def test_a_handful_of_documents_is_neither_judged_nor_a_baseline():
    tiny, usual = profile(5, unknown=0.9), profile(1000)
    assert [night["judged"] for night in drifts(tiny, usual, tiny, usual)] == [0, 0, 0, 1]


def test_only_the_latest_records_are_read_and_a_damaged_one_is_passed_over(tmp_path):
    (tmp_path / "runs").mkdir()
    names = [f"20260101T{n:06}Z-00000000" for n in range(100)]
    for n, name in enumerate(names):
        record = "{" if n == 90 else json.dumps({"started": n, "settings": {}, "drift": {}})
        (tmp_path / f"runs/{name}.json").write_text(record)
    found = [record["started"] for record in earlier_records(Folder(str(tmp_path)), names[-1])]
    assert found == [n for n in range(69, 99) if n != 90]


def test_the_command_names_drift_and_fails_on_it_when_asked(han, corpus, output, tiny_model):
    def night(name, rows, *flags):
        write_jsonl(corpus / f"{name}.jsonl", rows)
        return han("label", "--input", corpus, "--model", tiny_model, "--output", output, *flags)

    foreign = [{"text": "Zxqv wqkj the film."}] * 40
    status, printed, _ = night("first", records(200), "--fail_on_drift")
    assert (status, "Drift" in printed) == (0, False)
    confidence = [row["confidence"] for row in read_rows(output)]
    expected = {"mean": np.mean(confidence), "deviation": np.std(confidence)}
    assert run_records(output)[0]["confidence"] == pytest.approx(expected, abs=1e-5)
    assert night("second", records(200, seed=1), "--fail_on_drift")[0] == 0
    assert night("third", records(200, seed=2))[0] == 0

    status, printed, _ = night("odd", foreign, "--fail_on_drift")
    assert status == 4
    assert "Drift: the share of unknown words is 50.0%, against 0.0% in the earlier runs" in printed
    assert night("unasked", foreign)[0] == 0
    assert night("broken", foreign + [{"text": ""}] * 10, "--fail_on_drift")[0] == 3
    assert all(record["drift"]["found"] for record in run_records(output)[-3:])


def test_a_first_run_is_compared_with_the_models_profile(label, corpus, tmp_path):
    training = {"validation": {"profile": profile(1000, {"bad": 0.5, "good": 0.5}, unknown=0.3)}}
    dataclasses.replace(random_checkpoint(), training=training).save(tmp_path / "model")
    write_jsonl(corpus / "a.jsonl", records(40))
    shifts = label(model=tmp_path / "model")["drift"]["shifts"]
    assert ("unknown_share", "validation") in [(s["measure"], s["against"]) for s in shifts]
