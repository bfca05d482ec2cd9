"""For every suite that leaves the local machine's disk or runner."""

import contextlib
import os
import uuid
from unittest import mock

import pytest
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions

from pipeline import label_corpus
from pipeline.storage import objects
from tests.cloud.proxy import Proxy, running
from tests.cloud.remote import contents
from tests.cloud.servers import BUCKET, gcs_server, offline, s3_server


@pytest.fixture(scope="session", autouse=True)
def no_cloud(tmp_path_factory):
    with offline(tmp_path_factory.mktemp("no_credentials")):
        yield


@pytest.fixture
def local_rows(tmp_path_factory, tiny_model):
    """What a first run on the local runner makes of a corpus."""

    def run(corpus, model=tiny_model):
        output = tmp_path_factory.mktemp("local")
        label_corpus(corpus, model, output, workers=1, device="cpu")
        return contents(output)

    return run


@contextlib.contextmanager
def _behind_proxy(server, variable, folder):
    with (
        server(folder) as port,
        running(Proxy(("127.0.0.1", port))) as proxy,
        mock.patch.dict(os.environ, {variable: proxy.url}),
    ):
        yield proxy


@pytest.fixture(scope="session")
def s3(no_cloud, tmp_path_factory):
    with _behind_proxy(s3_server, "AWS_ENDPOINT_URL", tmp_path_factory.mktemp("s3")) as proxy:
        yield proxy


@pytest.fixture(scope="session")
def gs(no_cloud, tmp_path_factory):
    with _behind_proxy(gcs_server, "STORAGE_EMULATOR_HOST", tmp_path_factory.mktemp("gs")) as proxy:
        yield proxy


@pytest.fixture(params=["s3", "gs"])
def scheme(request):
    return request.param


@pytest.fixture
def proxy(request, scheme, monkeypatch):
    monkeypatch.setattr(objects, "RETRY_SECONDS", 2)
    proxy = request.getfixturevalue(scheme)
    FileSystems.set_options(PipelineOptions([]))  # as in a new process
    yield proxy
    proxy.reset()


@pytest.fixture
def root(proxy, scheme):
    """An empty folder in each store."""
    return f"{scheme}://{BUCKET}/{uuid.uuid4().hex}"
