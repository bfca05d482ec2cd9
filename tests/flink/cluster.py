"""A real Flink behind Beam's job server, with workers in processes of their own."""

import contextlib
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.cloud.servers import free_port, serving

ROOT = Path(__file__).parents[2]
JARS = ROOT / ".cache" / f"flink-{os.environ.get('FLINK', '2.0')}"
_CONFIG = """
rest.bind-address: localhost
jobmanager.bind-host: localhost
taskmanager.bind-host: localhost
restart-strategy.type: fixed-delay
restart-strategy.fixed-delay.attempts: {restarts}
"""
# Flink's serialisers reach into these.
_OPENED = ["java.lang", "java.util", "java.nio", "java.util.concurrent.atomic"]


@dataclass
class Flink:
    port: int
    folder: Path

    def flags(self, parallelism=2, script=ROOT / "deploy" / "flink_worker.py"):
        worker, log = self.folder / script.stem, self.folder / "workers.log"
        worker.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{script}" "$@" 2>>"{log}"\n')
        worker.chmod(0o755)
        return [
            "--runner=FlinkRunner",
            f"--job_endpoint=localhost:{self.port}",
            f"--parallelism={parallelism}",
            f"--sdk_worker_parallelism={parallelism}",
            "--environment_type=PROCESS",
            f"--environment_options=process_command={worker}",
            "--experiments=disable_logging_submission_environment",
        ]

    def allow_restarts(self, restarts):
        """The job server reads this file for each job."""
        (self.folder / "config.yaml").write_text(_CONFIG.format(restarts=restarts))

    def log(self):
        return (self.folder / "flink.log").read_text()


@contextlib.contextmanager
def flink_cluster(folder):
    if not any(JARS.glob("*.jar")):
        raise RuntimeError(f"{JARS} is empty: run `make flink-jars`")
    port = free_port()
    command = [
        "java",
        "-Xmx1g",
        # The JVM only passes small messages, so its optimising compiler would never pay back.
        "-XX:TieredStopAtLevel=1",
        "-XX:+UseSerialGC",
        f"-Djava.io.tmpdir={folder}",
        *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in _OPENED),
        *("-cp", JARS / "*", "org.apache.beam.runners.flink.FlinkJobServerDriver"),
        *("--job-host", "localhost", "--job-port", port),
        *("--artifact-port", 0, "--expansion-port", -1, "--artifacts-dir", folder / "artifacts"),
        *("--flink-master", "[local]", "--flink-conf-dir", folder),
    ]
    with serving(command, port, folder / "flink.log"):
        flink = Flink(port, folder)
        flink.allow_restarts(0)
        yield flink
