//! Lists the jobs that have a kind of trouble, with what they are routed by.

use duckdb::arrow::array::{Array, AsArray};
use lasthop_verdict::Trouble;

use crate::db::columns;
use crate::error::{Doing, Result};
use crate::{Limits, Reader};

const TROUBLES: &str = include_str!("../../../../queries/internal/troubles.sql");

pub struct Troubled<'a> {
    pub job_id: &'a str,
    pub surface: &'a str,
    pub job_name: Option<&'a str>,
    /// A JSON object.
    pub labels: Option<&'a str>,
}

impl Reader {
    /// Hands `each` every such job, in no promised order.
    pub fn troubled(&self, trouble: Trouble, mut each: impl FnMut(Troubled<'_>)) -> Result<()> {
        self.watched(Limits::NONE, |db| {
            db.execute("SET VARIABLE trouble = ?", [trouble.name()]).doing("set a parameter")?;
            let mut statement = db.prepare(TROUBLES).doing("list the jobs in trouble")?;
            columns::stream(&mut statement, [], |rows| {
                for row in 0..rows.num_rows() {
                    let [job_id, surface, job_name, labels] = [0, 1, 2, 3].map(|at| {
                        let column = rows.column(at).as_string::<i32>();
                        column.is_valid(row).then(|| column.value(row))
                    });
                    let (job_id, surface) = job_id.zip(surface).expect("a job has both");
                    each(Troubled { job_id, surface, job_name, labels });
                }
                Ok(true)
            })
        })
    }
}
