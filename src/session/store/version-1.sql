CREATE TABLE sessions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    owner INTEGER NOT NULL, -- marks the K/V files that came from this session
    model TEXT NOT NULL,
    quant TEXT NOT NULL,
    context INTEGER,
    updated_ms INTEGER NOT NULL
) STRICT;

CREATE TABLE operations (
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    number INTEGER NOT NULL,
    body TEXT NOT NULL,
    checksum INTEGER NOT NULL,
    PRIMARY KEY (session, number)
) STRICT, WITHOUT ROWID;

CREATE TABLE texts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    lineage INTEGER, -- absent in a turn's first text, whose id it is
    content TEXT NOT NULL,
    reasoning TEXT,
    seed INTEGER,
    checksum INTEGER NOT NULL
) STRICT;
CREATE INDEX texts_by_session ON texts (session, id);

CREATE TABLE lines (
    id INTEGER PRIMARY KEY,
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    line TEXT NOT NULL
) STRICT;

CREATE TABLE prefixes (
    name TEXT PRIMARY KEY,
    text TEXT NOT NULL,
    model TEXT NOT NULL,
    quant TEXT NOT NULL,
    priority INTEGER NOT NULL,
    deadline_ms INTEGER
) STRICT;
