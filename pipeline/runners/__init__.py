"""Choosing and setting up a Beam runner."""

import contextlib
import copy
import shutil
import tempfile
from collections.abc import Iterator, Sequence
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

from han_model.errors import Setting, UsageError
from han_model.runtime.devices import choose_device
from han_model.runtime.threads import usable_cores
from pipeline.monitoring.progress import Watcher
from pipeline.runners.flags import parse_beam_flags
from pipeline.runners.local import LocalRunner
from pipeline.runners.workers import Cluster, Request, refuse_keys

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

    def expect(self, text_bytes: float) -> None:
        """Tell a cluster how much work is coming."""
        from apache_beam.runners import DataflowRunner

        from pipeline.runners import dataflow

        if isinstance(self.pipeline.runner, DataflowRunner):
            dataflow.set_starting_workers(self.pipeline.options, text_bytes, self.device)


@contextlib.contextmanager
def prepare_launch(
    options: PipelineOptions | Sequence[str], request: Request, watcher: Watcher
) -> Iterator[Launch]:
    """An empty pipeline, whose options have been checked, and now hold for the stores too."""
    # The caller's options may serve for another job.
    is_parsed = isinstance(options, PipelineOptions)
    own: PipelineOptions = copy.deepcopy(options) if is_parsed else parse_beam_flags(options)
    if own.view_as(StandardOptions).streaming:
        raise UsageError("this is a batch job: drop ", Setting("streaming"))
    if own.view_as(TestOptions).dry_run:
        raise UsageError(Setting("dry_run"), " is not offered: a launch takes its output folder")
    with contextlib.ExitStack() as stack:
        if local := (own.view_as(StandardOptions).runner or "direct").lower() in _LOCAL_RUNNERS:
            given = own.get_all_options(drop_default=True).get("direct_num_workers")
            own.view_as(DirectOptions).direct_num_workers = 1
            workers, device = (
                request.workers or given or usable_cores(),
                choose_device(request.device),
            )
            runner = LocalRunner(workers, watcher)
        else:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="han-")))
            cores, device = _prepare_cluster(own, request, scratch)
            workers, runner = request.workers or cores or _CLUSTER_WORKERS, None
        try:
            pipeline = beam.Pipeline(runner, own)
        except ValueError as error:
            raise UsageError(" ".join(str(error).split())) from None
        # Beam removes this only if the pipeline runs.
        stack.callback(shutil.rmtree, pipeline.local_tempdir, ignore_errors=True)
        yield Launch(pipeline, workers, device, local)


def _prepare_cluster(options: PipelineOptions, request: Request, scratch: Path) -> Cluster:
    # Here, since a local run need not wait for these.
    from apache_beam.runners import DataflowRunner, create_runner
    from apache_beam.runners.portability.portable_runner import PortableRunner

    from pipeline.runners import dataflow, portable

    name = options.view_as(StandardOptions).runner
    try:
        runner = create_runner(name)
    except (ValueError, ImportError):
        raise UsageError(
            f"there is no runner {name}: use DirectRunner, DataflowRunner or FlinkRunner"
        ) from None
    refuse_keys(options)
    if isinstance(runner, DataflowRunner):
        return dataflow.prepare(options, request, scratch)
    if isinstance(runner, PortableRunner):
        return portable.prepare(options, request, scratch, runner)
    return Cluster(None, request.device)
