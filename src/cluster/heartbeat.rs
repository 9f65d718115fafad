//! The Lease that carries an instance's [`Heartbeat`]. Every tenant may read it, which rules out the Lease of the
//! election: that one names namespaces and workloads.

use std::time::Duration;

use http::Method;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::api::{Api, Error, JSON, MERGE_PATCH, allowed, found};
use super::lease::Leadership;
use super::ledger::unknown::Skipped;
use super::location::{LEASE_API, StateLocation};
use super::outage::backoff;
use crate::model::{CustomKind, Heartbeat, Settings, Time};

const BEAT: &str = "lull.dev/heartbeat";
const SETTINGS: &str = "lull.dev/settings";
/// A heartbeat comes with each save of the ledger, once a second. Every other one is written, unless it has news.
const INTERVAL: Duration = Duration::from_millis(1500);

pub enum Reading {
    Beat { heartbeat: Heartbeat, settings: Box<Settings>, renewed: Time },
    Absent,
    Forbidden,
}

pub async fn read(api: &Api, location: &StateLocation) -> Result<Reading, Error> {
    let path = location.leases().join(&location.heartbeat_name());
    let Some(lease) = allowed(found(api.get_value(&path).await))? else { return Ok(Reading::Forbidden) };
    let beat = lease.and_then(|lease| {
        let annotation = |key| lease["metadata"]["annotations"][key].as_str();
        let settings = || Skipped::default().read::<Settings>(annotation(SETTINGS)?);
        // The scope names kinds that only the settings themselves describe.
        CustomKind::register(&settings()?.scope.custom_kinds);
        Some(Reading::Beat {
            heartbeat: serde_json::from_str(annotation(BEAT)?).ok()?,
            settings: Box::new(settings()?),
            renewed: Time::parse(lease["spec"]["renewTime"].as_str()?)?,
        })
    });
    Ok(beat.unwrap_or(Reading::Absent))
}

/// Writes heartbeats until their sender is dropped. The write has no condition, since a late one is still true.
pub async fn keep(
    api: Api,
    location: StateLocation,
    settings: Settings,
    leadership: watch::Receiver<Leadership>,
    mut beats: watch::Receiver<Option<Heartbeat>>,
) {
    let delays = || backoff(Duration::from_secs(2), Duration::from_secs(60));
    let (mut delays_left, mut last_error) = (delays(), String::new());
    let mut written: Option<(Heartbeat, Instant)> = None;
    while beats.changed().await.is_ok() {
        let Some(beat) = beats.borrow().clone() else { continue };
        let is_repeat = |(last, at): &(Heartbeat, Instant)| {
            (&last.lagging, &last.behind) == (&beat.lagging, &beat.behind) && at.elapsed() < INTERVAL
        };
        if written.as_ref().is_some_and(is_repeat) || leadership.borrow().term().is_none() {
            continue;
        }
        match write(&api, &location, &settings, &beat).await {
            Ok(()) => {
                (written, delays_left, last_error) = (Some((beat, Instant::now())), delays(), String::new())
            }
            Err(Error::Withheld(_)) => {}
            Err(error) => {
                if std::mem::replace(&mut last_error, error.to_string()) != last_error {
                    let lease = location.heartbeat_name();
                    tracing::warn!(lease, %error, "the heartbeat cannot be written, so a tenant's lull wait will time out");
                }
                sleep(delays_left.next().max(error.retry_after()).unwrap_or_default()).await;
            }
        }
    }
}

async fn write(
    api: &Api,
    location: &StateLocation,
    settings: &Settings,
    beat: &Heartbeat,
) -> Result<(), Error> {
    let name = location.heartbeat_name();
    let mut metadata = location.metadata(&name);
    metadata["annotations"][BEAT] = json!(beat).to_string().into();
    metadata["annotations"][SETTINGS] = json!(settings).to_string().into();
    let spec = json!({ "renewTime": format!("{:.6}", api.now().timestamp()) });
    let lease = json!({ "apiVersion": LEASE_API, "kind": "Lease", "metadata": metadata, "spec": spec });
    if found(api.write(Method::PATCH, &location.leases().join(&name), MERGE_PATCH, &lease).await)?.is_none() {
        api.write(Method::POST, &location.leases(), JSON, &lease).await?;
    }
    Ok(())
}
