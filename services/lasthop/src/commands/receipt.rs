//! `lasthop receipt`.

#[derive(clap::Args)]
pub struct Args {}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        anyhow::bail!("not built yet")
    }
}

#[derive(clap::Args)]
pub struct ReceiptArgs {}

impl ReceiptArgs {
    pub fn config(&self) -> anyhow::Result<lasthop_server::ReceiptConfig> {
        Ok(lasthop_server::ReceiptConfig::default())
    }
}
