"""Google Cloud Storage."""

import os
from typing import BinaryIO

import google.auth
from apache_beam.io.gcp.gcsio import create_storage_client
from apache_beam.options.pipeline_options import GoogleCloudOptions, PipelineOptions
from google.api_core.exceptions import GoogleAPIError
from google.auth.credentials import AnonymousCredentials
from google.auth.exceptions import DefaultCredentialsError, GoogleAuthError
from google.cloud import storage
from google.cloud.storage import Blob
from google.cloud.storage.exceptions import DataCorruption, InvalidResponse
from google.cloud.storage.retry import DEFAULT_RETRY
from requests.adapters import DEFAULT_POOLSIZE
from urllib3.exceptions import HTTPError

from han_model.errors import Setting, UsageError
from pipeline.storage.objects import (
    CONNECTIONS,
    NO_CONNECTION,
    NO_CREDENTIALS,
    Bucket,
    ObjectStore,
    Page,
)
from pipeline.storage.options import paid_buckets
from pipeline.storage.store import Present

_LISTED_FIELDS = "items(name,size,generation,contentEncoding),nextPageToken"
_UPLOAD_CHUNK = 32 << 20  # the client holds one in memory, and its own default is 100 MB
_FAILURES = (GoogleAPIError, DataCorruption, InvalidResponse, HTTPError, OSError)


class GcsStore(ObjectStore):
    """Writes are retried without preconditions: repeating one of ours changes nothing."""

    def __init__(self, options: PipelineOptions) -> None:
        super().__init__(paid_buckets(options, "gs"))
        cloud = options.view_as(GoogleCloudOptions)
        self._signed = create_storage_client(options, not cloud.no_auth and _has_credentials())
        # In a sovereign cloud, the usual endpoint could have a stranger's bucket of that name.
        same_service = {"api_endpoint": self._signed.api_endpoint}
        self._unsigned = storage.Client(None, AnonymousCredentials(), client_options=same_service)
        for client in self._signed, self._unsigned:
            # There is no setting for this, and all but ten connections would close after each use.
            for adapter in client._http.adapters.values():
                adapter.init_poolmanager(DEFAULT_POOLSIZE, CONNECTIONS)
        self._payer, self._no_auth = cloud.project, cloud.no_auth

    def _bucket(self, bucket: Bucket) -> storage.Bucket:
        if bucket.paid and not self._payer:
            raise UsageError(
                Setting("requester_pays"), " needs the ", Setting("project"), " to bill"
            )
        client = self._signed if bucket.signed else self._unsigned
        return client.bucket(bucket.name, self._payer if bucket.paid else None)

    def _blob(self, bucket: Bucket, key: str) -> Blob:
        return self._bucket(bucket).blob(key)

    def _head(self, bucket: Bucket, key: str) -> Present:
        blob = self._blob(bucket, key)
        blob.reload()
        return _present(blob)

    def _list(self, bucket: Bucket, prefix: str, token: str | None) -> Page:
        blobs = self._bucket(bucket).list_blobs(None, token, prefix, fields=_LISTED_FIELDS)
        return [(blob.name, _present(blob)) for blob in next(blobs.pages)], blobs.next_page_token

    def _get(self, bucket: Bucket, key: str, version: str, start: int, stop: int) -> bytes:
        # Raw, since the service ignores the range of an object that it is asked to decompress.
        data: bytes = self._blob(bucket, key).download_as_bytes(
            start=start, end=stop - 1, raw_download=True, if_generation_match=int(version)
        )
        return data

    def _put(self, bucket: Bucket, key: str, content: BinaryIO, size: int) -> None:
        blob = self._blob(bucket, key)
        blob.chunk_size = _UPLOAD_CHUNK
        blob.upload_from_file(content, size=size, retry=DEFAULT_RETRY)

    def _copy(self, bucket: Bucket, key: str, target_bucket: Bucket, target_key: str) -> None:
        source, target = self._blob(bucket, key), self._blob(target_bucket, target_key)
        token = None
        while token := target.rewrite(source, token, retry=DEFAULT_RETRY)[0]:
            pass

    def _delete(self, bucket: Bucket, key: str) -> None:
        self._blob(bucket, key).delete(retry=DEFAULT_RETRY)

    def _failure(self, error: Exception) -> tuple[int, str] | None:
        if isinstance(error, GoogleAuthError):
            return NO_CREDENTIALS, str(error)
        if not isinstance(error, _FAILURES):
            return None
        status = getattr(error, "code", None) or NO_CONNECTION
        if status == 400 and "requester pays" in str(error).lower():
            return 403, f"{error} (to pay, name the bucket in requester_pays)"
        if status in (401, 403) and self._no_auth:
            return status, f"{error} (no_auth is set, which a public bucket does not need)"
        return status, str(error)


def _has_credentials() -> bool:
    """Beam would go on looking for half a minute. An emulator is never sent any."""
    if "STORAGE_EMULATOR_HOST" in os.environ:
        return False
    try:
        google.auth.default()
    except DefaultCredentialsError:
        return False
    return True


def _present(blob: Blob) -> Present:
    return Present(blob.size, str(blob.generation), blob.content_encoding == "gzip")
