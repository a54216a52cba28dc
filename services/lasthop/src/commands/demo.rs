//! `lasthop demo`: the service on a scratch directory, with sample traffic.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use lasthop_events::Timestamp;
use lasthop_server::{Administration, Auditor, Ingest};
use lasthop_store::{Admin, Writer};

use super::serve::ServiceArgs;
use crate::listening::Offers;
use crate::traffic::{SETTINGS, Traffic};
use crate::{client, kafka, output};

const TRICKLE_EVERY: Duration = Duration::from_millis(500);

/// Serve a scratch store with a week of sample traffic and a live trickle
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  lasthop demo
  lasthop demo --url http://127.0.0.1:19470")]
pub struct Args {
    /// Send the traffic to this running service instead. No variable sets it, so that sample
    /// traffic never reaches a real service by accident
    #[arg(long)]
    url: Option<String>,
    #[command(flatten)]
    service: ServiceArgs,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let mut traffic = Traffic::starting_a_week_before(Timestamp::now());
        let Some(url) = &self.url else { return self.serve(traffic) };
        let producer = client::producer(url, &self.service.listen.write_token)?.retries(30);
        eprintln!("Sending a week of sample traffic to {url}, then a trickle. Ctrl-C stops it.");
        loop {
            client::post(&producer, &traffic.until(Timestamp::now())?)?;
            thread::sleep(TRICKLE_EVERY);
        }
    }

    fn serve(&self, mut traffic: Traffic) -> Result<()> {
        let service = &self.service;
        let receipts = service.receipts.config()?;
        let listening = service.listen.bind(Offers::ReadsAndWrites)?;
        let stop = listening.stop.clone();
        let scratch = tempfile::Builder::new().prefix("lasthop-demo-").tempdir()?;
        let mut store = service.engine.open_or_create(scratch.path(), SETTINGS.parse()?)?;
        store.commit(traffic.until(Timestamp::now())?.into_iter().collect())?;
        let reader = store.reader()?;
        let (auditor, background) =
            Auditor::start(reader.clone(), service.auditor_options(), &stop)?;
        let (writer, writing) = Writer::start(store, stop.clone().drop_guard())?;
        let ingest = Ingest::new(writer.clone());
        let administration = Administration {
            store: Admin { reader, writer: writer.clone() },
            schemas: Arc::new(|| kafka::schemas(None)),
        };
        let trickle = thread::spawn(move || {
            while !stop.is_cancelled() {
                let events = traffic.until(Timestamp::now())?;
                if !events.is_empty() {
                    writer.submit(events.into_iter().collect())?;
                }
                thread::sleep(TRICKLE_EVERY);
            }
            anyhow::Ok(())
        });
        directions(&listening.url)?;
        let routes =
            lasthop_server::service(ingest, &listening.access, receipts, auditor, administration);
        listening.serve(routes)?;
        let trickled = trickle.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        background.finish().and(writing.finish())?;
        trickled
    }
}

fn directions(url: &str) -> Result<()> {
    let at = if url == client::DEFAULT_URL { String::new() } else { format!(" --url {url}") };
    let lasthop = std::env::args().next().unwrap_or_default();
    output::write(|out| {
        writeln!(
            out,
            "Lasthop is auditing a week of invented traffic, and more trickles in. Look at:

  {url}/           the page
  {url}/metrics    what Prometheus scrapes

or, in another terminal:

  {lasthop} report{at}
  {lasthop} orphans{at}
  {lasthop} explain demo-wrong-thread{at}

Ctrl-C stops it and removes its data."
        )
    })
}
