"""Google Cloud Dataflow."""

import math
import re
import sys
from datetime import UTC, datetime
from pathlib import Path

from apache_beam.options.pipeline_options import (
    DebugOptions,
    GoogleCloudOptions,
    PipelineOptions,
    WorkerOptions,
)

from han_model.errors import Setting, UsageError
from pipeline.runners.workers import Cluster, Request, is_own_image, prepare_containers

_ACCELERATOR = "worker_accelerator=type:nvidia-l4;count:1;install-nvidia-driver:latest"
_L4_FAMILY, _L4_MACHINE = "g2-", "g2-standard-8"
# PyTorch with its CUDA libraries nearly fills the default 25 GB.
_DISK_GB = 60
# A few minutes' work, which is what a machine takes to start.
_TEXT_BYTES_PER_CORE = 1 << 30
# Where no limit is given. Dataflow refuses a job whose first machines exceed the project's quota.
_FIRST_MACHINES, _FIRST_GPUS = 4, 1


def prepare(options: PipelineOptions, request: Request, scratch: Path) -> Cluster:
    """Check and complete the options."""
    cloud, worker = options.view_as(GoogleCloudOptions), options.view_as(WorkerOptions)
    _check_places(cloud)
    _check_python(options)
    image = worker.sdk_container_image or worker.worker_harness_container_image
    prepare_containers(options, request, scratch, image)
    uses_gpu = _set_accelerator(options, request.device)
    if uses_gpu and not is_own_image(image):
        raise UsageError(
            "in Beam's image PyTorch would not find the GPU's driver: build deploy/Dockerfile's "
            "gpu target, and name it with ",
            Setting("sdk_container_image"),
        )
    if uses_gpu or not is_own_image(image):
        worker.disk_size_gb = worker.disk_size_gb or _DISK_GB
    cloud.job_name = cloud.job_name or f"han-label-{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"

    machines = worker.max_num_workers or worker.num_workers
    # A GPU that is paid for must be used, so a worker that cannot use it fails.
    return Cluster(
        machines and machines * _cores_each(worker), "cuda" if uses_gpu else request.device
    )


def set_starting_workers(options: PipelineOptions, text_bytes: float, device: str) -> None:
    """Autoscaling judges by the elements that are waiting, and a unit is a tiny one."""
    worker = options.view_as(WorkerOptions)
    needed = math.ceil(text_bytes / (_cores_each(worker) * _TEXT_BYTES_PER_CORE))
    most = worker.max_num_workers or (_FIRST_GPUS if device == "cuda" else _FIRST_MACHINES)
    worker.num_workers = worker.num_workers or max(1, min(needed, most))


def _cores_each(worker: WorkerOptions) -> int:
    cores = re.search(r"-(\d+)(?:-|$)", worker.machine_type or "")
    return int(cores[1]) if cores else 1


def _check_places(cloud: GoogleCloudOptions) -> None:
    # Left to itself, Beam would make a bucket, or use one location in place of a wrong other.
    if missing := [n for n in ("project", "region", "temp_location") if not getattr(cloud, n)]:
        named = [part for name in missing for part in (" and ", Setting(name))]
        raise UsageError("Dataflow needs ", *named[1:])
    if re.search(r"\d-[a-z]$", cloud.region):
        raise UsageError(Setting("region", cloud.region), f" is a zone: use {cloud.region[:-2]}")
    cloud.staging_location = cloud.staging_location or cloud.temp_location
    for name in ("temp_location", "staging_location"):
        if not re.fullmatch(r"gs://[^/]+/.*", getattr(cloud, name)):
            raise UsageError(Setting(name), " must be a folder in Cloud Storage: gs://BUCKET/PATH")


def _check_python(options: PipelineOptions) -> None:
    try:
        from apache_beam.runners.dataflow.internal import apiclient
    except ImportError:
        raise UsageError("Dataflow needs the extra [gcp]: pip install '.[gcp]'") from None

    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    supported = apiclient._PYTHON_VERSIONS_SUPPORTED_BY_DATAFLOW
    insisted = options.view_as(DebugOptions).lookup_experiment("use_unsupported_python_version")
    if python not in supported and not insisted:
        raise UsageError(f"Dataflow has no Python {python}: launch with {', '.join(supported)}")


def _set_accelerator(options: PipelineOptions, device: str) -> bool:
    cloud, worker = options.view_as(GoogleCloudOptions), options.view_as(WorkerOptions)
    services = cloud.dataflow_service_options or []
    debug = options.view_as(DebugOptions)
    given = [*services, *(debug.experiments or [])]
    accelerator = next((one for one in given if one.startswith("worker_accelerator=")), None)
    if not accelerator:
        if device != "cuda":
            return False
        accelerator = _ACCELERATOR
        cloud.dataflow_service_options = [*services, accelerator]
    if device == "cpu":
        raise UsageError(Setting("device", "cpu"), " would leave the worker_accelerator idle")
    if "install-nvidia-driver" not in accelerator:
        raise UsageError("the workers would have no GPU driver: add ;install-nvidia-driver:latest")
    if "type:nvidia-l4;" in f"{accelerator};":
        if ";count:1;" in f"{accelerator};":
            worker.machine_type = worker.machine_type or _L4_MACHINE
        if not (worker.machine_type or "").startswith(_L4_FAMILY):
            advice = f" such as {_L4_MACHINE}; for another GPU, name a worker_accelerator"
            raise UsageError("an L4 GPU needs a ", Setting("machine_type"), advice)
    # One process a machine holds the model on the GPU, unless NVIDIA's MPS is to share it.
    if "use_nvidia_mps" not in accelerator:
        debug.add_experiment("no_use_multiple_sdk_containers")
    elif debug.lookup_experiment("no_use_multiple_sdk_containers"):
        raise UsageError("use_nvidia_mps and no_use_multiple_sdk_containers exclude each other")
    return True
