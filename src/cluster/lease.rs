//! The Lease. It elects the leader, and it carries the watermark, which moves too often to be written to the ledger.
//! People write the instance's freeze on it.
//!
//! Every write is conditional, and expiry is counted on this machine's monotonic clock from when the record was last
//! seen to change. A Lease fences nothing, so leadership is published as a deadline that each write checks.

use std::collections::BTreeSet;
use std::time::Duration;

use http::Method;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::api::{Api, Error, JSON, Terms, found};
use super::location::{LEASE_API, StateLocation};
use super::outage::backoff;
use crate::model::{Annotations, Watermark, WorkloadId};
use crate::policy::annotation::{FREEZE, FREEZE_EXCEPT};
use crate::protocol::{Resource, WatchId};

/// How long a standby waits for a silent leader.
const DURATION: Duration = Duration::from_secs(15);
/// How long a leader goes on without a renewal. The rest of [`DURATION`] is its margin.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RENEW_INTERVAL: Duration = Duration::from_secs(2);
const STANDBY_INTERVAL: Duration = Duration::from_secs(1);
const TERMS: Terms = Terms { deadline: Duration::from_secs(4), urgent: true };
const WATCHED: &str = "lull.dev/watched";
const BEHIND: &str = "lull.dev/behind";
/// Past this many, all that is said is that everything may be behind.
const MOST_BEHIND: usize = 1000;
/// The entry of [`Behind`] for the watch on Namespaces.
const NAMESPACES: &str = "namespaces";

/// Whether this replica may write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leadership {
    /// There is no election.
    Sole,
    /// `term` differs from any earlier one after which another replica could have led.
    Until {
        deadline: Instant,
        term: u64,
    },
    Standby,
}

impl Leadership {
    /// The term, if this replica leads at this instant.
    pub fn term(self) -> Option<u64> {
        match self {
            Self::Sole => Some(0),
            Self::Until { deadline, term } => (Instant::now() < deadline).then_some(term),
            Self::Standby => None,
        }
    }
}

/// The watermark on a Lease.
pub fn watermark(lease: &Value) -> Option<Watermark> {
    serde_json::from_str(lease["metadata"]["annotations"][WATCHED].as_str()?).ok()
}

/// The annotations on a Lease that freeze its instance.
pub fn freeze(lease: &Value) -> Annotations {
    let annotation = |key| Some((key, lease["metadata"]["annotations"][key].as_str()?));
    [FREEZE, FREEZE_EXCEPT].into_iter().filter_map(annotation).collect()
}

/// The watches that are down. The watermark moves on without them after a while, so the commands need to be told.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Behind(BTreeSet<String>);

impl Behind {
    /// Each is kept as `<namespace>/<workload kind>`, with an empty part for "all".
    pub fn new<'a>(watch_ids: impl Iterator<Item = &'a WatchId>) -> Self {
        let entry = |id: &WatchId| {
            let kind = match id.resource {
                Resource::Workload(kind) => kind.name,
                Resource::Source(_) | Resource::Mounts => "",
                Resource::Namespaces => return Some(NAMESPACES.into()),
                Resource::DetachedPods | Resource::Statuses => return None,
            };
            Some(format!("{}/{kind}", id.namespace.as_deref().unwrap_or_default()))
        };
        let entries: BTreeSet<_> = watch_ids.filter_map(entry).collect();
        Self(if entries.len() > MOST_BEHIND { ["/".into()].into() } else { entries })
    }

    pub fn on(lease: &Value) -> Self {
        let text = lease["metadata"]["annotations"][BEHIND].as_str().unwrap_or_default();
        Self(text.split_whitespace().map(Into::into).collect())
    }

    /// Whether lull may have missed a Namespace's freeze, mode or window.
    pub fn hides_namespaces(&self) -> bool {
        self.0.contains(NAMESPACES)
    }

    /// Whether lull may have missed something about this workload.
    pub fn hides(&self, id: &WorkloadId) -> bool {
        let has =
            |namespace| ["", id.kind.name].iter().any(|kind| self.0.contains(&format!("{namespace}/{kind}")));
        has("") || has(&id.namespace)
    }
}

fn holder(lease: &Value) -> &str {
    lease["spec"]["holderIdentity"].as_str().unwrap_or_default()
}

