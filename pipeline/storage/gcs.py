"""Google Cloud Storage."""

import os
from typing import BinaryIO

from apache_beam.io.gcp.gcsio import create_storage_client
from apache_beam.options.pipeline_options import GoogleCloudOptions, PipelineOptions
from google.api_core.exceptions import GoogleAPIError
from google.auth.exceptions import GoogleAuthError
from google.cloud.storage import Blob
from google.cloud.storage.exceptions import DataCorruption, InvalidResponse
from google.cloud.storage.retry import DEFAULT_RETRY
from urllib3.exceptions import HTTPError

from pipeline.storage.objects import NO_CONNECTION, NO_CREDENTIALS, ObjectStore, Page
from pipeline.storage.store import Present

_LISTED_FIELDS = "items(name,size,generation,contentEncoding),nextPageToken"
_UPLOAD_CHUNK = 32 << 20  # the client holds one in memory, and its own default is 100 MB
_FAILURES = (GoogleAPIError, DataCorruption, InvalidResponse, HTTPError, OSError)


class GcsStore(ObjectStore):
    """Writes are retried without preconditions: repeating one of ours changes nothing."""

    def __init__(self, options: PipelineOptions) -> None:
        super().__init__()
        anonymous = options.view_as(GoogleCloudOptions).no_auth
        emulated = "STORAGE_EMULATOR_HOST" in os.environ
        self._client = create_storage_client(options, use_credentials=not (anonymous or emulated))

    def _blob(self, bucket: str, key: str) -> Blob:
        return self._client.bucket(bucket).blob(key)

    def _head(self, bucket: str, key: str) -> Present:
        blob = self._blob(bucket, key)
        blob.reload()
        return _present(blob)

    def _list(self, bucket: str, prefix: str, token: str | None) -> Page:
        blobs = self._client.list_blobs(bucket, None, token, prefix, fields=_LISTED_FIELDS)
        return [(blob.name, _present(blob)) for blob in next(blobs.pages)], blobs.next_page_token

    def _get(self, bucket: str, key: str, version: str, start: int, stop: int) -> bytes:
        # Raw, since the service ignores the range of an object that it is asked to decompress.
        data: bytes = self._blob(bucket, key).download_as_bytes(
            start=start, end=stop - 1, raw_download=True, if_generation_match=int(version)
        )
        return data

    def _put(self, bucket: str, key: str, content: BinaryIO, size: int) -> None:
        blob = self._blob(bucket, key)
        blob.chunk_size = _UPLOAD_CHUNK
        blob.upload_from_file(content, size=size, retry=DEFAULT_RETRY)

    def _copy(self, bucket: str, key: str, target_bucket: str, target_key: str) -> None:
        source, target = self._blob(bucket, key), self._blob(target_bucket, target_key)
        token = None
        while token := target.rewrite(source, token, retry=DEFAULT_RETRY)[0]:
            pass

    def _delete(self, bucket: str, key: str) -> None:
        self._blob(bucket, key).delete(retry=DEFAULT_RETRY)

    def _failure(self, error: Exception) -> tuple[int, str] | None:
        if isinstance(error, GoogleAuthError):
            return NO_CREDENTIALS, str(error)
        if not isinstance(error, _FAILURES):
            return None
        return getattr(error, "code", None) or NO_CONNECTION, str(error)


def _present(blob: Blob) -> Present:
    return Present(blob.size, str(blob.generation), blob.content_encoding == "gzip")
