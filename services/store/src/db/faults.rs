//! Lets a test make any step of a write fail. In other builds it is nothing.

use crate::error::Result;

#[derive(Clone, Default)]
pub(crate) struct Faults {
    /// Is asked after each step whether that is to fail.
    #[cfg(test)]
    pub(crate) strikes: Option<std::sync::Arc<dyn Fn(&'static str) -> bool + Send + Sync>>,
}

impl Faults {
    pub(crate) fn after(&self, _step: &'static str) -> Result<()> {
        #[cfg(test)]
        if self.strikes.as_ref().is_some_and(|strikes| strikes(_step)) {
            let cause = "a test made it fail".into();
            return Err(crate::Error::Failed { doing: _step.to_owned(), cause });
        }
        Ok(())
    }
}
