//! Answers a named query for several shards.
//!
//! Each shard runs the query's own file on its jobs, and one node puts the parts together. No job
//! is on two shards, so that takes only sorting or adding up, which [`merge`](super::merge) does.

use duckdb::Connection;
use lasthop_events::Partitions;
use serde::{Deserialize, Serialize};

use crate::error::{Doing, Error, Result};
use crate::read::merge::{Merge, Table};
use crate::read::named::{NamedQuery, Page};
use crate::read::query::Limits;
use crate::read::result::Rows;

/// A shard gives all of its rows up to the end of the page, so these bound how deep a page can be.
const PART_ROWS: usize = 1_000_000;
const PART_BYTES: usize = 96 << 20;

/// A request for a page of a named query, or for the number of its rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Question {
    pub name: String,
    pub arguments: Vec<(String, String)>,
    pub page: Page,
    pub wants_total: bool,
}

impl Question {
    fn plan(&self) -> Result<(NamedQuery, Merge)> {
        let query = NamedQuery::find(&self.name)?;
        let is_newest = |value: &str| value.trim().eq_ignore_ascii_case("newest");
        let newest_first = self.arguments.iter().any(|(name, it)| name == "order" && is_newest(it));
        Ok((query, Merge::of(query.name, newest_first)))
    }

    /// How many rows the page has at most.
    fn page_rows(&self, limits: Limits) -> usize {
        self.page.limit.map_or(limits.rows, |limit| limits.rows.min(limit as usize))
    }

    /// One store's rows, for the jobs on these partitions.
    pub(super) fn part(
        &self,
        db: &Connection,
        partitions: &Partitions,
        limits: Limits,
    ) -> Result<Rows> {
        let (query, merge) = self.plan()?;
        let set = format!("SET VARIABLE lasthop_partitions = [{}]::INTEGER[]", partitions.label());
        db.execute_batch(&set).doing("choose the partitions")?;
        let wanted = match merge {
            Merge::List(_) if self.wants_total => return query.total(db, &self.arguments, limits),
            Merge::List(_) => self.page_rows(limits).saturating_add(self.page.offset as usize),
            _ => usize::MAX,
        };
        let limits = Limits { rows: wanted.min(PART_ROWS), bytes: PART_BYTES, ..limits };
        let rows = match merge {
            Merge::Finish { last, .. } => {
                query.rows_ending_in(last, db, &self.arguments, limits)?
            }
            _ => query.rows(db, &self.arguments, Page::default(), limits)?,
        };
        if rows.more && rows.len() < wanted {
            return Err(Error::Limit(format!(
                "a shard would have to give more than {PART_ROWS} rows or {} MiB: narrow the query",
                PART_BYTES >> 20
            )));
        }
        Ok(rows)
    }

    /// Puts the shards' parts together. The first is that of the lowest partition.
    pub fn answer(&self, parts: &[Rows], limits: Limits) -> Result<Rows> {
        let (_, merge) = self.plan()?;
        let mut unseen = parts.first().map(|it| it.unseen.clone()).unwrap_or_default();
        unseen.retain(|name| parts.iter().all(|part| part.unseen.contains(name)));
        let (table, is_list) = (Table::of(parts), matches!(merge, Merge::List(_)));
        let mut rows = if self.wants_total {
            let total = if is_list { table.sum("total") } else { merge.apply(table).len() as u64 };
            Rows::new(&["total"], [vec![total.into()]])
        } else {
            let table = merge.apply(table);
            let (offset, most) = (self.page.offset as usize, self.page_rows(limits));
            let more = table.len() > offset.saturating_add(most) || parts.iter().any(|it| it.more);
            let mut page = table.page(offset, most);
            page.more = more;
            page
        };
        rows.unseen = unseen;
        Ok(rows)
    }
}
