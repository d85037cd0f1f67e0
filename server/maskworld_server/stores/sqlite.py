"""Keeps episodes in a SQLite file.

It runs on the event loop: a commit is one write to the write-ahead log, which takes less time than
handing the GIL to a thread and back for each statement.

A row of `logs` has the records from `start` to `length`, and its `parent` has the earlier ones. A
fork freezes the row: it loses its key, and becomes the parent of the episode and of its forks.
`holders` is a reference count, of a row's key and its children. Rows at zero are garbage, which is
deleted a little at a time. The column `birth` holds the generation id.
"""

import contextlib
import itertools
import sqlite3
import time
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, TypeVar, cast

from maskworld.errors import InvalidRequestError, OverloadedError, StoreError, StoreFullError
from maskworld_server.event_loop import pacing
from maskworld_server.event_loop.coalescing import Coalescer
from maskworld_server.stores.store import (
    EXPIRIES_AT_ONCE,
    REMEMBERED_EXPIRIES,
    Entry,
    Log,
    Store,
    no_room,
)

Result = TypeVar("Result")
WriteLock = Callable[[], contextlib.AbstractContextManager[object]]

FORMAT_VERSION = 2
_MAX_DELETED_AT_ONCE = 64
_APPLICATION_ID = int.from_bytes(b"mskw")
_VERSION_1 = f"""
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE logs (
    serial INTEGER PRIMARY KEY, key TEXT UNIQUE, birth TEXT, length INTEGER, used REAL);
CREATE TABLE records (serial INTEGER, number INTEGER, body TEXT, PRIMARY KEY (serial, number));
CREATE TABLE expired (key TEXT UNIQUE);
CREATE TABLE total AS SELECT 0 AS logs;
CREATE TRIGGER born AFTER INSERT ON logs BEGIN
    UPDATE total SET logs = logs + 1;
    DELETE FROM expired WHERE key = new.key;
END;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = 1;
COMMIT;
"""
_VERSION_2 = """
BEGIN IMMEDIATE;
ALTER TABLE logs ADD COLUMN parent INTEGER;
ALTER TABLE logs ADD COLUMN start INTEGER DEFAULT 0;
ALTER TABLE logs ADD COLUMN holders INTEGER DEFAULT 1;
CREATE INDEX garbage ON logs (serial) WHERE holders = 0;
DROP TRIGGER IF EXISTS gone;
CREATE TRIGGER released AFTER UPDATE OF key ON logs BEGIN
    UPDATE total SET logs = logs - 1;
END;
PRAGMA user_version = 2;
COMMIT;
"""
_MIGRATIONS = (_VERSION_1, _VERSION_2)
_RELEASE = "UPDATE logs SET key = NULL, used = NULL, holders = holders - 1 WHERE key = ?"
_GROW = "UPDATE logs SET length = length + 1, used = ? WHERE key = ? AND birth = ? AND length = ?"
_ADD_RECORD = "INSERT INTO records VALUES ((SELECT serial FROM logs WHERE key = ?1), ?3, ?4)"
_NEXT_GARBAGE = "SELECT serial, parent FROM logs WHERE holders = 0 LIMIT 1"
_READ = """
WITH RECURSIVE chain (serial, parent, start) AS (
    SELECT serial, parent, start FROM logs WHERE key = ?1
    UNION ALL
    SELECT logs.serial, logs.parent, logs.start FROM chain JOIN logs ON logs.serial = chain.parent
    WHERE chain.start > ?2)
SELECT -1, birth, length FROM logs WHERE key = ?1
UNION ALL
SELECT number, body, NULL FROM chain CROSS JOIN records USING (serial)
WHERE chain.start < ?3 AND number >= ?2 AND number < ?3
"""


