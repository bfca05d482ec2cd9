"""Public buckets, and those whose readers pay. The proxy keeps the rules that the services do."""

import google.auth
import pytest
from apache_beam.internal.gcp import auth
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions
from google.oauth2.credentials import Credentials

from pipeline.storage import gcs, state_of, store_for
from pipeline.storage.store import StoreRefusal
from tests.cloud.remote import contents, names, put_jsonl
from tests.support import read_ids, records

CORPUS, PAY = "han-corpus", b"Bucket is a requester pays bucket but no user project provided."


def log_in(monkeypatch, credentials):
    monkeypatch.setattr(gcs, "_has_credentials", lambda: True)
    monkeypatch.setattr(google.auth, "default", lambda **_: (credentials, None))
    monkeypatch.setattr(auth._Credentials, "_credentials_init", False)
    monkeypatch.setattr(auth._Credentials, "_credentials", None)
    monkeypatch.setattr(auth.socket, "setdefaulttimeout", lambda seconds: None)


@pytest.fixture
def corpus(root, scheme, proxy, monkeypatch):
    """Three records in a bucket of their own, and a user with credentials."""
    log_in(monkeypatch, Credentials("token"))
    client = store_for(root)._signed
    if scheme == "s3":
        client.create_bucket(Bucket=CORPUS)
    elif not client.lookup_bucket(CORPUS):
        client.create_bucket(CORPUS, project="any")
    put_jsonl(f"{scheme}://{CORPUS}/in/a.jsonl", records(3))
    FileSystems.set_options(PipelineOptions([]))
    return f"{scheme}://{CORPUS}/in"


@pytest.fixture
def label(han, corpus, root, tiny_model):
    def run(*flags, output=f"{root}/out"):
        return han("label", "--input", corpus, "--model", tiny_model, "--output", output, *flags)

    return run


def public_corpus(takes_credentials):
    def gate(method, path, headers):
        signed = "Authorization" in headers
        if CORPUS not in path:
            return None if signed else (403, b"")
        reads = method in ("GET", "HEAD")
        return None if reads and (takes_credentials or not signed) else (403, b"")

    return gate


@pytest.mark.parametrize("takes_credentials", [True, False])
def test_a_public_input_goes_to_a_private_output(label, proxy, root, takes_credentials):
    proxy.gate = public_corpus(takes_credentials)
    assert label()[::2] == (0, "")
    assert len(contents(f"{root}/out")[0]) == 3


def test_a_public_input_needs_no_credentials(label, proxy, root, tmp_path, monkeypatch):
    monkeypatch.setattr(gcs, "_has_credentials", lambda: False)
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    proxy.gate = public_corpus(takes_credentials=False)
    assert label(output=tmp_path / "out")[::2] == (0, "")
    assert read_ids(tmp_path / "out") == ["d0", "d1", "d2"]
    assert label()[0] == 2


@pytest.mark.parametrize("scheme", ["gs"])
def test_no_auth_is_named_when_it_shuts_out_the_output(label, proxy):
    proxy.gate = public_corpus(takes_credentials=True)
    status, _, errors = label("--no_auth")
    assert (status, "no_auth is set" in errors) == (2, True)


def test_a_server_that_hides_files_from_strangers_does_not_make_them_gone(corpus, proxy):
    proxy.gate = lambda method, path, headers: (403 if "Authorization" in headers else 404, b"")
    with pytest.raises(StoreRefusal):
        state_of(f"{corpus}/a.jsonl")


def test_the_requester_pays_only_for_a_bucket_that_was_named(label, corpus, proxy, root, scheme):
    billed = []

    def gate(method, path, headers):
        pays = "userProject=mine" in path or headers["x-amz-request-payer"] == "requester"
        billed.extend([path] * pays)
        if CORPUS in path and not (pays and "Authorization" in headers):
            return (400, PAY) if scheme == "gs" else (403, b"")
        return None

    proxy.gate = gate
    assert (label("--project=mine")[0], billed, names(f"{root}/out")) == (2, [], [])
    if scheme == "gs":
        assert "requester_pays" in label()[2]
        assert "needs the --project" in label(f"--requester_pays={corpus}")[2]
    assert label("--project=mine", f"--requester_pays={corpus}")[::2] == (0, "")
    assert billed and all(CORPUS in path for path in billed)

    flags = "--project=mine", f"--requester_pays={CORPUS}"
    assert label(*flags, output=f"{scheme}://{CORPUS}/out")[::2] == (0, "")


def test_missing_google_credentials_are_looked_for_once(monkeypatch):
    looks = []

    def look(**_):
        looks.append(None)
        raise google.auth.exceptions.DefaultCredentialsError

    monkeypatch.setattr(google.auth, "default", look)
    monkeypatch.delenv("STORAGE_EMULATOR_HOST")
    gcs.GcsStore(PipelineOptions([]))  # which sends no request
    assert len(looks) == 1


def test_unsigned_reads_stay_in_the_users_cloud(monkeypatch):
    log_in(monkeypatch, Credentials("token", universe_domain="cloud.invalid"))
    monkeypatch.delenv("STORAGE_EMULATOR_HOST")
    store = gcs.GcsStore(PipelineOptions([]))  # which sends no request
    assert store._unsigned.api_endpoint == "https://storage.cloud.invalid"
