"""A tracking database that is reached without a server, and that others may share."""

from sqlalchemy import URL, Engine, NullPool, create_engine, make_url
from sqlalchemy.exc import ArgumentError

from raysbr.errors import InputError
from raysbr.redaction import redact_value

CONNECT_SECONDS = 5
PACKAGES = {
    "psycopg": "'psycopg[binary]'",
    "psycopg2": "psycopg2-binary",
    "mysqldb": "mysqlclient",
    "pymysql": "pymysql",
}


def engine_for(uri: str) -> Engine:
    """It connects to nothing yet. MLflow's own engine would retry a dead database for 101 s."""
    try:
        url = make_url(uri)
        return create_engine(_with_timeout(url), poolclass=NullPool)
    except ImportError as error:
        package = PACKAGES.get(url.get_driver_name(), error.name)
        raise InputError(
            f"the tracking URI {redact_value(uri)} needs a database driver: pip install {package}"
        ) from None
    except (ArgumentError, ValueError):
        # The error would quote a part of the URI, which may be the password.
        raise InputError(
            f"the tracking URI {redact_value(uri)} is not DIALECT[+DRIVER]://HOST:PORT/DATABASE"
        ) from None


def require_current_schema(uri: str, artifacts: str) -> None:
    """MLflow's client would migrate an old database unasked, and lock out its other users."""
    from raysbr.tracking.mlflow_internals import create_database, current_schema, schema_of

    found = schema_of(engine_for(uri))
    if found is None:
        create_database(uri, artifacts)
    elif found != current_schema():
        raise InputError(
            f"the database {redact_value(uri)} has the schema {found}, and this MLflow needs "
            f"{current_schema()}. raysbr migrates only its own store. Give the URL of an MLflow "
            "server on it, or back it up and run `mlflow db upgrade`"
        )


def _with_timeout(url: URL) -> URL:
    timeout = {"connect_timeout": str(CONNECT_SECONDS)} if url.get_driver_name() in PACKAGES else {}
    return url.set(query=timeout | dict(url.query))
