-- What is still to be destroyed outside the store. A row is added in the transaction that removes a text.
CREATE TABLE purges (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    owner INTEGER NOT NULL, -- all K/V files with this mark
    others TEXT -- and any that this describes, by hashes alone
) STRICT;

CREATE INDEX lines_by_session ON lines (session);
