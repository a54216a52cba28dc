-- What lets a search read few texts. The rebuild that follows fills them.

-- The first 8 bytes of the SHA-256 of the job's id and of its thread, which are far quicker to read.
ALTER TABLE job_rows ADD COLUMN job_key UBIGINT;
ALTER TABLE job_rows ADD COLUMN thread_key UBIGINT;
-- The threads of its events, less `thread`, as JSON. Null for none, and `[]` for too many to list.
ALTER TABLE job_rows ADD COLUMN other_threads VARCHAR;
