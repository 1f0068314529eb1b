-- One row: the JSON of synapass.core.conduit.Conduit, with the families, their supply, and which
-- revisions are live and on trial. `families_version` counts the changes to the families alone.
CREATE TABLE conduit (state TEXT NOT NULL, families_version BIGINT NOT NULL);
INSERT INTO conduit VALUES ('{}', 1);

-- Rows are only ever added. `revision` is the JSON of synapass.control.conduit.storage.Revision.
CREATE TABLE conduit_revisions (
    number BIGINT PRIMARY KEY,
    revision TEXT NOT NULL
);
