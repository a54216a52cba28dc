-- What a replay needs of a Kafka record's headers, and which jobs each reject names.

ALTER TABLE rejected ADD COLUMN schema_id BLOB;

CREATE TABLE rejected_jobs (reject_id BIGINT NOT NULL, job_id VARCHAR NOT NULL);
