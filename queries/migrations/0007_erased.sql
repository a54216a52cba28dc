-- What was erased, so that it is dropped if it comes again. A row has the hash of a job's id, or
-- else a receipt's fingerprint. While it is `pending`, the store may still have what it names.
CREATE TABLE erased (job_key BLOB, fingerprint UBIGINT, pending BOOLEAN NOT NULL);
