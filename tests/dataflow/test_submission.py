import io
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import apache_beam as beam
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability.api import beam_runner_api_pb2
from apache_beam.runners.dataflow.internal import apiclient

from pipeline.planning import units
from pipeline.runners import dataflow
from pipeline.storage import read_bytes
from pipeline.storage.options import paid_buckets
from tests.cloud.remote import contents, names, put_jsonl
from tests.dataflow.clean_worker import run_graph
from tests.support import records

PYTHON = f"3.{sys.version_info.minor}"
IMAGE = f"example.com/han:py{PYTHON}-beam{beam.__version__}"
L4 = "worker_accelerator=type:nvidia-l4;count:1;install-nvidia-driver:latest"
T4 = "worker_accelerator=type:nvidia-tesla-t4;count:1;install-nvidia-driver"
ONE_PROCESS = "no_use_multiple_sdk_containers"


def pool(job):
    return job["environment"]["workerPools"][0]


def staged(job):
    """Each staged file's content, by name."""
    return {
        package["name"]: read_bytes("gs://" + package["location"].split("/", 1)[1])
        for package in pool(job).get("packages", [])
    }


def options_of(job):
    return job["environment"]["sdkPipelineOptions"]["options"]


def graph(job):
    return read_bytes(options_of(job)["pipelineUrl"])


