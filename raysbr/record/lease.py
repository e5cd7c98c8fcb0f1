"""A file in S3 that one holder at a time can write, by S3's conditional writes."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from raysbr.errors import StorageError
from raysbr.record.folder import Folder
from raysbr.redaction import describe

OUTRUN = ("PreconditionFailed", "ConditionalRequestConflict")
CLIENT = Config(
    connect_timeout=5,
    read_timeout=10,
    retries={"mode": "standard", "max_attempts": 4},
    request_checksum_calculation="when_required",  # not every S3-compatible store knows the others
)


class Lease:
    """Make it before reading the file. It can then replace only what it saw, or wrote itself."""

    def __init__(self, folder: Folder, name: str) -> None:
        self.file, self.holder = folder / name, uuid.uuid4().hex
        bucket, _, key = self.file.path.partition("/")
        self._object = {"Bucket": bucket, "Key": key}
        with self._storage_errors():
            self._client = _client_for(folder)
            self._etag: str | None = self._head().get("ETag")

    def write(self, content: str) -> bool:
        """Writes the file. Returns False if another holder has written since."""
        with self._storage_errors():
            if self._put(content):
                return True
            # An earlier attempt of ours may have taken effect without an answer.
            found = self._head()
            if found and found["Metadata"].get("holder") != self.holder:
                return False
            self._etag = found.get("ETag")
            return self._put(content)

    def _put(self, content: str) -> bool:
        condition = {"IfMatch": self._etag} if self._etag else {"IfNoneMatch": "*"}
        try:
            self._etag = self._client.put_object(
                **self._object, **condition, Body=content.encode(), Metadata={"holder": self.holder}
            )["ETag"]
        except ClientError as error:
            if error.response["Error"]["Code"] in (*OUTRUN, "NoSuchKey"):
                return False
            raise
        return True

    def _head(self) -> dict[str, Any]:
        try:
            return dict(self._client.head_object(**self._object))
        except ClientError as error:
            if error.response["Error"]["Code"] == "404":
                return {}
            raise

    @contextmanager
    def _storage_errors(self) -> Iterator[None]:
        try:
            yield
        except (BotoCoreError, ClientError) as error:
            raise StorageError(f"cannot write {self.file}: {describe(error)}") from None


def _client_for(folder: Folder) -> Any:
    """Arrow has no conditional writes. Both read `AWS_*`, but only Arrow reads a URI's settings."""
    uri = urlsplit(folder.uri)
    options = dict(parse_qsl(uri.query))
    endpoint = options.get("endpoint_override")
    if endpoint and "://" not in endpoint:
        endpoint = f"{options.get('scheme', 'https')}://{endpoint}"
    return boto3.Session().client(
        "s3",
        region_name=folder.filesystem.region or None,
        endpoint_url=endpoint,
        aws_access_key_id=uri.username and unquote(uri.username),
        aws_secret_access_key=uri.password and unquote(uri.password),
        config=CLIENT,
    )
