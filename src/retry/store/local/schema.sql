-- Gives the space of removed letters back. It must be set before anything is written.
PRAGMA auto_vacuum = FULL;
-- Lets `cachetail dlq` read while the daemon writes.
PRAGMA journal_mode = WAL;

BEGIN IMMEDIATE;

CREATE TABLE IF NOT EXISTS letters (
    -- Never reused, so that one process cannot remove a letter that another has just added.
    id     INTEGER PRIMARY KEY AUTOINCREMENT,
    queue  TEXT NOT NULL,
    -- Milliseconds since 1970, or NULL for a dead letter.
    due    INTEGER,
    reason TEXT,
    body   BLOB NOT NULL
);

CREATE INDEX IF NOT EXISTS letters_by_due ON letters (due);
CREATE INDEX IF NOT EXISTS letters_by_queue ON letters (queue, due);

PRAGMA user_version = 1;

COMMIT;