def wheel_files(job):
    (wheel,) = (content for name, content in staged(job).items() if name.endswith(".whl"))
    with zipfile.ZipFile(io.BytesIO(wheel)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.fixture
def submit(han, command, service):
    def run(*more, **changes):
        status, printed, errors = han(*command("--no_wait_until_finish", *more, **changes))
        assert (status, errors, printed.split(".")[0]) == (0, "", "Submitted")
        return service.submitted[-1][1]

    return run


def test_what_is_staged_installs_and_runs(han, command, service, root, local_rows, tmp_path):
    def execute(job):
        if len(service.submitted) > 1:
            return
        for name, content in {**staged(job), "graph": graph(job)}.items():
            (tmp_path / name).write_bytes(content)
        packages = (tmp_path / "extra_packages.txt").read_text().split()
        python = tmp_path / "venv" / "bin" / "python"
        uv = [sys.executable, "-m", "uv", "--quiet"]
        again = command("--no_wait_until_finish", output=f"{root}/again")
        for step in (
            [*uv, "venv", "--python", sys.executable, "venv"],
            [*uv, "pip", "install", "--python", python, *packages],
            [python, "-I", Path(__file__).with_name("clean_worker.py"), "graph", *again],
        ):
            subprocess.run(step, cwd=tmp_path, check=True)

    service.execute = execute
    status, printed, errors = han(*command())
    assert (status, errors) == (0, "")
    assert "Labelled 20 of 21" in printed
    assert contents(f"{root}/out") == local_rows(f"{root}/in", "sentiment")

    (path, from_checkout), (_, from_installed) = service.submitted
    assert path == "/v1b3/projects/my-project/locations/us-central1/jobs"
    code, again = wheel_files(from_checkout), wheel_files(from_installed)
    assert code.keys() == again.keys()
    assert all(code[name] == again[name] for name in code if "dist-info" not in name)


def test_a_failed_job_is_a_failed_command(han, command, service, root):
    service.execute = lambda job: 1 / 0
    status, _, errors = han(*command(sdk_container_image=IMAGE))
    assert (status, "division by zero" in errors) == (1, True)
    assert "_SUCCESS" not in names(f"{root}/out")


def test_with_an_image_nothing_is_staged(submit):
    job = submit(sdk_container_image=IMAGE)
    assert staged(job) == {}
    assert [one["containerImage"] for one in pool(job)["sdkHarnessContainerImages"]] == [IMAGE]
    assert "serviceOptions" not in job["environment"]
    steps = beam_runner_api_pb2.Pipeline.FromString(graph(job)).components.transforms
    assert "CommitRun/Commit" in {step.unique_name for step in steps.values()}


@pytest.mark.parametrize(
    ("flags", "accelerator", "machine", "one_process"),
    [
        ({"device": "cuda"}, L4, "g2-standard-8", True),
        ({"device": "cuda", "machine_type": "g2-standard-16"}, L4, "g2-standard-16", True),
        ({"dataflow_service_options": T4}, T4, None, True),
        ({"dataflow_service_options": f"{T4};use_nvidia_mps"}, f"{T4};use_nvidia_mps", None, False),
    ],
)
def test_gpu_options(submit, flags, accelerator, machine, one_process):
    job = submit(sdk_container_image=IMAGE, **flags)
    assert job["environment"]["serviceOptions"] == [accelerator]
    assert pool(job).get("machineType") == machine
    assert (ONE_PROCESS in job["environment"]["experiments"]) == one_process


def test_workers_with_an_accelerator_must_use_it(submit, monkeypatch):
    """Here there is none, and the job fails where it would otherwise go on with the CPU."""
    job = submit(sdk_container_image=IMAGE, dataflow_service_options=T4, device="auto")
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    with pytest.raises(Exception, match="no usable GPU"):
        run_graph(graph(job))


@pytest.mark.parametrize(
    ("flags", "text_bytes", "machines"),
    [
        ({"max_num_workers": 16}, 0, 1),
        ({"max_num_workers": 16}, 20 * 2**30, 3),
        ({"max_num_workers": 16}, 2**40, 16),
        ({"max_num_workers": 16, "num_workers": 2}, 2**40, 2),
        ({}, 2**40, 4),
    ],
)
def test_the_first_machines_suit_the_work(flags, text_bytes, machines):
    options = PipelineOptions([], machine_type="c3d-standard-8", **flags)
    dataflow.set_starting_workers(options, text_bytes, "auto")
    assert options.get_all_options()["num_workers"] == machines


def test_a_job_starts_with_machines_for_its_new_files_only(submit, root, monkeypatch):
    monkeypatch.setattr(dataflow, "_TEXT_BYTES_PER_CORE", units._REMOTE_FILE_COST * 1.1)
    flags = {"sdk_container_image": IMAGE, "max_num_workers": 9}
    for name in "bc":
        put_jsonl(f"{root}/in/{name}.jsonl", records(1, prefix=name))
    first = submit(**flags)
    assert pool(first)["numWorkers"] == 3
    run_graph(graph(first))
    put_jsonl(f"{root}/in/d.jsonl", records(1))
    assert pool(submit(**flags))["numWorkers"] == 1


def test_workers_run_as_their_own_account_not_as_the_impersonated_one(submit):
    accounts = {"impersonate_service_account": "me@example.com"}
    job = submit(sdk_container_image=IMAGE, service_account_email="worker@example.com", **accounts)
    assert job["environment"]["serviceAccountEmail"] == "worker@example.com"
    assert accounts.keys().isdisjoint(options_of(job))


def test_workers_learn_which_buckets_to_pay_for(submit):
    job = submit(sdk_container_image=IMAGE, requester_pays="gs://corpus/reviews")
    assert paid_buckets(PipelineOptions.from_dictionary(options_of(job)), "gs") == {"corpus"}


def test_a_flex_templates_launch_always_makes_a_job(han, command, service, root, caplog):
    """Its launcher runs our file with the template's parameters, and submits what that writes."""
    assert han(*command(runner=None))[0] == 0  # so that there is nothing new
    deploy = Path(__file__).parents[2] / "deploy"
    parameters = json.loads((deploy / "scheduler.json").read_text())["launchParameter"]
    flags = {**parameters["parameters"], "input": f"{root}/in", "output": f"{root}/out"}
    flags.update(sdk_container_image=IMAGE, template_location=f"{root}/job", job_name="nightly")
    flags.update(labels='{"goog-dataflow-provided-template-type": "flex"}', a_flag_of_googles=1)
    assert han(*command(**flags))[0] == 0
    assert "--a_flag_of_googles" in caplog.text
    job = json.loads(read_bytes(f"{root}/job"))
    assert (job["name"], service.submitted) == ("nightly", [])
    assert "_SUCCESS" not in names(f"{root}/out")
    (staged_graph,) = names(f"{root}/temp")
    run_graph(read_bytes(f"{root}/temp/{staged_graph}"))
    assert "_SUCCESS" in names(f"{root}/out")
    assert len(contents(f"{root}/out")[0]) == 20


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"input": os.curdir}, "--input . is a local path"),
        ({"output": "out"}, "--output out is a local path"),
        ({"model": "models/topics"}, "--model models/topics is a local path"),
        ({"region": None}, "needs --region"),
        ({"region": "us-central1-a"}, "is a zone: use us-central1"),
        ({"project": None, "temp_location": None}, "needs --project and --temp_location"),
        ({"temp_location": "temp"}, "--temp_location must be a folder in Cloud Storage"),
        ({"staging_location": "s3://bucket/a"}, "--staging_location must be"),
        ({"sdk_container_image": "apache/beam_python3.10_sdk"}, "has Python 3.10"),
        ({"sdk_container_image": "example.com/han:py310"}, "has Python 3.10"),
        ({"sdk_container_image": f"example.com/han:py{PYTHON}-beam2.50.0"}, "has Beam 2.50.0"),
        ({"device": "cuda", "machine_type": "n2-standard-4"}, "an L4 GPU needs"),
        ({"device": "cuda"}, "name it with --sdk_container_image"),
        ({"dataflow_service_options": T4}, "name it with --sdk_container_image"),
        ({"device": "cuda", "sdk_container_image": f"apache/beam_python{PYTHON}_sdk"}, "driver"),
        ({"device": "cpu", "dataflow_service_options": L4}, "idle"),
        ({"dataflow_service_options": L4.rpartition(";")[0]}, "no GPU driver"),
        ({"aws_session_token": "token"}, "every worker's log"),
        ({"runner": "FlinkRunner", "environment_type": "PROCESS"}, "process_command is required"),
        ({"number_of_execution_retries": 1}, "neither han nor Beam"),
        ({"runner": "FlinkRunner", "flink_master": "localhost:1", "output": "out"}, "local path"),
    ],
)
def test_mistakes_are_caught_before_anything_is_sent(han, command, service, root, flags, message):
    status, _, errors = han(*command(**flags))
    assert (status, message in errors) == (2, True), errors
    assert (service.submitted, names(root)) == ([], ["in/a.jsonl"])


def test_a_python_that_dataflow_lacks(han, command, monkeypatch):
    monkeypatch.setattr(apiclient, "_PYTHON_VERSIONS_SUPPORTED_BY_DATAFLOW", ["3.99"])
    assert han(*command())[::2] == (2, f"han: Dataflow has no Python {PYTHON}: launch with 3.99\n")
