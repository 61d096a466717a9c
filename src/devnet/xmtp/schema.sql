CREATE TABLE identity_log (
    sequence_id INTEGER PRIMARY KEY,
    inbox_id TEXT NOT NULL,
    created_ns INTEGER NOT NULL,
    entry BLOB NOT NULL,
    -- The same update with its signers worked out, so that they are recovered only once.
    verified BLOB NOT NULL
) STRICT;
CREATE INDEX identity_log_inbox ON identity_log (inbox_id);

-- A wallet or passkey belongs to the last inbox that added it and still has it.
CREATE TABLE identifiers (
    identifier TEXT NOT NULL,
    inbox_id TEXT NOT NULL,
    UNIQUE (identifier, inbox_id)
) STRICT;

CREATE TABLE key_packages (
    installation BLOB PRIMARY KEY,
    package BLOB NOT NULL
) STRICT;

-- Group messages and welcomes, each encoded as it is served.
CREATE TABLE messages (
    id INTEGER PRIMARY KEY,
    kind INTEGER NOT NULL,
    topic BLOB NOT NULL,
    digest BLOB NOT NULL UNIQUE,
    message BLOB NOT NULL
) STRICT;
CREATE INDEX messages_topic ON messages (kind, topic);
