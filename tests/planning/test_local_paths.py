"""Patterns as Windows spells them, which is as far as a test here can go."""

from pathlib import PureWindowsPath

import pytest

from pipeline.storage import local


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        ("reviews/*.jsonl.gz", ["a.jsonl.gz"]),
        (r"reviews\*.jsonl.gz", ["a.jsonl.gz"]),
        (r".\reviews\**\*.jsonl.gz", ["a.jsonl.gz", "old/b.jsonl.gz"]),
        (r"r*\old", ["old/b.jsonl.gz"]),
        (r"reviews\c.csv", ["c.csv"]),
    ],
)
def test_either_slash_parts_a_pattern(tmp_path, monkeypatch, wanted, expected):
    (tmp_path / "reviews" / "old").mkdir(parents=True)
    for name in ("a.jsonl.gz", "c.csv", "old/b.jsonl.gz"):
        (tmp_path / "reviews" / name).touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(local, "PurePath", PureWindowsPath)
    found = [file.path for file in local.LocalStore().find(wanted)]
    assert found == [f"{tmp_path}/reviews/{name}" for name in expected]


def test_a_canonical_path_has_forward_slashes(monkeypatch):
    with monkeypatch.context() as windows:
        windows.setattr(local, "PurePath", PureWindowsPath)
        windows.setattr(local.os.path, "realpath", lambda path: rf"C:\data\{path}")
        found = local.LocalStore().canonical("out")
    assert found == "C:/data/out"
