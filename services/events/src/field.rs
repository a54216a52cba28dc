//! The optional fields of events: the one table that validation, the codecs and the store follow.

/// What a field may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// Trimmed and lower-cased, at most 64 bytes.
    Surface,
    /// Trimmed and otherwise exact, at most 512 bytes.
    Id,
    Text,
    Time,
    Flag,
    /// A number from 1 to 1,000.
    Count,
    Choice(&'static [&'static str]),
    Ids,
    Labels,
}

macro_rules! fields {
    ($($variant:ident $name:literal $shape:expr;)*) => {
        /// A field other than `type`, `job_id` and `occurred_at`, which every event has.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Field { $($variant),* }

        impl Field {
            pub const ALL: &[Field] = &[$(Field::$variant),*];

            pub fn name(self) -> &'static str {
                match self { $(Field::$variant => $name),* }
            }

            pub fn shape(self) -> Shape {
                match self { $(Field::$variant => $shape),* }
            }

            pub fn named(name: &str) -> Option<Field> {
                match name {
                    $($name => Some(Field::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

fields! {
    JobName "job_name" Shape::Text;
    Kind "kind" Shape::Choice(&["task", "question"]);
    OriginSurface "origin_surface" Shape::Surface;
    OriginThread "origin_thread" Shape::Id;
    ParentId "parent_id" Shape::Id;
    FinalSurface "final_surface" Shape::Surface;
    FinalThread "final_thread" Shape::Id;
    WorkSurface "work_surface" Shape::Surface;
    FallbackSurface "fallback_surface" Shape::Surface;
    Notify "notify" Shape::Choice(&["always", "if_news", "never"]);
    FailurePolicy "failure_policy" Shape::Choice(&["manual", "retry"]);
    DeliverBy "deliver_by" Shape::Time;
    Gated "gated" Shape::Flag;
    DryRun "dry_run" Shape::Flag;
    Surface "surface" Shape::Surface;
    Thread "thread" Shape::Id;
    Worker "worker" Shape::Id;
    Deadline "deadline" Shape::Time;
    Outcome "outcome" Shape::Choice(&["complete", "no_op", "incomplete", "failed"]);
    Summary "summary" Shape::Text;
    ContentHash "content_hash" Shape::Id;
    ResultRef "result_ref" Shape::Text;
    DependsOn "depends_on" Shape::Ids;
    AttemptId "attempt_id" Shape::Id;
    MessageId "message_id" Shape::Id;
    Part "part" Shape::Count;
    Parts "parts" Shape::Count;
    RelayedBy "relayed_by" Shape::Id;
    Actor "actor" Shape::Id;
    Labels "labels" Shape::Labels;
}
