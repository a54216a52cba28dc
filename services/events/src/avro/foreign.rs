//! Reads datums written with any schema, by field name. That resolves older and newer versions
//! of Lasthop's schemas alike: a missing field is absent, and an extra one is unknown.

use apache_avro::Schema;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value as Avro;

use super::{limit_allocation, malformed, native, schemas};
use crate::{Cause, CloudContext, Draft, EventType, Input, Rejection, Timestamp};

/// The schema that a datum was written with.
#[derive(Debug)]
pub struct WriterSchema {
    schema: Schema,
    /// Set when this is exactly one of Lasthop's own.
    native: Option<native::Layout>,
}

impl WriterSchema {
    /// Parses a schema, and the named schemas that it refers to.
    pub fn parse(text: &str, references: &[String]) -> Result<Self, Rejection> {
        let parsed = Schema::parse_str_with_list(text, references).and_then(|(schema, others)| {
            if others.is_empty() { Ok(schema) } else { inline(schema, others) }
        });
        let unusable = |e| Cause::UnknownSchema.because(format!("the schema is not Avro: {e}"));
        parsed.map(Self::new).map_err(unusable)
    }

    pub(super) fn new(schema: Schema) -> Self {
        limit_allocation();
        Self { native: schemas::layout(&schema), schema }
    }

    pub(super) fn read(
        &self,
        mut datum: &[u8],
        cloud: Option<&CloudContext>,
    ) -> Result<Draft, Rejection> {
        let ours = self.native.filter(|_| cloud.is_none());
        if let Some(draft) = ours.and_then(|layout| native::read(layout, datum)) {
            return Ok(draft);
        }
        let reader = GenericDatumReader::builder(&self.schema).build().map_err(malformed)?;
        let draft = draft(reader.read_value(&mut datum).map_err(malformed)?, &self.schema, cloud)?;
        match datum.len() {
            0 => Ok(draft),
            extra => Err(Cause::Malformed.because(format!("{extra} bytes follow the Avro datum"))),
        }
    }
}

/// Defines each referenced schema where it is first used.
fn inline(mut schema: Schema, references: Vec<Schema>) -> apache_avro::AvroResult<Schema> {
    schema.denormalize(&references)?;
    Ok(schema)
}

/// The event's type is its `type` field if it has one, else its record's name.
pub(super) fn draft(
    value: Avro,
    schema: &Schema,
    cloud: Option<&CloudContext>,
) -> Result<Draft, Rejection> {
    match (value, schema) {
        (Avro::Union(index, value), Schema::Union(union)) => {
            draft(*value, union.get_variant(index as usize).map_err(malformed)?, cloud)
        }
        (Avro::Record(fields), _) => {
            let name = schema.name().map_or("", |name| name.name());
            let squeezed = |name: &str| name.replace('_', "").to_ascii_lowercase();
            let named =
                EventType::ALL.iter().copied().find(|of| squeezed(of.name()) == squeezed(name));
            let mut pairs = vec![("type".into(), name.into())];
            pairs.extend(cloud.map(CloudContext::defaults).transpose()?.unwrap_or_default());
            pairs.push(("type".into(), named.map(EventType::name).into()));
            pairs.extend(fields.into_iter().map(|(name, value)| (name.into(), input(value))));
            Draft::from_pairs(pairs)
        }
        _ => Err(Cause::Malformed.because("the Avro datum is not a record")),
    }
}

fn input(value: Avro) -> Input<'static> {
    match value {
        Avro::Null => Input::Null,
        Avro::Boolean(flag) => flag.into(),
        Avro::Int(number) => i64::from(number).into(),
        Avro::Long(number) => number.into(),
        Avro::Double(number) => Input::Number(format!("{number:?}").into()),
        Avro::String(text) | Avro::Enum(_, text) => text.into(),
        Avro::Uuid(id) => id.to_string().into(),
        Avro::TimestampMillis(time) | Avro::LocalTimestampMillis(time) => {
            Timestamp(time.saturating_mul(1_000)).into()
        }
        Avro::TimestampMicros(time) | Avro::LocalTimestampMicros(time) => Timestamp(time).into(),
        Avro::TimestampNanos(time) | Avro::LocalTimestampNanos(time) => {
            Timestamp(time / 1_000).into()
        }
        Avro::Union(_, value) => input(*value),
        Avro::Array(items) => Input::List(items.into_iter().map(input).collect()),
        Avro::Map(entries) => {
            Input::Map(entries.into_iter().map(|(key, value)| (key.into(), input(value))).collect())
        }
        _ => Input::Unusable,
    }
}
