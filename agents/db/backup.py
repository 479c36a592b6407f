"""Writes a consistent copy of a database that is in use."""

import os
import sqlite3
import subprocess
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from psycopg.conninfo import make_conninfo

from agents.core.errors import UserFacingError


def copy_sqlite_database(database_path: Path, output_path: Path) -> None:
    """`VACUUM INTO` reads one snapshot. The shell's `.backup` starts again at each concurrent write."""
    try:
        with closing(sqlite3.connect(database_path)) as source:
            source.execute("VACUUM INTO ?", [str(output_path)])
        with closing(sqlite3.connect(output_path, autocommit=True)) as copy:
            if copy.execute("SELECT 1 FROM sqlite_master WHERE name = 'database_identity'").fetchone():
                copy.execute("UPDATE database_identity SET fingerprint = 'backup'")  # matches no location
    except sqlite3.Error as error:
        raise UserFacingError(f"The backup failed: {error}.") from None


def dump_postgres_database(connection_parameters: Mapping[str, Any], output_path: Path) -> None:
    parameters = dict(connection_parameters)
    environment = dict(os.environ)
    if password := parameters.pop("password", None):
        environment["PGPASSWORD"] = password  # every local user can read a command's arguments
    connection_string = make_conninfo(**parameters)
    command = ["pg_dump", "--format=custom", f"--file={output_path}", f"--dbname={connection_string}"]
    try:
        subprocess.run(command, env=environment, stderr=subprocess.PIPE, text=True, check=True)
    except FileNotFoundError:
        raise UserFacingError(
            "pg_dump is not installed. On Debian or Ubuntu: apt install postgresql-client"
        ) from None
    except subprocess.CalledProcessError as error:
        raise UserFacingError(f"The backup failed: {error.stderr.strip()}") from None
