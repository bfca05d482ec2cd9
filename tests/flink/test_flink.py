from pathlib import Path

import grpc
import pytest
from apache_beam.portability.api import beam_job_api_pb2, beam_job_api_pb2_grpc

from pipeline import label_corpus
from pipeline.runners.flags import parse_beam_flags
from tests.cloud.remote import contents, put, put_jsonl
from tests.cloud.servers import BUCKET, SECRET, s3_server
from tests.support import random_checkpoint, records, write_jsonl

DOOMED = Path(__file__).with_name("doomed_worker.py")


def test_two_nights_on_s3_give_the_local_rows(flink, han, local_rows, tmp_path):
    root = f"s3://{BUCKET}"
    with s3_server(tmp_path) as port, pytest.MonkeyPatch.context() as patch:
        # The workers have only the flag to go by: the JVM took its environment before this.
        patch.setenv("AWS_ENDPOINT_URL", endpoint := f"http://127.0.0.1:{port}")
        for name, content in random_checkpoint().files().items():
            put(f"{root}/model/{name}", content)
        put_jsonl(f"{root}/in/large.jsonl", [*records(400, prefix="large"), {"text": ""}])
        for name in "abc":
            put_jsonl(f"{root}/in/{name}.jsonl", records(5, prefix=name))
        command = ["label", "--input", f"{root}/in", "--model", f"{root}/model"]
        command += [
            "--output",
            f"{root}/out",
            f"--s3_endpoint_url={endpoint}",
            *flink.flags(script=DOOMED),
        ]

        status, printed, errors = han(*command)
        assert (status, errors) == (0, "")
        assert "Labelled 415 of 416" in printed
        assert contents(f"{root}/out") == local_rows(f"{root}/in")

        put_jsonl(f"{root}/in/b.jsonl", records(3, seed=1, prefix="b"))
        put_jsonl(f"{root}/in/new.jsonl", records(4, prefix="new"))
        assert "Labelled 7 of 7" in han(*command)[1]
        assert contents(f"{root}/out") == local_rows(f"{root}/in")

    log = flink.log()
    assert "Pipeline_options" in log  # so the workers' own logs are in it
    assert SECRET not in log
    # From reading to writing is one stage, and it ran in two slots.
    stage = f"{{ReadUnits, ClassifyDocuments({random_checkpoint().hash}), WriteUnits}}"
    assert any(stage in line and "(2/2)" in line for line in log.splitlines())


@pytest.fixture
def doomed(flink, corpus, output, tiny_model):
    write_jsonl(corpus / "large.jsonl", [*records(1500), {"text": ""}])
    write_jsonl(corpus / "packed.jsonl.gz", records(200, prefix="packed"))
    output.mkdir()
    (output / "fuse").touch()

    def run(restarts=0):
        flink.allow_restarts(restarts)
        flags = flink.flags(script=DOOMED)
        return label_corpus(corpus, tiny_model, output, device="cpu", beam_options=flags)

    return run


def test_flink_retries_after_a_worker_is_killed(doomed, local_rows, corpus, output):
    record = doomed(restarts=2)
    assert not (output / "fuse").exists()
    assert record["counts"]["labelled"] == 1700
    assert contents(output) == local_rows(corpus)


def test_a_rerun_finishes_a_job_whose_worker_was_killed(doomed, local_rows, corpus, output):
    with pytest.raises(RuntimeError, match="FAILED"):
        doomed()
    assert not (output / "fuse").exists()
    assert not (output / "_SUCCESS").exists()
    record = doomed()
    assert 0 < record["counts"]["labelled"] < record["rows"]["added"] == 1700
    assert contents(output) == local_rows(corpus)
    assert not list(output.glob("_han/waiting/*"))


def test_every_flink_option_of_the_job_server_gets_through(flink):
    with grpc.insecure_channel(f"localhost:{flink.port}") as channel:
        described = beam_job_api_pb2_grpc.JobServiceStub(channel).DescribePipelineOptions(
            beam_job_api_pb2.DescribePipelineOptionsRequest()
        )
    groups = ("FlinkPipelineOptions", "PortablePipelineOptions")
    flags = [f"--{one.name}" for one in described.options if one.group.endswith(groups)]
    assert "--number_of_execution_retries" in flags

    def is_unknown(flag):
        try:
            parse_beam_flags(["--runner=FlinkRunner", flag])
        except ValueError as error:
            return "has the flag" in str(error)
        return False

    assert list(filter(is_unknown, flags)) == []
    assert is_unknown("--number_of_retries")
