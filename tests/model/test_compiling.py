import importlib
import shutil
import sys

import pytest

SOURCE = """
from han_model.runtime.compiling import compiled

@compiled
def twice(number):
    return 2 * number
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Gives the function as a new process would find it."""
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "doubling.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "doubling", raising=False)
    module = importlib.import_module("doubling")
    return lambda: importlib.reload(module).twice


def flip_a_bit(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 0x80]) + content[middle + 1 :]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda old: old[:-40], lambda old: bytes(len(old)), flip_a_bit]
)
def test_a_damaged_cache_is_made_again(load, tmp_path, suffix, damage):
    load()(1)
    (file,) = tmp_path.glob(f"cache/*/*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    first, second = load(), load()
    assert (first(2), second(3)) == (4, 6)
    assert (len(first.stats.cache_hits), len(second.stats.cache_hits)) == (0, 1)


def test_a_cache_that_cannot_be_written_is_done_without(load, tmp_path):
    twice = load()
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "cache").touch()
    assert twice(2) == 4
