"""Each recipe against its own tool, and each command in one against ours."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from google.cloud import dataflow_v1beta3 as dataflow

from pipeline.cli import label
from pipeline.cli.arguments import Parser
from pipeline.runners.flags import parse_beam_flags

ROOT = Path(__file__).parents[2]
DEPLOY, BIN = ROOT / "deploy", Path(sys.executable).parent


def output_of(*command, **settings):
    done = subprocess.run(command, capture_output=True, text=True, **settings)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def parse(arguments):
    """Raises UsageError unless `han label` takes them."""
    label.add_arguments(parser := Parser())
    parsed, for_beam = parser.parse_known_args(arguments)
    parse_beam_flags(for_beam)
    return parsed


def parse_command(command):
    return parse(shlex.split(command.partition("han label")[2]))


@pytest.mark.parametrize("name", ["Dockerfile", "template.Dockerfile"])
def test_hadolint_finds_nothing(name):
    assert output_of(BIN / "hadolint", "--failure-threshold=warning", DEPLOY / name) == ""


def test_what_the_image_copies_exists_and_is_not_ignored():
    lines = re.findall(r"^COPY (?!--)(.+) \S+$", (DEPLOY / "Dockerfile").read_text(), re.M)
    copied = {name for line in lines for name in line.split()}
    allowed = re.findall(r"^!(.+)$", (DEPLOY / "Dockerfile.dockerignore").read_text(), re.M)
    assert copied == set(allowed)
    assert all((ROOT / name).exists() for name in copied)


def test_the_template_and_the_request_that_launches_it():
    metadata = dataflow.TemplateMetadata.from_json((DEPLOY / "metadata.json").read_text())
    request = dataflow.LaunchFlexTemplateRequest.from_json((DEPLOY / "scheduler.json").read_text())
    given = dict(request.launch_parameter.parameters)
    given.update(text_field="a", id_field="b", keep="c", attention="full", min_confidence="0.5")
    given.update(device="cuda")
    assert {one.name for one in metadata.parameters} == set(given) - {"sdk_container_image"}
    for parameter in metadata.parameters:
        assert all(re.search(regex, given[parameter.name]) for regex in parameter.regexes)
    parse([f"--{name}={value}" for name, value in given.items()])


def test_systemd_verifies_the_units(tmp_path):
    for unit in DEPLOY.glob("han-nightly.*"):
        (tmp_path / unit.name).write_text(unit.read_text().replace("/opt/han/bin", str(BIN)))
    units = [tmp_path / "han-nightly.service", tmp_path / "han-nightly.timer"]
    # It only warns of a setting that it does not know.
    assert "han-nightly" not in output_of("systemd-analyze", "verify", "--man=no", *units)
    parse_command(re.search("^ExecStart=(.+)$", units[0].read_text(), re.M)[1])


def test_airflow_loads_the_dag_and_retries_only_a_failure(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    script = Path(__file__).with_name("in_airflow.py")
    airflow = [BIN / "uv", "run", "--quiet", "--isolated", "--no-project"]
    airflow += ["--python", sys.executable, "--with=apache-airflow-providers-standard"]
    airflow += ["--with=apache-airflow-task-sdk>=1,<2"]
    output_of(*airflow, "python", script, DEPLOY / "airflow_dag.py", cwd=tmp_path)
    command, outcomes = json.loads((tmp_path / "found.json").read_text())
    parse_command(command)
    assert outcomes == {
        "exit 0": "succeeds",
        "exit 1": "is retried",
        "exit 2": "fails",
        "exit 3": "fails",
        "exit 4": "fails",
        "kill -KILL $$": "is retried",
    }


def test_every_image_is_built_for_the_workers_processor():
    files = [*(ROOT / "docs").glob("*.md"), *DEPLOY.glob("*Dockerfile")]
    builds = [line for file in files for line in re.findall("docker build .*", file.read_text())]
    assert builds
    assert [line for line in builds if "--platform linux/amd64" not in line] == []


@pytest.mark.parametrize("page", ["cloud", "dataflow", "flink", "nightly"])
def test_the_commands_in_the_docs_parse(page):
    text = (ROOT / "docs" / f"{page}.md").read_text().replace("\\\n", " ")
    commands = re.findall(r"^[^`\n]*han label --.+$", text, re.M)
    assert commands
    for command in commands:
        parse_command(command)
