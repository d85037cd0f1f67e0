"""Episodes in a SQLite file.

It runs on the event loop: a commit is one write to the log, which takes less time than handing
the interpreter's lock to a thread and back for each statement.
"""

import sqlite3
import time
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, TypeVar, cast

from maskworld.errors import InvalidRequestError, MaskworldError, StoreError, StoreFullError
from maskworld_server.coalescing import Coalescer
from maskworld_server.stores.store import EXPIRIES_AT_ONCE, REMEMBERED_EXPIRIES, Log, Store, no_room

Result = TypeVar("Result")

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"mskw")
_SCHEMA = f"""
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS logs (
    serial INTEGER PRIMARY KEY, key TEXT UNIQUE, birth TEXT, length INTEGER, used REAL);
CREATE TABLE IF NOT EXISTS records (
    serial INTEGER, number INTEGER, body TEXT, PRIMARY KEY (serial, number));
CREATE TABLE IF NOT EXISTS expired (key TEXT UNIQUE);
CREATE TABLE IF NOT EXISTS total AS SELECT 0 AS logs;
CREATE TRIGGER IF NOT EXISTS born AFTER INSERT ON logs BEGIN
    UPDATE total SET logs = logs + 1;
    DELETE FROM expired WHERE key = new.key;
END;
CREATE TRIGGER IF NOT EXISTS gone AFTER DELETE ON logs BEGIN
    UPDATE total SET logs = logs - 1;
    DELETE FROM records WHERE serial = old.serial;
END;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class SqliteStore(Store):
    def __init__(self, path: Path | None = None) -> None:
        """With no path, the episodes end with the process."""
        self.name = str(path or "memory")
        self._writes = Coalescer[Callable[[], Any], Any](self._commit)
        try:
            if path:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch(0o600)  # It holds every key's tasks and solutions.
            self._db = sqlite3.connect(
                path or ":memory:", timeout=10, isolation_level=None, check_same_thread=False
            )
            self._set_up()
        except (sqlite3.Error, OSError) as error:
            raise InvalidRequestError(
                f"cannot keep episodes in {self.name} (--store): {error}"
            ) from error

    async def create(self, keys: Sequence[str], log: Log, most: int) -> list[str]:
        def change() -> list[str]:
            new = [key for key in keys if not self._one("SELECT 1 FROM logs WHERE key = ?", key)]
            if new and self._one("SELECT logs FROM total") + len(new) > most:
                raise no_room(most)
            for key in new:
                row = (key, log.birth, len(log.records), time.time())
                serial = self._db.execute(
                    "INSERT INTO logs VALUES (NULL, ?, ?, ?, ?)", row
                ).lastrowid
                rows = ((serial, *numbered) for numbered in enumerate(log.records))
                self._db.executemany("INSERT INTO records VALUES (?, ?, ?)", rows)
            return new

        return await self._write(change)

    async def append(self, key: str, birth: str, number: int, record: str) -> bool:
        def change() -> bool:
            grown = self._db.execute(
                "UPDATE logs SET length = length + 1, used = ? "
                "WHERE key = ? AND birth = ? AND length = ?",
                (time.time(), key, birth, number),
            ).rowcount
            if grown:
                self._db.execute(
                    "INSERT INTO records SELECT serial, ?, ? FROM logs WHERE key = ?",
                    (number, record, key),
                )
            return bool(grown)

        return await self._write(change)

    async def read(self, key: str, start: int = 0) -> Log | None:
        rows = self._query(
            "SELECT birth, body FROM logs LEFT JOIN records "
            "ON records.serial = logs.serial AND number >= ? WHERE key = ? ORDER BY number",
            start,
            key,
        )
        return Log(rows[0][0], [body for _, body in rows if body]) if rows else None

    async def delete(self, key: str) -> None:
        def change() -> None:
            self._db.execute("DELETE FROM logs WHERE key = ?", (key,))
            self._db.execute("DELETE FROM expired WHERE key = ?", (key,))

        await self._write(change)

    async def expire(self, idle_seconds: float, in_use: Collection[str]) -> list[str]:
        def change() -> list[str]:
            now, db = time.time(), self._db
            db.executemany("UPDATE logs SET used = ? WHERE key = ?", ((now, k) for k in in_use))
            idle = db.execute(
                "SELECT key FROM logs WHERE used < ? LIMIT ?",
                (now - idle_seconds, EXPIRIES_AT_ONCE),
            ).fetchall()
            db.executemany("DELETE FROM logs WHERE key = ?", idle)
            db.executemany("INSERT INTO expired VALUES (?)", idle)
            db.execute(
                "DELETE FROM expired WHERE rowid <= (SELECT max(rowid) FROM expired) - ?",
                (REMEMBERED_EXPIRIES,),
            )
            return [key for (key,) in idle]

        expired = await self._write(change)
        try:
            self._db.executescript("PRAGMA incremental_vacuum(4096); PRAGMA wal_checkpoint;")
        except sqlite3.Error as error:
            raise self._failure(error) from error
        return expired

    async def has_expired(self, key: str) -> bool:
        return bool(self._query("SELECT 1 FROM expired WHERE key = ?", key))

    async def count(self) -> int:
        return int(self._query("SELECT logs FROM total")[0][0])

    async def close(self) -> None:
        self._db.close()

    def _set_up(self) -> None:
        if not self._one("SELECT count(*) FROM sqlite_master"):
            self._db.executescript(_SCHEMA)
        if self._one("PRAGMA application_id") != _APPLICATION_ID:
            raise sqlite3.DatabaseError("it is another program's database")
        if (version := self._one("PRAGMA user_version")) != FORMAT_VERSION:
            raise sqlite3.DatabaseError(f"its format version is {version}; upgrade maskworld")
        # NORMAL outlives the process, though not the last moments before a power cut.
        self._db.executescript(
            "PRAGMA synchronous = NORMAL; PRAGMA busy_timeout = 250; PRAGMA secure_delete = FAST;"
            "PRAGMA journal_size_limit = 8000000;"
        )

    async def _write(self, change: Callable[[], Result]) -> Result:
        return cast(Result, await self._writes.submit(change))

    async def _commit(self, changes: list[Callable[[], Any]]) -> list[Any]:
        results: list[Any] = []
        try:
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                for change in changes:
                    try:
                        results.append(change())
                    except MaskworldError as refusal:
                        results.append(refusal)
        except sqlite3.Error as error:
            raise self._failure(error) from error
        return results

    def _one(self, query: str, *values: Any) -> Any:
        rows = self._db.execute(query, values).fetchall()
        return rows[0][0] if rows else None

    def _query(self, query: str, *values: Any) -> list[Any]:
        try:
            return self._db.execute(query, values).fetchall()
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def _failure(self, error: sqlite3.Error) -> StoreError:
        if getattr(error, "sqlite_errorname", "") in ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE"):
            return StoreFullError(f"the disk that holds {self.name} is full; free some space")
        return StoreError(f"the store {self.name} failed: {error}")
