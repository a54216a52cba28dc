//! A client of the Confluent Schema Registry API.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lasthop_events::avro::{self, SchemaId, SchemaSource, WriterSchema};
use lasthop_events::{Cause, EventType, ReadError, Rejection};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::json;

use crate::Error;
use crate::http::Endpoint;

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_SCHEMA_BYTES: u64 = 4 * 1024 * 1024;
const MAX_REFERENCES: usize = 64;
const MAX_CACHED_SCHEMAS: usize = 1_000;
const MAX_CACHED_BYTES: usize = 8 * 1024 * 1024;
/// Long enough that a flood of records with an unknown id does not become a flood of requests.
const REMEMBER_FAILURE: Duration = Duration::from_secs(5);
/// The registry's codes for no such subject, version and schema. Any other 404 is about the URL.
const MISSING: RangeInclusive<u64> = 40_401..=40_403;
const PATH_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// Looks up writer schemas, and remembers them.
#[derive(Clone)]
pub struct Registry {
    service: Endpoint,
    /// By id, then topic.
    cache: BTreeMap<SchemaId, BTreeMap<String, Cached>>,
    cached_bytes: usize,
}

#[derive(Clone)]
enum Cached {
    Found(Arc<WriterSchema>),
    Unusable(Rejection, Instant),
}

#[derive(Deserialize)]
struct Registered {
    schema: String,
    /// Older registries leave it out.
    subject: Option<String>,
    /// Absent for Avro.
    #[serde(rename = "schemaType")]
    format: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Clone, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Reference {
    subject: String,
    version: i32,
}

impl Registered {
    /// A subject in another context than the default is spelt `:.CONTEXT:NAME`, and a reference
    /// that names no context is in its referrer's.
    fn references(&self) -> impl Iterator<Item = Reference> {
        let own = self.subject.as_deref().and_then(|name| name.strip_prefix(":.")?.split_once(':'));
        self.references.iter().flatten().cloned().map(move |mut reference| {
            if let Some((context, _)) = own.filter(|_| !reference.subject.starts_with(":.")) {
                reference.subject.insert_str(0, &format!(":.{context}:"));
            }
            reference
        })
    }
}

impl Registry {
    /// Credentials for basic authentication go in the URL: `https://USER:PASSWORD@HOST`.
    pub fn new(url: &str) -> Result<Self, Error> {
        let service = Endpoint::new("the schema registry", url, TIMEOUT, MAX_SCHEMA_BYTES)?;
        Ok(Self { service, cache: BTreeMap::new(), cached_bytes: 0 })
    }

    /// Registers a type's schema, and returns its id. Several types share a topic, so the subject
    /// is the one that Confluent's `TopicRecordNameStrategy` gives.
    pub fn register(&self, topic: &str, event_type: EventType) -> Result<u32, Error> {
        #[derive(Deserialize)]
        struct Record {
            namespace: String,
            name: String,
        }
        #[derive(Deserialize)]
        struct Assigned {
            id: u32,
        }

        let schema = avro::schema_text(event_type);
        let Record { namespace, name } =
            serde_json::from_str(schema).expect("the shipped schemas are named records");
        let path = versions_path(&format!("{topic}-{namespace}.{name}"));
        let body = json!({ "schema": schema }).to_string();
        let media_type = "application/vnd.schemaregistry.v1+json";
        Ok(self.service.post(&path, media_type, body.as_bytes())?.json::<Assigned>(&[200])?.id)
    }

    /// Only the registry's own word that it has no such schema condemns a record.
    fn get(&self, path: &str, what: &str) -> Result<Registered, ReadError> {
        let later = |error| ReadError::TryAgain(format!("cannot fetch {what}: {error}"));
        let answer = self.service.get(path).map_err(later)?;
        if answer.status == 404 && answer.error_code().is_some_and(|code| MISSING.contains(&code)) {
            let advice = "register it, then run `lasthop replay`";
            return Err(unusable(format!("the registry does not have {what}: {advice}")));
        }
        let registered: Registered = answer.json(&[200]).map_err(later)?;
        match registered.format.as_deref() {
            None | Some("AVRO") => Ok(registered),
            Some(other) => Err(unusable(format!("{what} is {other}; Lasthop reads Avro schemas"))),
        }
    }

