"""Flink, and the other runners behind a Beam job server."""

from pathlib import Path

from apache_beam.options.pipeline_options import (
    FlinkRunnerOptions,
    PipelineOptions,
    PortableOptions,
    StandardOptions,
    WorkerOptions,
)
from apache_beam.runners.portability.portable_runner import PortableRunner

from han_model.errors import Setting, UsageError
from pipeline.runners.workers import Cluster, Request, prepare_containers


def prepare(
    options: PipelineOptions, request: Request, scratch: Path, runner: PortableRunner
) -> Cluster:
    """Check and complete the options."""
    portable, flink = options.view_as(PortableOptions), options.view_as(FlinkRunnerOptions)
    kind = type(runner).__name__
    if kind == "PortableRunner" and not portable.job_endpoint:
        raise UsageError("PortableRunner needs ", Setting("job_endpoint"))
    # With no cluster named, these runners start one here, and work in the launcher's process.
    embedded = {
        "FlinkRunner": flink.flink_master in ("[auto]", "[local]"),
        "SparkRunner": options.get_all_options()["spark_master_url"].startswith("local"),
        "PrismRunner": True,
    }.get(kind)
    environment = portable.environment_type or ("LOOPBACK" if embedded else "DOCKER")
    if environment == "DOCKER":
        image = (
            portable.lookup_environment_option("docker_container_image")
            or portable.environment_config
            or options.view_as(WorkerOptions).sdk_container_image
        )
        prepare_containers(options, request, scratch, image)
    elif environment == "LOOPBACK" and options.view_as(StandardOptions).no_wait_until_finish:
        raise UsageError(
            Setting("no_wait_until_finish"), " would end the LOOPBACK workers: drop it"
        )
    return Cluster(flink.parallelism if flink.parallelism > 0 else None, request.device)
