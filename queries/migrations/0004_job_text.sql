-- A job's long texts get columns of their own, so that reading the rest of `details` never loads
-- them. The rebuild that follows fills them.

ALTER TABLE job_rows ADD COLUMN summary VARCHAR;
ALTER TABLE job_rows ADD COLUMN result_ref VARCHAR;
ALTER TABLE job_rows ADD COLUMN labels VARCHAR;
