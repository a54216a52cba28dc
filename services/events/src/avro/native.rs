//! Reads and writes datums of Lasthop's own schemas, by position and with no `Value` between.

use std::fmt;
use std::sync::LazyLock;

use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::writer::datum::GenericDatumWriter;
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::ser::{Serialize, SerializeTuple, Serializer};

use super::schemas::current;
use crate::{Draft, Event, EventType, Input, MAX_EVENT_BYTES, Shape, Timestamp, Value};

pub(super) fn read(event_type: EventType, datum: &mut &[u8]) -> apache_avro::AvroResult<Draft> {
    static READERS: LazyLock<[GenericDatumReader<'static>; 8]> = LazyLock::new(|| {
        EventType::ALL.map(|of| {
            GenericDatumReader::builder(current(of)).build().expect("the shipped schemas resolve")
        })
    });
    // `read_deser` takes no seed, so the event type travels in the Rust type.
    macro_rules! read_as {
        ($($index:literal)*) => {
            match event_type as usize {
                $($index => READERS[$index].read_deser::<Datum<$index>>(datum).map(|read| read.0),)*
                _ => unreachable!("there are eight event types"),
            }
        };
    }
    read_as!(0 1 2 3 4 5 6 7)
}

pub(super) fn write(event: &Event, out: &mut Vec<u8>) {
    static WRITERS: LazyLock<[GenericDatumWriter<'static>; 8]> = LazyLock::new(|| {
        EventType::ALL.map(|of| {
            GenericDatumWriter::builder(current(of)).build().expect("the shipped schemas resolve")
        })
    });
    WRITERS[event.event_type() as usize]
        .write_ser(out, &Positional(event))
        .expect("every event fits its schema");
}

struct Positional<'a>(&'a Event);

impl Serialize for Positional<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let event = self.0;
        let fields = event.event_type().fields();
        let mut record = serializer.serialize_tuple(2 + fields.len())?;
        record.serialize_element(event.job_id())?;
        record.serialize_element(&Some(event.occurred_at().0))?;
        for field in fields {
            match event.get(*field) {
                Some(Value::Time(time)) => record.serialize_element(&Some(time.0))?,
                value => record.serialize_element(&value)?,
            }
        }
        record.end()
    }
}

struct Datum<const TYPE: usize>(Draft);

impl<'de, const TYPE: usize> Deserialize<'de> for Datum<TYPE> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let event_type = EventType::ALL[TYPE];
        deserializer.deserialize_tuple(2 + event_type.fields().len(), Fields(event_type)).map(Self)
    }
}

struct Fields(EventType);

impl<'de> Visitor<'de> for Fields {
    type Value = Draft;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a {} record", self.0.name())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut record: A) -> Result<Draft, A::Error> {
        let job_id: Option<String> = record.next_element()?;
        let occurred_at = record.next_element::<Option<i64>>()?.flatten().map(Timestamp);
        let mut draft = Draft::new(self.0, job_id).at(occurred_at);
        for field in self.0.fields() {
            if let Some(Some(value)) = record.next_element_seed(Optional(field.shape()))? {
                draft.set(*field, value);
            }
        }
        Ok(draft)
    }
}

/// A union of null and a value of this shape.
struct Optional(Shape);

impl<'de> DeserializeSeed<'de> for Optional {
    type Value = Option<Input<'static>>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_option(self)
    }
}

impl<'de> Visitor<'de> for Optional {
    type Value = Option<Input<'static>>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "null or {:?}", self.0)
    }

    fn visit_none<E: de::Error>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_some<D: Deserializer<'de>>(self, value: D) -> Result<Self::Value, D::Error> {
        Ok(Some(match self.0 {
            Shape::Time => Timestamp(i64::deserialize(value)?).into(),
            Shape::Flag => bool::deserialize(value)?.into(),
            Shape::Count => i64::from(i32::deserialize(value)?).into(),
            Shape::Ids => Vec::<String>::deserialize(value)?.into(),
            Shape::Labels => return value.deserialize_map(self),
            _ => String::deserialize(value)?.into(),
        }))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut labels = Vec::with_capacity(map.size_hint().unwrap_or(0).min(MAX_EVENT_BYTES / 2));
        while let Some((key, value)) = map.next_entry::<String, String>()? {
            labels.push((key.into(), value.into()));
        }
        Ok(Some(Input::Map(labels)))
    }
}
