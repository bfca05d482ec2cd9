"""Runs in Airflow's environment: has a DAG's task run commands that end in each way."""

import json
import runpy
import sys
from pathlib import Path

from airflow.sdk.exceptions import AirflowFailException


def outcome(task, command):
    """As Airflow's task runner decides it."""
    task.bash_command = command
    try:
        task.execute({})
    except AirflowFailException:
        return "fails"
    except Exception:
        return "is retried" if task.retries else "fails"
    return "succeeds"


if __name__ == "__main__":
    dag = runpy.run_path(sys.argv[1])["dag"]
    dag.validate()
    (task,) = dag.tasks
    command, endings = task.bash_command, [*(f"exit {n}" for n in range(5)), "kill -KILL $$"]
    Path("found.json").write_text(json.dumps([command, {e: outcome(task, e) for e in endings}]))
