//! Dates that are all numbers and do not start with their year in full.

use std::str::FromStr;

use super::time::{Written, dated};

/// The order of the numbers in a date such as 03/04/2026.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
    YearFirst,
}

impl DateOrder {
    pub(super) const ALL: [Self; 3] = [Self::DayFirst, Self::MonthFirst, Self::YearFirst];

    fn formats(self) -> &'static [&'static str] {
        match self {
            Self::DayFirst => {
                &["%d/%m/%Y", "%d-%m-%Y", "%d.%m.%Y", "%d/%m/%y", "%d-%m-%y", "%d.%m.%y"]
            }
            // Nobody who puts the month first writes dots.
            Self::MonthFirst => &["%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y", "%m-%d-%y"],
            Self::YearFirst => &["%y/%m/%d", "%y-%m-%d"],
        }
    }

    pub(super) fn read(self, text: &str) -> Option<Written<'_>> {
        self.formats().iter().find_map(|format| dated(text, format))
    }
}

impl FromStr for DateOrder {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_lowercase().as_str() {
            "dmy" => Ok(Self::DayFirst),
            "mdy" => Ok(Self::MonthFirst),
            "ymd" => Ok(Self::YearFirst),
            _ => Err("use dmy, mdy or ymd"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_order_reads_only_dates_that_fit_it() {
        let readings = |text| DateOrder::ALL.map(|order| Some(order.read(text)?.local));
        let at = |text: &str| text.parse().ok();
        let (april, march) = (at("2026-04-03T00:00:00"), at("2026-03-04T00:00:00"));
        assert_eq!(readings("03/04/2026"), [april, march, None]);
        assert_eq!(readings("03.04.2026"), [april, None, None]);
        assert_eq!(readings("4/13/26 9:05"), [None, at("2026-04-13T09:05:00"), None]);
    }
}
