"""Connects to the MLflow store: the root's SQLite database, or whatever `MLFLOW_TRACKING_URI` names."""

import logging
import os
import shutil
import sqlite3
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit
from uuid import uuid4
from weakref import WeakSet

import requests
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.store.entities import PagedList
from sqlalchemy import URL, Engine, make_url
from sqlalchemy.dialects import plugins
from sqlalchemy.engine import CreateEnginePlugin

from survsweep.core.atomic import reserve_temporary_path
from survsweep.core.errors import InputError
from survsweep.core.root import protect_root

DATABASE = "mlflow.db"
_PROBE_TIMEOUT_SECONDS = 10
_engines: WeakSet[Engine] = WeakSet()

# It logs the creation of a database, and a traceback for each error that it also raises.
logging.getLogger("mlflow.store.db.utils").setLevel(logging.CRITICAL)


class EngineCollector(CreateEnginePlugin):
    """Collects the engines that MLflow creates for a root's database, so that their connections can be closed."""

    def update_url(self, url: URL) -> URL:
        return url

    def engine_created(self, engine: Engine) -> None:
        _engines.add(engine)


plugins.register("survsweep", __name__, EngineCollector.__name__)


def get_database_uri(file: Path) -> str:
    """Return the SQLAlchemy URL of the SQLite database `file`."""
    return f"sqlite:///{quote(str(file.absolute()))}"


def get_external_uri(root: Path) -> str | None:
    """Return `MLFLOW_TRACKING_URI`, or None if it is unset or names the database of `root`."""
    uri = os.environ.get("MLFLOW_TRACKING_URI", "")
    if uri.startswith("sqlite:///") and Path(make_url(uri).database or "").resolve() == (root / DATABASE).resolve():
        return None
    return uri or None


def is_databricks(uri: str) -> bool:
    """Return whether `uri` is `databricks` or `databricks://PROFILE`."""
    return uri.partition(":")[0] == "databricks"


def is_server(uri: str) -> bool:
    """Return whether `uri` names a server, which has its own UI and artifact storage, and not a database."""
    return urlsplit(uri).scheme in ("http", "https") or is_databricks(uri)


def create_client(root: Path) -> MlflowClient:
    """Return a client of the store that `MLFLOW_TRACKING_URI` names, or else of the database in `root`.

    Raises:
        InputError: If the server does not respond. MLflow's client would retry for minutes.
    """
    if (uri := get_external_uri(root)) is None:
        return connect_local(root)
    if is_server(uri) and not is_databricks(uri):
        try:
            # Any response counts. Certificates and credentials are the concern of MLflow's client.
            with suppress(requests.exceptions.SSLError):
                requests.get(f"{uri.rstrip('/')}/health", timeout=_PROBE_TIMEOUT_SECONDS, allow_redirects=False)
        except requests.RequestException as error:
            raise InputError(
                f"The server that MLFLOW_TRACKING_URI names does not respond ({type(error).__name__}). "
                "Try again later, or unset the variable to use the root's database."
            ) from None
    return MlflowClient(uri)


def connect_local(root: Path) -> MlflowClient:
    """Return a client of the database in `root`. A missing or corrupt one is created, and an outdated one upgraded."""
    database = root / DATABASE
    with protect_root(root), FileLock(root / "mlflow.lock"):
        (root / "artifacts").mkdir(mode=0o700, exist_ok=True)
        # MLflow pools connections for the life of the process, during which the file can be replaced.
        _close_connections(database)
        if not _check_database(database):
            _write_database(database, _open_database)
        try:
            return _open_database(database)
        except MlflowException as error:
            if "out-of-date database schema" not in error.message:
                raise
        _write_database(database, lambda copy: _upgrade_database(database, copy))
        return _open_database(database)


def iterate_pages[T](search: Callable[..., PagedList[T]], *arguments: Any) -> Iterator[T]:
    """Yield the results of every page of one of the client's `search_*` methods."""
    page = search(*arguments)
    yield from page
    while page.token:
        yield from (page := search(*arguments, page_token=page.token))


def run_mlflow_command(module: str, *arguments: str) -> None:
    """Run `python -m module` with `arguments`, and raise InputError with the end of its output if it fails."""
    process = subprocess.run([sys.executable, "-P", "-m", module, *arguments], capture_output=True, text=True)
    if process.returncode:
        raise InputError(f"`mlflow {arguments[0]}` failed: {process.stderr[-500:]}")


def _open_database(file: Path) -> MlflowClient:
    return MlflowClient(f"{get_database_uri(file)}?plugin=survsweep")


def _close_connections(file: Path) -> None:
    for engine in list(_engines):
        if engine.url.database == str(file.absolute()):
            engine.dispose()


def _check_database(database: Path) -> bool:
    """Return whether `database` opens and has tables. A corrupt file is renamed."""
    if not database.exists():
        return False
    try:
        with closing(sqlite3.connect(database, timeout=20)) as connection:
            return bool(connection.execute("SELECT count(*) FROM sqlite_master").fetchone()[0])
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise
        database.replace(database.with_name(f"{DATABASE}.damaged"))
        return False


def _write_database(database: Path, write: Callable[[Path], object]) -> None:
    """A kill during a schema migration leaves a database that never opens, so `write` gets a temporary path."""
    # A directory, so that SQLite's journal is removed with the temporary file.
    with reserve_temporary_path(database) as directory:
        directory.mkdir(mode=0o700)
        write(temporary_path := directory / f"{uuid4().hex}.db")
        for file in (temporary_path, database):
            _close_connections(file)
        for suffix in ("journal", "wal", "shm"):
            database.with_name(f"{DATABASE}-{suffix}").unlink(missing_ok=True)
        temporary_path.chmod(database.stat().st_mode if database.exists() else 0o600)
        temporary_path.replace(database)


def _upgrade_database(database: Path, copy: Path) -> None:
    shutil.copy(database, copy)
    run_mlflow_command("mlflow", "db", "upgrade", get_database_uri(copy))
