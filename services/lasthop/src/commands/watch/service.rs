//! The witness's calls to a running service.

use anyhow::{Result, ensure};
use lasthop_events::{Event, Scope};
use lasthop_producer::v2::HttpProducer;
use lasthop_server::WitnessReport;
use lasthop_store::NamedQuery;
use serde_json::{Value, json};

use crate::arguments::destination::HttpDestination;
use crate::client::{Client, Token, all_accepted};

pub struct HttpService {
    reader: Client,
    producer: HttpProducer,
}

impl HttpService {
    pub fn new(destination: &HttpDestination, read_token: &Option<String>) -> Result<Self> {
        let mut token = Token::to_read(read_token);
        token.secret = token.secret.or(destination.token(Scope::Read).secret);
        Ok(Self {
            reader: Client::new(destination.url(), token)?,
            producer: destination.producer()?,
        })
    }
}

impl lasthop_witness::Service for HttpService {
    fn job_versions(&mut self, arguments: &[(String, String)], limit: u32) -> Result<Vec<Value>> {
        self.reader.forget_being_behind();
        let rows = self.reader.query(NamedQuery::find("job_versions")?, arguments, Some(limit))?;
        ensure!(
            !self.reader.was_behind(),
            "the service is not caught up, so nothing can be judged"
        );
        Ok(rows.objects().map(Value::Object).collect())
    }

    fn job(&mut self, job_id: &str) -> Result<Option<Value>> {
        Ok(self.reader.job(job_id)?.map(Value::Object))
    }

    fn send(&mut self, events: &[Event]) -> Result<()> {
        all_accepted(self.producer.send(events)?)
    }
}

/// Tells the service how the witness itself is doing.
pub struct Reporter(Client);

impl Reporter {
    pub fn new(destination: &HttpDestination) -> Result<Self> {
        Client::new(destination.url(), destination.token(Scope::Look)).map(Self)
    }

    pub fn report(&self, report: &WitnessReport) -> Result<()> {
        self.0.tell("witnesses", &json!(report))
    }

    pub fn retire(&self, name: &str) -> Result<()> {
        self.0.tell("witnesses/retire", &json!({ "name": name }))
    }
}
