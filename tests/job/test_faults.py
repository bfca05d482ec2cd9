"""A failure at every step that changes the output folder, on a first night and on a second."""

import contextlib
import errno
import itertools
import shutil
import threading

import pytest

from pipeline import storage
from pipeline.output.folder import SupersededError
from pipeline.storage.local import LocalStore
from tests.job.inline import run_without_beam
from tests.support import read_ids, read_rows, records, write_jsonl

STEPS = ("create", "move", "delete")


def contents(output):
    return read_rows(output), read_rows(output, "rejects")


def assert_no_row_twice(output):
    if list(output.glob("labels/*")):
        found = read_ids(output)
        assert len(found) == len(set(found))


@contextlib.contextmanager
def intercepting(before):
    """Call `before(step number, operation, path)` ahead of each change to a folder."""
    numbers = itertools.count()

    def intercepted(name):
        real = getattr(LocalStore, name)

        def operation(store, path, *rest):
            before(next(numbers), name, path)
            return real(store, path, *rest)

        return operation

    with pytest.MonkeyPatch.context() as patch:
        for name in STEPS:
            patch.setattr(LocalStore, name, intercepted(name))
        yield


@pytest.fixture(params=["first night", "second night"])
def night(request, small_units, label, corpus, output, tmp_path, monkeypatch):
    """A function that restores the night's start, the night's steps, and its right result."""
    monkeypatch.setattr(storage, "_REQUESTS_AT_ONCE", 1)  # so that the steps have one order
    write_jsonl(corpus / "large.jsonl", [*records(90, prefix="large"), {"text": ""}])
    for name in "ab":
        write_jsonl(corpus / f"{name}.jsonl", [*records(3, prefix=name), {"text": ""}])
    output.mkdir()
    if request.param == "second night":
        label(workers=1)
        (corpus / "a.jsonl").unlink()
        write_jsonl(corpus / "b.jsonl", records(4, seed=1, prefix="b"))
        write_jsonl(corpus / "large.jsonl", records(95, seed=1, prefix="large"))
    shutil.copytree(output, start := tmp_path / "start")
    steps = []
    with intercepting(lambda *step: steps.append(step)):
        label(workers=1)
    assert len(steps) > 15

    def restore():
        shutil.rmtree(output)
        shutil.copytree(start, output)

    return restore, range(len(steps)), contents(output)


@pytest.mark.parametrize("fault", ["kill", "full disk"])
def test_a_rerun_after_any_failure_gives_the_undisturbed_rows(
    night, label, output, fault, monkeypatch
):
    run_without_beam(monkeypatch)
    restore, steps, expected = night
    for failing in steps:

        def fail(number, operation, path, failing=failing):
            # A killed run changes nothing more. On a full disk it may still clean up.
            if number == failing or (
                number > failing and (fault == "kill" or operation == "create")
            ):
                if operation == "create" and number == failing:
                    with contextlib.suppress(FileNotFoundError), open(path, "wb") as file:
                        file.write(b"PAR1 and no more")
                raise OSError(errno.ENOSPC, "No space left on device")

        restore()
        with intercepting(fail), pytest.raises(Exception, match="No space left"):
            label(workers=1)
        assert_no_row_twice(output)
        assert failing < 3 or not (output / "_SUCCESS").exists()
        label(workers=1)
        assert contents(output) == expected, f"after a failure at step {failing}"
        assert not [*output.glob("_han/staging/*"), *output.glob("_han/waiting/*")]


def test_every_bundle_running_twice_doubles_nothing(night, label, output):
    restore, _, expected = night
    restore()
    with intercepting(lambda *_: assert_no_row_twice(output)):
        record = label(workers=1, beam_options=["--direct_runner_bundle_repeat=1"])
    assert contents(output) == expected
    assert record["counts"]["read"] == record["counts"]["labelled"] + record["counts"]["rejected"]


def test_a_run_overtaken_at_any_step_harms_nothing(night, label, output, monkeypatch):
    """As on an object store, which has no lock: a whole second run happens between two steps."""
    monkeypatch.setattr(LocalStore, "lock", lambda *_: contextlib.nullcontext())
    run_without_beam(monkeypatch)
    restore, steps, expected = night
    for overtaken in steps:

        def overtake(number, *_, overtaken=overtaken):
            if number == overtaken:
                second = threading.Thread(target=label, kwargs={"workers": 1})
                second.start()
                second.join()

        restore()
        with intercepting(overtake):
            try:
                label(workers=1)
            except (SupersededError, RuntimeError) as error:
                assert "a later run has taken over" in str(error)
        assert contents(output) == expected, f"after being overtaken at step {overtaken}"
        assert label(workers=1)["counts"]["read"] == 0
