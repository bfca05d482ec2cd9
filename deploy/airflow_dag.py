"""Label new documents every night. Copy this file to Airflow's DAG folder."""

from datetime import UTC, datetime, timedelta

from airflow.providers.common.compat.sdk import AirflowFailException
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

# han has an environment of its own, so that its libraries and Airflow's need not agree.
COMMAND = (
    "/opt/han/bin/han label --input gs://BUCKET/reviews --model sentiment"
    " --output gs://BUCKET/labelled --runner DataflowRunner --project PROJECT"
    " --region us-central1 --temp_location gs://BUCKET/temp --sdk_container_image IMAGE"
)
# A retry would repeat a wrong call. After an alarm it would find nothing new, and hide the alarm.
FINAL_STATUSES = {2: "a wrong call", 3: "done, with problems", 4: "done, but the data has shifted"}


class HanOperator(BashOperator):
    """Is retried only if the job failed or was killed."""

    def execute(self, context):
        command = ["bash", "-c", self.bash_command]
        status = self.subprocess_hook.run_command(command, self.get_env(context)).exit_code
        if status in FINAL_STATUSES:
            raise AirflowFailException(f"han exited with {status}: {FINAL_STATUSES[status]}")
        if status:
            raise RuntimeError(f"han exited with {status}")


with DAG(
    "han_nightly",
    schedule="0 2 * * *",
    start_date=datetime(2026, 1, 1, tzinfo=UTC),
    catchup=False,  # one run does all that is missing
    max_active_runs=1,
) as dag:
    # A retry goes on from where the last try stopped.
    HanOperator(task_id="label", bash_command=COMMAND, retries=2, retry_delay=timedelta(hours=1))
