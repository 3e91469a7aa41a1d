"""Topics, their trees of messages and the usage of each reply, in SQLite."""

import sqlite3
from typing import NamedTuple

import tokguard

VERSION = 1
SCHEMA = f"""
CREATE TABLE topics (
    id INTEGER PRIMARY KEY,
    model TEXT NOT NULL,
    active INTEGER REFERENCES messages
);
CREATE TABLE messages (
    id INTEGER PRIMARY KEY,
    topic INTEGER NOT NULL REFERENCES topics,
    parent INTEGER REFERENCES messages,
    role TEXT NOT NULL,
    content TEXT NOT NULL
);
CREATE INDEX messages_by_topic ON messages (topic);
CREATE TABLE usage (
    message INTEGER PRIMARY KEY REFERENCES messages,
    model TEXT NOT NULL,
    input_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    reasoning_tokens INTEGER NOT NULL
);
PRAGMA user_version = {VERSION};
"""


class Topic(NamedTuple):
    id: int
    model: str
    active: int | None
    title: str | None


class Message(NamedTuple):
    id: int
    parent: int | None
    role: str
    content: str


class Store:
    """One connection, for one caller at a time. `with store.db:` makes a transaction."""

    def __init__(self, path: str) -> None:
        self.db = sqlite3.connect(path, check_same_thread=False)
        (version,) = self.db.execute("PRAGMA user_version").fetchone()
        if version == 0:
            self.db.executescript(SCHEMA)
        elif version != VERSION:
            raise sqlite3.DatabaseError(f"its format is version {version}, not {VERSION}")

    def topics(self) -> dict[int, Topic]:
        """Every topic, newest first, with the start of its first message as the title."""
        rows = self.db.execute(
            """SELECT id, model, active, (
                   SELECT substr(content, 1, 60) FROM messages WHERE topic = topics.id ORDER BY id
               ) FROM topics ORDER BY id DESC"""
        )
        return {row[0]: Topic(*row) for row in rows}

    def messages(self, topic: int) -> dict[int, Message]:
        """The topic's messages, oldest first, so a parent comes before its children."""
        rows = self.db.execute(
            "SELECT id, parent, role, content FROM messages WHERE topic = ? ORDER BY id", (topic,)
        )
        return {row[0]: Message(*row) for row in rows}

    def usage(self, topic: int, model: str) -> dict[int, tokguard.Usage]:
        """The bills by message. For `model`, the bill of another model is only an estimate."""
        rows = self.db.execute(
            """SELECT message, model, input_tokens, output_tokens, reasoning_tokens
               FROM usage JOIN messages ON message = id WHERE topic = ?""",
            (topic,),
        )
        return {
            message: tokguard.Usage(read, wrote, reasoning_tokens=thought, estimated=by != model)
            for message, by, read, wrote, thought in rows
        }

    def add_topic(self, model: str) -> int:
        return self._insert("INSERT INTO topics (model) VALUES (?)", model)

    def add_message(self, topic: int, parent: int | None, role: str, content: str) -> int:
        return self._insert(
            "INSERT INTO messages VALUES (NULL, ?, ?, ?, ?)", topic, parent, role, content
        )

    def add_usage(self, message: int, model: str, usage: tokguard.Usage) -> None:
        tokens = usage.input_tokens, usage.output_tokens, usage.reasoning_tokens
        self._insert("INSERT INTO usage VALUES (?, ?, ?, ?, ?)", message, model, *tokens)

    def set_active(self, topic: int, message: int) -> None:
        self.db.execute("UPDATE topics SET active = ? WHERE id = ?", (message, topic))

    def set_model(self, topic: int, model: str) -> None:
        self.db.execute("UPDATE topics SET model = ? WHERE id = ?", (model, topic))

    def clear_usage(self, topic: int) -> None:
        self.db.execute(
            "DELETE FROM usage WHERE message IN (SELECT id FROM messages WHERE topic = ?)", (topic,)
        )

    def _insert(self, statement: str, *values: object) -> int:
        row = self.db.execute(statement, values).lastrowid
        assert row is not None
        return row
