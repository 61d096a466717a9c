-- State is kept per block that changed it, so any block can be read and a restart replays nothing.
CREATE TABLE accounts (
    address BLOB NOT NULL,
    block INTEGER NOT NULL,
    balance BLOB NOT NULL,
    nonce INTEGER NOT NULL,
    code_hash BLOB NOT NULL,
    PRIMARY KEY (address, block)
) STRICT, WITHOUT ROWID;

CREATE TABLE storage (
    address BLOB NOT NULL,
    slot BLOB NOT NULL,
    block INTEGER NOT NULL,
    value BLOB NOT NULL,
    PRIMARY KEY (address, slot, block)
) STRICT, WITHOUT ROWID;

CREATE TABLE code (
    hash BLOB PRIMARY KEY,
    bytes BLOB NOT NULL
) STRICT;

CREATE TABLE blocks (
    number INTEGER PRIMARY KEY,
    timestamp INTEGER NOT NULL,
    parent BLOB NOT NULL,
    hash BLOB NOT NULL UNIQUE
) STRICT;

CREATE TABLE transactions (
    block INTEGER PRIMARY KEY,
    hash BLOB NOT NULL UNIQUE,
    sender BLOB NOT NULL,
    success INTEGER NOT NULL,
    gas_used INTEGER NOT NULL,
    logs BLOB NOT NULL, -- an RLP list
    raw BLOB NOT NULL
) STRICT;

CREATE TABLE clock (
    offset_seconds INTEGER NOT NULL,
    pinned INTEGER
) STRICT;

INSERT INTO clock VALUES (0, NULL);
