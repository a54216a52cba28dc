//! `GET /v1/status`: how far the service's answers can be believed. A shard adds up all nodes' own.

use std::time::Duration;

use axum::Extension;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::Response;
use lasthop_events::Timestamp;
use lasthop_fleet::{Fleet, Node};
use lasthop_notifier::Notifier;
use lasthop_store::WarningCount;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::notifying::{ReceiverStatus, receivers};
use crate::peers::{Call, Peers, lack};
use crate::reads::NoParameters;
use crate::respond::{self, ApiError};
use crate::{Access, Auditor, WitnessStatus, Witnesses};

/// A node answers this from memory, so one that takes longer is not well.
const NODE_TIMEOUT: Duration = Duration::from_secs(5);

/// What each node knows only of itself.
#[derive(Default, Serialize, Deserialize)]
struct Own {
    damage: Option<String>,
    events: u64,
    rejected: u64,
    skipped_records: u64,
    warnings: Vec<WarningCount>,
    receivers: Vec<ReceiverStatus>,
    witnesses: Vec<WitnessStatus>,
    last_event_at: Option<Timestamp>,
}

impl Own {
    /// Takes in another node's. What it has read is added only if it `counts`, as a standby does not.
    fn add(&mut self, other: Self, counts: bool) {
        self.damage = self.damage.take().or(other.damage);
        self.last_event_at = self.last_event_at.max(other.last_event_at);
        merge(&mut self.receivers, other.receivers, |it| it.name.clone(), ReceiverStatus::add);
        merge(
            &mut self.witnesses,
            other.witnesses,
            |it| it.name.clone(),
            |known, other| {
                if other.reported_at > known.reported_at {
                    *known = other;
                }
            },
        );
        if counts {
            self.events += other.events;
            self.rejected += other.rejected;
            self.skipped_records += other.skipped_records;
            let kind = |it: &WarningCount| (it.kind.clone(), it.field.clone());
            merge(&mut self.warnings, other.warnings, kind, |known, other| {
                known.events += other.events
            });
        }
    }
}

fn merge<T, K: PartialEq>(all: &mut Vec<T>, more: Vec<T>, key: fn(&T) -> K, join: fn(&mut T, T)) {
    for item in more {
        match all.iter_mut().find(|known| key(known) == key(&item)) {
            Some(known) => join(known, item),
            None => all.push(item),
        }
    }
}

pub(crate) async fn status(
    State(auditor): State<Auditor>,
    Extension(notifier): Extension<Notifier>,
    Extension(witnesses): Extension<Witnesses>,
    Extension(access): Extension<Access>,
    peers: Peers,
    parameters: Result<Query<NoParameters>, QueryRejection>,
) -> Result<Response, ApiError> {
    let Query(NoParameters {}) = parameters?;
    let health = auditor.health();
    let log = &health.store.log;
    let own = Own {
        damage: health.store.damage.clone(),
        events: log.events.values().sum(),
        rejected: log.rejects_listed(),
        skipped_records: log.anomalies.skipped_records,
        warnings: log.warnings.standing(auditor.reader().now()).cloned().collect(),
        receivers: receivers(&notifier),
        witnesses: witnesses.status(),
        last_event_at: log.last_event_at.map(Timestamp),
    };
    let (all, lacking) = match peers.fleet() {
        Some(fleet) => of_fleet(own, fleet, &peers).await,
        None => (own, None),
    };
    let behind = health.behind.clone().or(lacking);
    let mut status = json!({
        "version": env!("CARGO_PKG_VERSION"),
        "mode": auditor.mode(),
        "caught_up": behind.is_none(),
        "behind": behind,
        "lag_records": health.lag_records,
        "stale_jobs": health.store.stale_jobs(),
        "rebuild": health.store.rebuild,
        "complete_since": log.completeness().complete_since(),
        "writes_need_token": access.writes_need_token(),
        "shards": auditor.options().fleet.as_ref().map(Fleet::layout),
    });
    if let (Value::Object(status), Value::Object(all)) = (&mut status, json!(all)) {
        status.extend(all);
    }
    respond::json(StatusCode::OK, &status)
}

/// Also says which partitions no node has answered for, if there are any.
async fn of_fleet(own: Own, fleet: &Fleet, peers: &Peers) -> (Own, Option<String>) {
    let layout = fleet.layout().with_this_node(fleet.partitions());
    let ask = async |node: &Node| {
        let answer =
            tokio::time::timeout(NODE_TIMEOUT, peers.ask(node, Call::get("/v1/status"))).await;
        let late = |_| ApiError::unavailable(format!("{} is slow to answer", node.url));
        let named = |it: Own| Own {
            damage: it.damage.map(|what| format!("on {}, {what}", node.url)),
            ..it
        };
        (node.clone(), answer.map_err(late).flatten().map(named))
    };
    let mut answers =
        futures_util::future::join_all(layout.alive().filter(|it| !it.is_this_node).map(ask)).await;
    answers.extend(layout.alive().find(|it| it.is_this_node).cloned().zip(Some(Ok(own))));
    let failed: Vec<_> = answers.iter().filter(|it| it.1.is_err()).map(|it| it.0.clone()).collect();
    let ((parts, lacking), mut all, mut why) =
        (layout.parts(layout.all(), &failed), Own::default(), None);
    for (node, answer) in answers {
        match answer {
            Ok(own) => all.add(own, parts.is_empty() || parts.iter().any(|it| it.node == node)),
            Err(error) => why = Some(error),
        }
    }
    (all, lack(&lacking, why.as_ref()))
}