pub struct Elector {
    api: Api,
    location: StateLocation,
    /// This replica's name; `None` without an election.
    identity: Option<String>,
    pub leadership: watch::Sender<Leadership>,
    watermark: watch::Receiver<Option<Watermark>>,
    /// Which watches are down. It goes out with the next watermark.
    pub behind: watch::Sender<Behind>,
    /// The Lease's [`freeze`]. It is sent at every sight of the Lease, changed or not, since the controller also gets it
    /// with the ledger, and that copy may be the older one.
    pub freeze: watch::Sender<Annotations>,
    /// The Lease as last read or written, and since when its holder has been silent.
    seen: Option<(Value, Instant)>,
    /// The last write succeeded, so the next needs no read.
    in_step: bool,
    /// The latest resourceVersion that the Lease has been seen with.
    version: Option<u64>,
    terms: u64,
}

impl Elector {
    pub fn new(
        api: &Api,
        location: StateLocation,
        identity: Option<String>,
        watermark: watch::Receiver<Option<Watermark>>,
        freeze: Annotations,
    ) -> Self {
        let leadership = if identity.is_some() { Leadership::Standby } else { Leadership::Sole };
        let (api, leadership) = (api.on(TERMS), watch::Sender::new(leadership));
        let (behind, seen, in_step, version, terms) = Default::default();
        let freeze = watch::Sender::new(freeze);
        Self { api, location, identity, leadership, watermark, behind, freeze, seen, in_step, version, terms }
    }

    /// Runs until the watermark's sender is dropped, then writes the last one and gives the Lease up.
    pub async fn run(mut self) {
        let delays = || backoff(RENEW_INTERVAL, Duration::from_secs(6));
        let (mut delays_left, mut last_error) = (delays(), String::new());
        loop {
            let result = self.attempt(false).await;
            let pause = match &result {
                Err(error) if error.code() != Some(409) => {
                    if last_error != error.to_string() {
                        last_error = error.to_string();
                        tracing::warn!(lease = %self.location.instance, %error, "the Lease cannot be kept up");
                    }
                    // A leader does not back off, since its term would run out meanwhile.
                    match *self.leadership.borrow() {
                        Leadership::Until { deadline, .. } if Instant::now() < deadline => RENEW_INTERVAL,
                        _ => delays_left.next().max(error.retry_after()).unwrap_or_default(),
                    }
                }
                _ => {
                    (delays_left, last_error) = (delays(), String::new());
                    if self.in_step { RENEW_INTERVAL } else { STANDBY_INTERVAL }
                }
            };
            // After a crash, pods that are younger than the stored watermark cannot be proved fresh. So a watermark
            // that has passed new objects is written at once.
            let written =
                self.seen.as_ref().and_then(|(lease, _)| watermark(lease)).and_then(|mark| mark.version);
            let (in_step, marks) = (self.in_step, &mut self.watermark);
            // Only a new mark is news, so the Lease is written no faster than the ledger is saved.
            let news = async {
                while marks.changed().await.is_ok() {
                    if in_step && marks.borrow().is_some_and(|mark| mark.version != written) {
                        return true;
                    }
                }
                false
            };
            tokio::select! {
                () = sleep(pause) => {}
                open = news => if !open { break },
            }
        }
        let was_leader = self.leadership.send_replace(Leadership::Standby).term().is_some();
        if was_leader && let Err(error) = self.attempt(true).await {
            tracing::warn!(lease = %self.location.instance, %error, "the Lease could not be released");
        }
    }

    /// A write that goes out without a read conflicts with any patch since the last one, such as a freeze. That is no
    /// contest for the Lease, so it is read and written again at once.
    async fn attempt(&mut self, release: bool) -> Result<(), Error> {
        let is_unread = self.in_step;
        match self.write(release).await {
            Err(error) if is_unread && error.code() == Some(409) => self.write(release).await,
            other => other,
        }
    }