    /// Each context numbers its schemas by itself, and the registry picks the one that has the id
    /// under the topic's usual subject. Some registries then find no schema of another subject.
    fn get_by_id(&self, id: SchemaId, topic: &str) -> Result<Registered, ReadError> {
        let what = format!("schema {id}");
        match id {
            SchemaId::Guid(guid) => return self.get(&format!("/schemas/guids/{guid}"), &what),
            // A registry answers these as it does a wrong URL, which would be waited out for ever.
            SchemaId::Number(number) if i32::try_from(number).is_err() => {
                return Err(unusable(format!("no registry gives a schema the id {number}")));
            }
            SchemaId::Number(_) => {}
        }
        let topic = utf8_percent_encode(topic, PATH_SEGMENT);
        match self.get(&format!("/schemas/ids/{id}?subject={topic}-value"), &what) {
            Err(ReadError::Rejected(_)) => self.get(&format!("/schemas/ids/{id}"), &what),
            found => found,
        }
    }

    /// The schema, and the size of its text.
    fn fetch(&self, id: SchemaId, topic: &str) -> Result<(WriterSchema, usize), ReadError> {
        let root = self.get_by_id(id, topic)?;
        let mut wanted: Vec<Reference> = root.references().collect();
        let (mut seen, mut texts, mut bytes) = (BTreeSet::new(), Vec::new(), root.schema.len());
        while let Some(reference) = wanted.pop() {
            if !seen.insert(reference.clone()) {
                continue;
            }
            if seen.len() > MAX_REFERENCES || bytes > MAX_CACHED_BYTES {
                let limits = format!("over {MAX_REFERENCES} references, or 8 MiB with them");
                return Err(unusable(format!("schema {id} has {limits}")));
            }
            let Reference { subject, version } = reference;
            // Records outlive a soft deletion of their schema.
            let path = format!("{}/{version}?deleted=true", versions_path(&subject));
            let found = self.get(&path, &format!("version {version} of subject {subject}"))?;
            wanted.extend(found.references());
            bytes += found.schema.len();
            texts.push(found.schema);
        }
        Ok((WriterSchema::parse(&root.schema, &texts)?, bytes))
    }

    fn remember(&mut self, id: SchemaId, topic: &str, entry: Cached, bytes: usize) {
        if self.cache.len() >= MAX_CACHED_SCHEMAS || self.cached_bytes > MAX_CACHED_BYTES {
            self.cache.clear();
            self.cached_bytes = 0;
        }
        self.cache.entry(id).or_default().insert(topic.to_owned(), entry);
        self.cached_bytes += bytes;
    }
}

impl SchemaSource for Registry {
    fn writer_schema(&mut self, id: SchemaId, topic: &str) -> Result<Arc<WriterSchema>, ReadError> {
        match self.cache.get(&id).and_then(|by_topic| by_topic.get(topic)) {
            Some(Cached::Found(schema)) => return Ok(Arc::clone(schema)),
            Some(Cached::Unusable(why, since)) if since.elapsed() < REMEMBER_FAILURE => {
                return Err(why.clone().into());
            }
            _ => {}
        }
        match self.fetch(id, topic) {
            Ok((schema, bytes)) => {
                let schema = Arc::new(schema);
                self.remember(id, topic, Cached::Found(Arc::clone(&schema)), bytes);
                Ok(schema)
            }
            Err(ReadError::Rejected(why)) => {
                self.remember(id, topic, Cached::Unusable(why.clone(), Instant::now()), 0);
                Err(why.into())
            }
            Err(later) => Err(later),
        }
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Registry").field(&self.service).finish()
    }
}

fn versions_path(subject: &str) -> String {
    format!("/subjects/{}/versions", utf8_percent_encode(subject, PATH_SEGMENT))
}

fn unusable(message: String) -> ReadError {
    Cause::UnknownSchema.because(message).into()
}
