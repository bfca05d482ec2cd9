"""Amazon S3, and the stores that speak its protocol."""

from typing import Any, BinaryIO

import boto3
import botocore.session
from apache_beam.io.aws.clients.client_options import get_client_kwargs
from apache_beam.options.pipeline_options import PipelineOptions, S3Options
from boto3.exceptions import Boto3Error
from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, HTTPClientError, IncompleteReadError
from botocore.exceptions import ConnectionError as NotConnected
from urllib3.exceptions import HTTPError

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

# The client's own retries end when a body begins, so ObjectStore does them all.
_CLIENT = Config(
    retries={"mode": "standard", "total_max_attempts": 1}, max_pool_connections=CONNECTIONS
)
_UNSIGNED = Config(signature_version=botocore.UNSIGNED)
# Refusals that S3 answers with a status that says otherwise.
_STATUSES = {"ExpiredToken": 401, "RequestTimeout": 408, "InvalidObjectState": 409}
# One request sends or copies up to 5 GB. The workers' threads already keep the network busy.
_TRANSFER = TransferConfig(
    multipart_threshold=4 << 30, multipart_chunksize=64 << 20, use_threads=False
)


class S3Store(ObjectStore):
    def __init__(self, options: PipelineOptions) -> None:
        super().__init__(paid_buckets(options, "s3"))
        session = botocore.session.get_session()
        # Parsing each listed object's date would take most of a listing's time, and none is used.
        session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=str)
        settings = get_client_kwargs(options, S3Options)
        settings["api_version"] = options.view_as(S3Options).s3_api_version
        connect = boto3.Session(botocore_session=session).client
        self._signed = connect("s3", config=_CLIENT, **settings)
        self._unsigned = connect("s3", config=_CLIENT.merge(_UNSIGNED), **settings)

    def _call(self, operation: str, bucket: Bucket, **arguments: Any) -> Any:
        client = self._signed if bucket.signed else self._unsigned
        return getattr(client, operation)(Bucket=bucket.name, **_payer(bucket), **arguments)

    def _head(self, bucket: Bucket, key: str) -> Present:
        about = self._call("head_object", bucket, Key=key)
        return Present(about["ContentLength"], about["ETag"].strip('"'))

    def _list(self, bucket: Bucket, prefix: str, token: str | None) -> Page:
        further = {"ContinuationToken": token} if token else {}
        page = self._call("list_objects_v2", bucket, Prefix=prefix, **further)
        found = [
            (one["Key"], Present(one["Size"], one["ETag"].strip('"')))
            for one in page.get("Contents", ())
        ]
        return found, page.get("NextContinuationToken")

    def _get(self, bucket: Bucket, key: str, version: str, start: int, stop: int) -> bytes:
        answer = self._call(
            "get_object", bucket, Key=key, IfMatch=f'"{version}"', Range=f"bytes={start}-{stop - 1}"
        )
        return bytes(answer["Body"].read())

    def _put(self, bucket: Bucket, key: str, content: BinaryIO, size: int) -> None:
        if size < _TRANSFER.multipart_threshold:  # upload_fileobj would hold it all in memory
            self._call("put_object", bucket, Key=key, Body=content)
        else:
            self._signed.upload_fileobj(content, bucket.name, key, _payer(bucket), Config=_TRANSFER)

    def _copy(self, bucket: Bucket, key: str, target_bucket: Bucket, target_key: str) -> None:
        source = {"Bucket": bucket.name, "Key": key}
        self._signed.copy(source, target_bucket.name, target_key, _payer(bucket), Config=_TRANSFER)

    def _delete(self, bucket: Bucket, key: str) -> None:
        self._call("delete_object", bucket, Key=key)

    def _failure(self, error: Exception) -> tuple[int, str] | None:
        if isinstance(error, ClientError):
            # Only the code: the message of a refusal can quote the key or the signed request.
            code = error.response.get("Error", {}).get("Code")
            status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)
            # A copy that fails late does so with the status 200.
            return _STATUSES.get(code, 500 if status == 200 else status), f"S3 answered {code}"
        if isinstance(
            error, NotConnected | HTTPClientError | IncompleteReadError | HTTPError | Boto3Error
        ):
            return NO_CONNECTION, str(error)
        return (NO_CREDENTIALS, str(error)) if isinstance(error, BotoCoreError) else None


def _payer(bucket: Bucket) -> dict[str, str]:
    return {"RequestPayer": "requester"} if bucket.paid else {}
