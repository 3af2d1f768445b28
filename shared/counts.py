"""Counts keys in a temporary file, so that memory stays flat however many there are."""

import sqlite3


class Counts:
    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.execute("CREATE TABLE counts (key BLOB PRIMARY KEY, n INTEGER) WITHOUT ROWID")
        self.total = 0

    def add(self, key: bytes) -> int:
        """Returns the key's new count."""
        sql = "INSERT INTO counts VALUES (?, 1) ON CONFLICT (key) DO UPDATE SET n = n + 1 RETURNING n"
        self.total += 1
        return int(self._database.execute(sql, [key]).fetchall()[0][0])

    def take(self, key: bytes) -> bool:
        """Lowers the key's count by one. False if it was zero."""
        taken = self._database.execute("UPDATE counts SET n = n - 1 WHERE key = ? AND n > 0", [key]).rowcount
        self.total -= taken
        return bool(taken)

    def close(self) -> None:
        self._database.close()
