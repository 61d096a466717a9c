-- Times are Unix seconds. Cursors and sequence ids are the node's.

CREATE TABLE account (
    installation_secret BLOB NOT NULL,
    -- Both are set once the network has the installation.
    address TEXT,
    inbox_id TEXT,
    welcome_cursor INTEGER NOT NULL DEFAULT 0,
    rotate_at INTEGER NOT NULL DEFAULT 0,
    tidy_at INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE TABLE key_packages (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    init_key BLOB NOT NULL,
    x_wing_key BLOB NOT NULL,
    package BLOB NOT NULL,
    created_at INTEGER NOT NULL,
    replaced_at INTEGER
) STRICT;

-- Welcomes that could not be checked yet, set aside so that they hold up no others.
CREATE TABLE deferred_welcomes (
    id INTEGER PRIMARY KEY,
    welcome BLOB NOT NULL,
    since INTEGER NOT NULL,
    retry_at INTEGER NOT NULL
) STRICT;

CREATE TABLE logs (
    inbox_id TEXT PRIMARY KEY,
    head INTEGER NOT NULL,
    log BLOB NOT NULL
) STRICT;
CREATE INDEX log_heads ON logs (inbox_id, head);

CREATE TABLE groups (
    id BLOB PRIMARY KEY,
    name TEXT NOT NULL DEFAULT '',
    added_by TEXT NOT NULL,
    welcome_bytes INTEGER NOT NULL,
    health TEXT NOT NULL DEFAULT 'ok',
    reason TEXT NOT NULL DEFAULT '',
    -- Everything up to the cursor has been read. A stream may have brought some later messages.
    cursor INTEGER NOT NULL DEFAULT 0,
    streamed INTEGER NOT NULL DEFAULT 0,
    rekey_at INTEGER NOT NULL DEFAULT 0,
    -- No upkeep is tried before this, after some has failed.
    rest_until INTEGER NOT NULL DEFAULT 0,
    record BLOB NOT NULL DEFAULT x''
) STRICT;

CREATE TABLE mls (
    group_id BLOB NOT NULL REFERENCES groups ON DELETE CASCADE,
    key BLOB NOT NULL,
    value BLOB NOT NULL,
    PRIMARY KEY (group_id, key)
) STRICT;

CREATE TABLE members (
    group_id BLOB NOT NULL REFERENCES groups ON DELETE CASCADE,
    inbox_id TEXT NOT NULL,
    sequence_id INTEGER NOT NULL,
    admin INTEGER NOT NULL,
    PRIMARY KEY (group_id, inbox_id)
) STRICT, WITHOUT ROWID;

-- A group can be followed before it is joined. It is wanted once we made, followed or wrote to it.
CREATE TABLE follows (
    group_id BLOB PRIMARY KEY,
    until INTEGER NOT NULL,
    wanted INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX follows_until ON follows (until, wanted);
CREATE INDEX follows_unwanted ON follows (group_id) WHERE NOT wanted;

-- Digests of what must happen only once: texts received, keys sent, welcomes accepted.
CREATE TABLE seen (
    digest BLOB PRIMARY KEY,
    at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE incoming (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    id BLOB NOT NULL,
    group_id BLOB NOT NULL,
    sender_inbox TEXT NOT NULL,
    sender_addresses BLOB NOT NULL,
    sent_ns INTEGER NOT NULL,
    text TEXT NOT NULL
) STRICT;

-- Our texts, until they come back from the node in an epoch that the members can read.
CREATE TABLE outbox (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    group_id BLOB NOT NULL REFERENCES groups ON DELETE CASCADE,
    key_digest BLOB NOT NULL,
    -- Of the ciphertext. NULL if the text has to be encrypted again.
    digest BLOB,
    -- It came back while the group was unreadable, so it goes again if we are re-added.
    doubtful INTEGER NOT NULL DEFAULT 0,
    queued_at INTEGER NOT NULL,
    plaintext BLOB NOT NULL
) STRICT;
CREATE INDEX outbox_digest ON outbox (group_id, digest);
CREATE INDEX outbox_awaited ON outbox (group_id) WHERE NOT doubtful;

-- Ciphertext that the node may not have yet.
CREATE TABLE unsent (
    seq INTEGER PRIMARY KEY REFERENCES outbox ON DELETE CASCADE,
    ciphertext BLOB NOT NULL
) STRICT;

-- Our commit, until it has lost its epoch, or has won and its welcomes are out.
CREATE TABLE commits (
    group_id BLOB PRIMARY KEY REFERENCES groups ON DELETE CASCADE,
    won_at INTEGER,
    data BLOB NOT NULL,
    invitations BLOB NOT NULL
) STRICT;

-- Groups that we asked to be re-added to, and the inboxes that the caller named as their admins.
CREATE TABLE heals (
    group_id BLOB PRIMARY KEY,
    admins TEXT NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    next_at INTEGER NOT NULL DEFAULT 0
) STRICT;

-- Members who asked us.
CREATE TABLE heal_requests (
    group_id BLOB NOT NULL REFERENCES groups ON DELETE CASCADE,
    installation BLOB NOT NULL,
    inbox_id TEXT NOT NULL,
    open INTEGER NOT NULL DEFAULT 1,
    -- We took the inbox out in order to add it again.
    evicted INTEGER NOT NULL DEFAULT 0,
    not_before INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (group_id, installation)
) STRICT, WITHOUT ROWID;
