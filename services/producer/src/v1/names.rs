//! The types and the fields that there were at first.

use std::sync::LazyLock;

use lasthop_events::Shape;

use crate::v2;

macro_rules! frozen {
    ($name:ident, $all:ty $(, $borrow:tt)?: $($variant:ident)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name { $($variant),* }

        impl $name {
            pub const ALL: $all = $($borrow)? [$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                v2::$name::from(self).name()
            }

            pub fn named(name: &str) -> Option<Self> {
                Self::of(v2::$name::named(name)?)
            }

            pub(super) fn of(current: v2::$name) -> Option<Self> {
                match current {
                    $(v2::$name::$variant => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }

        impl From<$name> for v2::$name {
            fn from(first: $name) -> Self {
                match first { $($name::$variant => Self::$variant),* }
            }
        }
    };
}

frozen! {
    EventType, [Self; 8]:
    JobStarted Heartbeat JobFinished DeliveryAttempted Delivered DeliveryFailed Seen Dismissed
}

frozen! {
    Field, &[Self], &:
    JobName Kind OriginSurface OriginThread ParentId FinalSurface FinalThread WorkSurface
    FallbackSurface Notify FailurePolicy DeliverBy Gated DryRun Surface Thread Worker Deadline
    Outcome Summary ContentHash ResultRef DependsOn AttemptId MessageId Part Parts RelayedBy Actor
    Labels
}

impl EventType {
    /// The optional fields of this type.
    pub fn fields(self) -> &'static [Field] {
        // Whatever came later follows the labels.
        static FIELDS: LazyLock<[Vec<Field>; 8]> = LazyLock::new(|| {
            EventType::ALL.map(|of| {
                let all = v2::EventType::from(of).fields().iter().filter_map(|it| Field::of(*it));
                all.take_while(|field| *field != Field::Labels).chain([Field::Labels]).collect()
            })
        });
        &FIELDS[self as usize]
    }
}

impl Field {
    pub fn shape(self) -> Shape {
        v2::Field::from(self).shape()
    }
}
