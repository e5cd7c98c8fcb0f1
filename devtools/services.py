"""A team's services on loopback: PostgreSQL, MLflow's server, and moto in the place of S3."""

import logging
import os
import shutil
import sys
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

import boto3
import pytest
from moto.moto_server.werkzeug_app import create_backend_app
from moto.s3.models import s3_backends
from werkzeug import Request, Response
from werkzeug.serving import make_server

from devtools.processes import answers, background, free_port, run, wait_for
from raysbr.environment import environment


class FaultyS3:
    """moto checks a write's condition and then writes, so requests take turns, as if atomic."""

    def __init__(self):
        self.moto, self.turn = create_backend_app("s3"), threading.Lock()
        self.uploads = self.failed = 0
        self.failing_every = None
        self.before_upload = lambda request: None
        self.after_upload = lambda response: response

    def __call__(self, environ, start_response):
        request = Request(environ)
        if request.method == "PUT":
            self.before_upload(request)
        with self.turn:
            response = self._upload(request) if request.method == "PUT" else self._pass_on(request)
        return response(environ, start_response)

    def _upload(self, request):
        self.uploads += 1
        if self.failing_every and self.uploads % self.failing_every == 1:
            self.failed += 1
            request.get_data()
            return Response(status=503)
        return self.after_upload(self._pass_on(request))

    def _pass_on(self, request):
        return Response.from_app(self.moto, request.environ, buffered=True)


@contextmanager
def s3_server():
    """With one empty bucket, named `bucket`, and `AWS_*` set for this process and its children."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, s3 := FaultyS3(), threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.port}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    try:
        with environment(settings):
            boto3.setup_default_session()
            boto3.client("s3").create_bucket(Bucket="bucket")
            s3.uploads = 0
            yield s3
    finally:
        server.shutdown()
        s3_backends.reset()


@contextmanager
def postgresql():
    """Yields the URI of an empty database."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
    if programs is None:
        assert not os.environ.get("CI")
        pytest.skip("needs Debian's postgresql")
    user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory(prefix="raysbr-postgres-") as folder:
        if user:
            shutil.chown(folder, user)
        options, port = {"user": user, "cwd": folder}, free_port()
        run(programs / "initdb", "--no-sync", "-A", "trust", "-U", "ada", "-D", "data", **options)
        control = [programs / "pg_ctl", "--wait", "-D", "data", "-l", "log"]
        run(*control, "-o", f"-F -h 127.0.0.1 -p {port} -k {folder}", "start", **options)
        try:
            yield f"postgresql://ada@127.0.0.1:{port}/postgres"
        finally:
            run(*control, "-m", "immediate", "stop", **options)


@contextmanager
def mlflow_server(database, artifacts, port):
    """It passes S3's failures on to its clients, and is killed on the way out."""
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", port]
    command += ["--workers", 1, "--backend-store-uri", database]
    command += ["--artifacts-destination", artifacts]
    with background(*command, env=os.environ | {"AWS_MAX_ATTEMPTS": "1"}):
        wait_for(lambda: answers(f"http://127.0.0.1:{port}/health"))
        yield