    async fn write(&mut self, release: bool) -> Result<(), Error> {
        let began = Instant::now();
        if !std::mem::take(&mut self.in_step) {
            self.read().await?;
        }
        let seen = self.seen.as_ref().map(|(lease, since)| (lease.clone(), since.elapsed()));
        let (mut lease, silent) = seen.unwrap_or_else(|| (self.blank(), DURATION));
        let mut mark = *self.watermark.borrow();
        let now = format!("{:.6}", self.api.now().timestamp());
        if let Some(identity) = &self.identity {
            let taking = holder(&lease) != identity;
            if taking && (release || (!holder(&lease).is_empty() && silent < DURATION)) {
                self.leadership.send_replace(Leadership::Standby);
                return Ok(());
            }
            if taking {
                // Another replica may have led since this one last did, so the Lease keeps that replica's watermark.
                mark = None;
                self.leadership.send_replace(Leadership::Standby);
                let transitions = lease["spec"]["leaseTransitions"].as_u64();
                let transitions = transitions.map_or(0, |count| (count + 1) % i32::MAX as u64);
                lease["spec"] = json!({ "acquireTime": now, "leaseTransitions": transitions });
            }
            lease["spec"]["holderIdentity"] = if release { "" } else { identity }.into();
            lease["spec"]["leaseDurationSeconds"] = DURATION.as_secs().into();
        }
        if self.identity.is_some() || holder(&lease).is_empty() {
            lease["spec"]["renewTime"] = now.into();
        }
        // An earlier mark is written too: it goes back when a watch turns out to have been dead for a while.
        if let Some(mark) = mark {
            lease["metadata"]["annotations"][WATCHED] = json!(mark).to_string().into();
            lease["metadata"]["annotations"][BEHIND] =
                Vec::from_iter(self.behind.borrow().0.clone()).join(" ").into();
        }
        let written = match self.seen {
            Some(_) => self.api.write(Method::PUT, &self.location.lease(), JSON, &lease).await?,
            None => self.api.write(Method::POST, &self.location.leases(), JSON, &lease).await?,
        };
        let written = parse(&written)?;
        self.take_in(&written);
        (self.seen, self.in_step) = (Some((written, Instant::now())), true);
        if self.identity.is_some() && !release {
            self.terms += u64::from(self.leadership.borrow().term().is_none());
            self.leadership
                .send_replace(Leadership::Until { deadline: began + RENEW_DEADLINE, term: self.terms });
        }
        Ok(())
    }

    async fn read(&mut self) -> Result<(), Error> {
        let lease = found(self.api.get(&self.location.lease()).await)?.as_deref().map(parse).transpose()?;
        lease.iter().for_each(|lease| self.take_in(lease));
        match (self.seen.take(), lease) {
            (Some((old, since)), Some(lease)) => {
                let since = if old["spec"] == lease["spec"] { since } else { Instant::now() };
                self.seen = Some((lease, since));
            }
            (Some((old, since)), None)
                if self.identity.as_deref().is_some_and(|own| ![own, ""].contains(&holder(&old)))
                    && since.elapsed() < DURATION =>
            {
                // Deleting the Lease does not stop its holder, who is given the usual time to make it again.
                self.seen = Some((old, since));
            }
            (_, lease) => self.seen = lease.map(|lease| (lease, Instant::now())),
        }
        Ok(())
    }

    fn take_in(&mut self, lease: &Value) {
        self.freeze.send_replace(freeze(lease));
        self.notice_restore(lease);
    }

    /// resourceVersions go down only when etcd is restored from a backup. That backup may be older than the Lease, so
    /// a Lease that lull had to create again is compared too.
    fn notice_restore(&mut self, lease: &Value) {
        let version = lease["metadata"]["resourceVersion"].as_str().and_then(|text| text.parse().ok());
        let before = std::mem::replace(&mut self.version, version);
        if self.version.is_some() && self.version < before {
            tracing::warn!(
                "the Lease has gone back to an earlier version, so the cluster's store has been restored"
            );
            self.api.report_restore();
        }
    }

    /// A new Lease. Deleting the old one does not lift a freeze.
    fn blank(&self) -> Value {
        let mut metadata = self.location.metadata(&self.location.instance);
        self.freeze.borrow().iter().for_each(|(key, value)| metadata["annotations"][key] = value.into());
        json!({ "apiVersion": LEASE_API, "kind": "Lease", "metadata": metadata, "spec": {} })
    }
}

/// Goes through the typed form, so that every part that is indexed above is a map or absent.
fn parse(json: &str) -> Result<Value, Error> {
    let lease: k8s_openapi::api::coordination::v1::Lease = serde_json::from_str(json)?;
    Ok(serde_json::to_value(lease)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_watch_that_is_down_hides_only_the_workloads_in_its_reach() {
        use crate::model::{SourceKind, WorkloadKind};
        let behind = Behind::new(
            [
                WatchId { resource: Resource::Source(SourceKind::Secret), namespace: Some("lost".into()) },
                WatchId { resource: Resource::Workload(WorkloadKind::ROLLOUT), namespace: None },
                WatchId { resource: Resource::Namespaces, namespace: None },
            ]
            .iter(),
        );
        let hides = |namespace, kind| behind.hides(&WorkloadId::new(namespace, kind, "web"));
        assert!(hides("lost", WorkloadKind::DEPLOYMENT) && hides("shop", WorkloadKind::ROLLOUT));
        assert!(!hides("shop", WorkloadKind::DEPLOYMENT));
        assert!(behind.hides_namespaces() && !Behind::default().hides_namespaces());
    }
}
