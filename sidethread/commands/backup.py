"""`sidethread backup`: writes the whole database to one file, while the bot runs."""

import os
from argparse import Namespace
from pathlib import Path
from tempfile import NamedTemporaryFile

from agents.core.errors import UserFacingError
from agents.db.backup import copy_sqlite_database, dump_postgres_database
from sidethread.settings import Settings
from sidethread.storage import DATABASE_FILE, check_data_exists, get_connection_parameters, open_engine


def main(arguments: Namespace) -> None:
    settings = Settings.load(Path.cwd())
    check_data_exists(settings)
    output_path = Path(arguments.path).expanduser().absolute()
    try:
        if output_path.exists():
            raise UserFacingError(f"{output_path} already exists. Give the path of a new file.")
        _write_backup(settings, output_path)
    except OSError as error:
        raise UserFacingError(f"{output_path} cannot be written: {error.strerror}.") from None
    print(f"Wrote {output_path} ({output_path.stat().st_size / 2**20:,.1f} MB).")


def _write_backup(settings: Settings, output_path: Path) -> None:
    """`output_path` appears only when it is complete, and only its owner can read it."""
    with NamedTemporaryFile(dir=output_path.parent, suffix=".partial", delete_on_close=False) as file:
        partial_path = Path(file.name)
        if settings.database_url:
            dump_postgres_database(get_connection_parameters(open_engine(settings)), partial_path)
        else:
            copy_sqlite_database(settings.data_dir / DATABASE_FILE, partial_path)
        os.fsync(file.fileno())
        partial_path.rename(output_path)
