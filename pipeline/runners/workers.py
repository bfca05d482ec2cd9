"""What must hold for workers on other machines, checked before any of them is paid for."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions, SetupOptions

from han_model.errors import Setting, UsageError
from pipeline.runners.package import build_wheel
from pipeline.storage import extra_for, is_local

_KEY_OPTION = re.compile(r"(aws|s3)_(access_key_id|secret_access_key|session_token)")
# As in beam_python3.11_sdk:2.79.0, or han:py311-beam2.79.0.
_IMAGE_PYTHON = re.compile(r"(?<![a-z])py(?:thon)?-?3\.?(\d\d)(?!\d)")
_IMAGE_BEAM = re.compile(r"(?:beam-?|beam_python[\d.]+_sdk:)(2\.\d+\.\d+)")


@dataclass(frozen=True)
class Request:
    """What a job asks of its runner."""

    paths: list[Setting]  # each one that a worker opens
    device: str
    workers: int | None


class Cluster(NamedTuple):
    """What a runner's options tell of its workers."""

    cores: int | None
    device: str


def is_own_image(image: str | None) -> bool:
    """Beam's images have none of our code."""
    return bool(image and "/beam_python" not in image)


def refuse_keys(options: PipelineOptions) -> None:
    given = options.get_all_options(drop_default=True)
    if given.get("aws_credentials_secret_manager"):  # the flags then only name secrets
        return
    for name in filter(_KEY_OPTION.fullmatch, given):
        raise UsageError(
            Setting(name),
            " would be in every worker's log: give the workers a role or AWS_* variables, or use ",
            Setting("aws_credentials_secret_manager"),
        )


def prepare_containers(
    options: PipelineOptions, request: Request, scratch: Path, image: str | None
) -> None:
    """For workers in containers: of this `image`, which has our code, or else of Beam's own."""
    for path in request.paths:
        if is_local(str(path.value)):
            raise UsageError(path, " is a local path, which workers cannot see: use gs:// or s3://")
    if image:
        _check_image(image)
    setup = options.view_as(SetupOptions)
    staged = setup.extra_packages or []
    has_code = setup.setup_file or any(Path(one).name.startswith("han_pipeline") for one in staged)
    if not has_code and not is_own_image(image):
        extras = {extra_for(str(path.value)) for path in request.paths}
        setup.extra_packages = [*staged, str(build_wheel(scratch, extras))]


def _check_image(image: str) -> None:
    """The graph is pickled, so a worker needs the launcher's Python and Beam."""
    name = image.rpartition("/")[2].lower()
    python = _IMAGE_PYTHON.search(name)
    if python and int(python[1]) != sys.version_info.minor:
        raise UsageError(
            f"{image} has Python 3.{python[1]} and this is 3.{sys.version_info.minor}: "
            "launch with the image's version, or build the image with this one"
        )
    sdk = _IMAGE_BEAM.search(name)
    if sdk and sdk[1] != beam.__version__:
        raise UsageError(
            f"{image} has Beam {sdk[1]} and this is {beam.__version__}: "
            "install the image's version, or build the image with this one"
        )
