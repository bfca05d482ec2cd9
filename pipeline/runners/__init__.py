"""Choosing and setting up a Beam runner."""

import contextlib
import copy
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import apache_beam as beam
from apache_beam.options.pipeline_options import (
    DirectOptions,
    GoogleCloudOptions,
    PipelineOptions,
    StandardOptions,
    TestOptions,
)
from apache_beam.runners import DataflowRunner, create_runner
from apache_beam.runners.portability.portable_runner import PortableRunner

from han_model.errors import UsageError
from han_model.runtime.devices import DEVICES, choose_device, usable_cores
from pipeline.runners import dataflow, portable
from pipeline.runners.workers import Request, refuse_keys

_LOCAL_RUNNERS = ("direct", "directrunner", "fnapirunner")
# For a cluster whose size the options do not give. It only sets how finely the input is split.
_CLUSTER_WORKERS = 16


@dataclass(frozen=True)
class Launch:
    pipeline: beam.Pipeline
    workers: int
    device: str
    local: bool

    @property
    def makes_template(self) -> bool:
        """As under a Flex Template's launcher, which submits the job itself and must get one."""
        return bool(self.pipeline.options.view_as(GoogleCloudOptions).template_location)

    @property
    def waits(self) -> bool:
        detached = self.pipeline.options.view_as(StandardOptions).no_wait_until_finish
        return not (detached or self.makes_template)


@contextlib.contextmanager
def prepare_launch(
    options: PipelineOptions,
    inputs: list[str],
    model: str,
    output: str,
    workers: int | None,
    device: str,
) -> Iterator[Launch]:
    """An empty pipeline, whose options have been checked, and now hold for the stores too."""
    if workers is not None and workers < 1:
        raise UsageError("--workers must be 1 or more")
    if options.view_as(StandardOptions).streaming:
        raise UsageError("this is a batch job: drop --streaming")
    if options.view_as(TestOptions).dry_run:
        raise UsageError("--dry_run is not offered, since planning a job changes its output folder")
    options = copy.deepcopy(options)  # the caller's may serve for another job
    with contextlib.ExitStack() as stack:
        if local := (options.view_as(StandardOptions).runner or "direct").lower() in _LOCAL_RUNNERS:
            workers, device = _prepare_local(options, workers), choose_device(device)
        else:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="han-")))
            cores = _prepare_cluster(options, Request(inputs, model, output, device, scratch))
            workers = workers or cores or _CLUSTER_WORKERS
        try:
            pipeline = beam.Pipeline(options=options)
        except ValueError as error:
            raise UsageError(" ".join(str(error).split())) from None
        # Beam removes this only if the pipeline runs.
        stack.callback(shutil.rmtree, pipeline.local_tempdir, ignore_errors=True)
        yield Launch(pipeline, workers, device, local)


def _prepare_local(options: PipelineOptions, workers: int | None) -> int:
    # Beam's DirectRunner would download Prism and open ports. Its embedded runner does neither,
    # and its threads use every core, since the work releases the GIL.
    options.view_as(StandardOptions).runner = "FnApiRunner"
    given = options.get_all_options(drop_default=True).get("direct_num_workers")
    workers = options.view_as(DirectOptions).direct_num_workers = workers or given or usable_cores()
    return workers


def _prepare_cluster(options: PipelineOptions, request: Request) -> int | None:
    name = options.view_as(StandardOptions).runner
    try:
        runner = create_runner(name)
    except (ValueError, ImportError):
        raise UsageError(
            f"there is no runner {name}: use DirectRunner, DataflowRunner or FlinkRunner"
        ) from None
    if request.device not in DEVICES:  # which one is there, only a worker can tell
        choose_device(request.device)
    refuse_keys(options)
    if isinstance(runner, DataflowRunner):
        return dataflow.prepare(options, request)
    if isinstance(runner, PortableRunner):
        return portable.prepare(options, request, runner)
    return None