class SqliteStore(Store):
    def __init__(self, path: Path | None = None, write_lock: WriteLock | None = None) -> None:
        """Open or create the file. With no path, keep the episodes in memory.

        Processes that write to one file all the time should share a `write_lock`. SQLite waits for
        a writer by sleeping and trying again, which wastes more time than a commit takes.
        """
        self.name = str(path or "memory")
        self._write_lock = write_lock or contextlib.nullcontext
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

    async def create(self, key: str, generation: str, record: str, max_logs: int) -> bool:
        def change() -> bool:
            if not self._unused_keys([key], max_logs):
                return False
            serial = self._db.execute(
                "INSERT INTO logs (key, birth, length, used) VALUES (?, ?, 1, ?)",
                (key, generation, time.time()),
            ).lastrowid
            self._db.execute("INSERT INTO records VALUES (?, 0, ?)", (serial, record))
            return True

        return await self._write(change)

    async def fork(
        self, key: str, generation: str, forks: Sequence[str], their_generation: str, max_logs: int
    ) -> list[str] | None:
        def change() -> list[str] | None:
            db, now = self._db, time.time()
            found = db.execute(
                "SELECT serial, parent, start, length FROM logs WHERE key = ? AND birth = ?",
                (key, generation),
            ).fetchall()
            if not found:
                return None
            [(serial, parent, start, length)] = found
            new = self._unused_keys(forks, max_logs)
            children = [(fork, their_generation) for fork in new]
            if new and start < length:
                db.execute(_RELEASE, (key,))
                children.append((key, generation))
                parent = serial
            db.executemany(
                "INSERT INTO logs (key, birth, parent, start, length, used) "
                "VALUES (?, ?, ?, ?, ?, ?)",
                [(*child, parent, length, length, now) for child in children],
            )
            self._add_holders(parent, len(children))
            return new

        return await self._write(change)

    async def append(self, entries: Sequence[Entry]) -> list[bool]:
        def change() -> list[bool]:
            cursor, now = self._db.cursor(), time.time()
            added = [
                cursor.execute(_GROW, (now, key, generation, number)).rowcount > 0
                for key, generation, number, _ in entries
            ]
            cursor.executemany(_ADD_RECORD, itertools.compress(entries, added))
            return added

        return await self._write(change)

    async def read(self, key: str, start: int, count: int) -> Log | None:
        # One statement sees one version of the file. The row numbered -1 describes the log.
        if not (rows := sorted(self._query(_READ, key, start, start + count))):
            return None
        (_, generation, length), *records = rows
        return Log(generation, length, [body for _, body, _ in records])

    async def delete(self, key: str) -> None:
        def change() -> bool:
            self._db.execute(_RELEASE, (key,))
            self._db.execute("DELETE FROM expired WHERE key = ?", (key,))
            return self._collect_garbage()

        done = await self._write(change)
        while not done:
            done = await self._write(self._collect_garbage)

    async def touch(self, keys: Collection[str]) -> None:
        rows = [(time.time(), key) for key in keys]
        await self._write(
            lambda: self._db.executemany("UPDATE logs SET used = ? WHERE key = ?", rows)
        )

    async def expire(self, idle_seconds: float) -> list[str]:
        def change() -> list[str]:
            db = self._db
            idle = db.execute(
                "SELECT key FROM logs WHERE used < ? LIMIT ?",
                (time.time() - idle_seconds, EXPIRIES_AT_ONCE),
            ).fetchall()
            db.executemany(_RELEASE, idle)
            db.executemany("INSERT INTO expired VALUES (?)", idle)
            db.execute(
                "DELETE FROM expired WHERE rowid <= (SELECT max(rowid) FROM expired) - ?",
                (REMEMBERED_EXPIRIES,),
            )
            return [key for (key,) in idle]

        expired = await self._write(change)
        while not await self._write(self._collect_garbage):
            pass
        await pacing.pause()
        try:
            with self._write_lock():
                self._db.executescript("PRAGMA incremental_vacuum(4096); PRAGMA wal_checkpoint;")
        except sqlite3.Error as error:
            raise self._failure(error) from error
        return expired

    async def keep_time(self, seconds_between_calls: float) -> None:
        def change() -> None:
            db, now = self._db, time.time()
            db.execute("CREATE TABLE IF NOT EXISTS clock AS SELECT max(used) AS seen FROM logs")
            downtime = now - (self._scalar("SELECT seen FROM clock") or now) - seconds_between_calls
            if downtime > seconds_between_calls:
                db.execute("UPDATE logs SET used = min(used + ?, ?)", (downtime, now))
            db.execute("UPDATE clock SET seen = ?", (now,))

        await self._write(change)

    async def has_expired(self, key: str) -> bool:
        return bool(self._query("SELECT 1 FROM expired WHERE key = ?", key))

    async def count(self) -> int:
        return int(self._query("SELECT logs FROM total")[0][0])

    async def close(self) -> None:
        self._db.close()

    def _set_up(self) -> None:
        if not self._scalar("SELECT count(*) FROM sqlite_master"):
            self._migrate_from(0)
        if self._scalar("PRAGMA application_id") != _APPLICATION_ID:
            raise sqlite3.DatabaseError("it is another program's database")
        while (version := self._scalar("PRAGMA user_version")) < FORMAT_VERSION:
            self._migrate_from(version)
        if version > FORMAT_VERSION:
            raise sqlite3.DatabaseError(f"its format version is {version}; upgrade maskworld")
        # With NORMAL, a commit survives a crash of the process, but maybe not a power cut.
        self._db.executescript(
            "PRAGMA synchronous = NORMAL; PRAGMA busy_timeout = 250; PRAGMA secure_delete = FAST;"
            "PRAGMA journal_size_limit = 8000000;"
        )

    def _migrate_from(self, version: int) -> None:
        try:
            self._db.executescript(_MIGRATIONS[version])
        except sqlite3.OperationalError:
            self._db.rollback()
            if (
                self._scalar("PRAGMA user_version") == version
            ):  # Otherwise another server migrated it.
                raise

    def _unused_keys(self, keys: Sequence[str], max_logs: int) -> list[str]:
        """Return the keys that have no log yet. Raise if adding them would exceed `max_logs`."""
        new = [key for key in keys if not self._scalar("SELECT 1 FROM logs WHERE key = ?", key)]
        if new and self._scalar("SELECT logs FROM total") + len(new) > max_logs:
            raise no_room(max_logs)
        return new

    def _add_holders(self, serial: int | None, count: int) -> None:
        self._db.execute("UPDATE logs SET holders = holders + ? WHERE serial = ?", (count, serial))

    def _collect_garbage(self) -> bool:
        """Delete unreferenced rows until the time slice ends, and return whether none is left."""
        while found := self._db.execute(_NEXT_GARBAGE).fetchall():
            [(serial, parent)] = found
            deleted = self._db.execute(
                "DELETE FROM records WHERE rowid IN "
                "(SELECT rowid FROM records WHERE serial = ? LIMIT ?)",
                (serial, _MAX_DELETED_AT_ONCE),
            ).rowcount
            if deleted < _MAX_DELETED_AT_ONCE:
                self._db.execute("DELETE FROM logs WHERE serial = ?", (serial,))
                self._add_holders(parent, -1)
            if pacing.must_pause():
                return False
        return True

    async def _write(self, change: Callable[[], Result]) -> Result:
        return cast(Result, await self._writes.submit(change))

    async def _commit(self, changes: list[Callable[[], Any]]) -> list[Any]:
        """Apply the changes by group commit, and return a result or an error for each."""
        results: list[Any] = []
        while pending := changes[len(results) :]:
            await pacing.pause()
            try:
                results += self._commit_some(pending)
            except sqlite3.Error as error:
                results += [self._failure(error)] * len(pending)
        return results

    def _commit_some(self, changes: list[Callable[[], Any]]) -> list[Any]:
        """Commit one transaction, with as many of the changes as the time slice has room for."""
        results: list[Any] = []
        with self._write_lock(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            for change in changes:
                try:
                    results.append(change())
                except OverloadedError as refusal:
                    results.append(refusal)
                if pacing.must_pause():
                    break
        return results

    def _scalar(self, query: str, *values: Any) -> Any:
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
