//! Runs the real controller against objects in memory, on a clock that only the test moves.
//!
//! ```ignore
//! let mut kit = Kit::new();
//! let db = kit.create(secret("db", &[("password", "one")]));
//! let web = kit.deploy(deployment("web").env_from(db));
//! kit.start();
//!
//! kit.set(db, "password", "two");
//! kit.expect_hold(web, "debounce");
//! kit.pass(5);
//! kit.expect_restart(web).says(&["Secret db"]);
//! kit.roll_out(web);
//! kit.expect_fresh(web);
//! ```
//!
//! Requests are answered at once. A write must be expected at the instant at which it came. A write or Event that
//! nobody has expected fails the test at the next change to the cluster, or at the end.
//!
//! `manifest.rs` builds objects, `feed.rs` changes them, and `expect.rs` has the checks. This file has lull's process
//! and the clock. Objects reach the controller as JSON through lull's own decoder.

mod answers;
mod canary;
mod cluster;
mod expect;
mod feed;
mod kubelet;
mod ledger;
mod manifest;
mod pods;
mod statuses;
mod visits;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use lull::cluster::decode::Decoder;
use lull::cluster::ledger::shards::ShardSet;
use lull::controller::Controller;
pub use lull::model::Settings;
use lull::model::{Activity, Key, Refused, Time};
use lull::protocol::{Failure, Input, Object, Resource, WatchEvent, WatchId};
use serde_json::Value;
pub use serde_json::json;

use self::cluster::Cluster;
use self::expect::Seen;
pub use self::kubelet::OUTPUT;
use self::ledger::StoredLedger;
pub use self::manifest::{Manifest, RELEASE, Ref, SHOP, config_map, deployment, secret, workload};
pub use self::visits::{HARMFUL, REFUSED, Visits};

/// When lull first starts, on a Monday. What a test has created by then is an hour old.
const FIRST_START: &str = "2027-03-22T12:00:00Z";

pub const MINUTE: u64 = 60;
pub const HOUR: u64 = 60 * MINUTE;

pub fn seconds(number: u64) -> Duration {
    Duration::from_secs(number)
}

/// Tests know holds, methods and reasons by the names that users see.
fn name(named: impl ToString) -> String {
    named.to_string()
}

enum Fault {
    Fail(Failure),
    LoseAnswer,
}

struct Process {
    controller: Controller,
    decoder: Decoder,
    shards: ShardSet,
    /// The watches that have listed.
    watches: Vec<WatchId>,
}

#[derive(Default)]
pub struct Kit {
    /// lull's flags, which it reads at each start.
    pub settings: Settings,
    pub ledger: StoredLedger,
    /// How often lull has read a workload's pods.
    pub pod_reads: usize,
    /// How many of those reads had to be lists, and whether the last could come from a watch.
    pub pod_lists: usize,
    pub last_read_lagged: bool,
    /// How often it has read a Namespace, with pods or by itself.
    pub namespace_reads: usize,
    /// The most work that the controller has done in one run.
    pub longest_run: u64,
    /// How far the clock moves while the controller has more to do at once.
    pub between_runs: Duration,
    /// What lull has counted for its metrics, such as `restart template` and `ended stuck`.
    pub tallies: Vec<String>,
    /// The causes that lull has put on revisions. These writes need not be expected.
    pub revision_causes: Vec<String>,
    /// While it is set, every read of pods or of a Namespace fails with it.
    pub pod_read_failure: Option<Failure>,
    /// While it is set, lull may not read a Namespace by name, and these are the API server's words.
    pub namespace_refusal: Option<String>,
    pub statuses: statuses::Statuses,
    cluster: Cluster,
    process: Option<Process>,
    inputs: VecDeque<Input>,
    owners: BTreeMap<String, Result<Activity, Failure>>,
    faults: VecDeque<Fault>,
    writes: Vec<Seen>,
    events: Vec<Seen>,
}

impl Kit {
    /// An empty cluster, with lull's default flags. lull does not run yet.
    pub fn new() -> Self {
        let mut kit = Self::default();
        kit.cluster.now = Time::parse(FIRST_START).unwrap() - seconds(HOUR);
        kit
    }

    pub fn now(&self) -> Time {
        self.cluster.now
    }

    pub fn visits(&mut self) -> &mut Visits {
        &mut self.cluster.visits
    }

    /// Starts lull from the stored ledger.
    #[track_caller]
    pub fn start(&mut self) {
        self.start_without(&[]);
    }

    /// The same, but these resources are not listed until [`Self::list`].
    #[track_caller]
    pub fn start_without(&mut self, unlisted: &[Resource]) {
        assert!(self.process.is_none(), "lull runs already");
        self.expect_nothing();
        self.cluster.now = self.now().max(Time::parse(FIRST_START).unwrap());
        let (key, settings) = (Key::new(&[7; Key::LENGTH]), Arc::new(self.settings.clone()));
        let (shards, mut ledger) = self.ledger.open(&key, &settings);
        ledger.instance = self.cluster.instance.clone();
        let controller = Controller::new(settings.clone(), key.clone());
        self.process =
            Some(Process { controller, decoder: Decoder { key, settings }, shards, watches: Vec::new() });
        self.inputs.push_back(Input::Lead(Box::new(ledger)));

        let scope = &self.settings.scope;
        if scope.namespace_selector.is_some() && unlisted.contains(&Resource::Namespaces) {
            // Until lull knows which namespaces are selected, it starts no other watch.
            let watch = WatchId { resource: Resource::Namespaces, namespace: None };
            self.inputs.push_back(Input::Watch(watch, WatchEvent::Added));
            return self.run();
        }
        let mut resources: Vec<_> = scope.sources.iter().copied().map(Resource::Source).collect();
        resources.extend(scope.workloads.iter().copied().map(Resource::Workload));
        resources.push(Resource::DetachedPods);
        resources.extend(scope.is_global().then_some(Resource::Namespaces));
        for watch in resources.iter().flat_map(|resource| self.watches(*resource)).collect::<Vec<_>>() {
            self.inputs.push_back(Input::Watch(watch, WatchEvent::Added));
        }
        if self.statuses.is_served {
            self.list_statuses();
        }
        resources.into_iter().filter(|resource| !unlisted.contains(resource)).for_each(|it| self.list(it));
        self.save();
    }

    /// Lists a resource for lull, which from then on sees its changes.
    pub fn list(&mut self, resource: Resource) {
        for watch in self.watches(resource) {
            let all =
                self.cluster.objects.iter().map(|(id, json)| (*id, json)).chain(self.cluster.detached_pods());
            let own = all.filter(|(id, _)| id.resource == resource && watch.covers(id.namespace));
            let mut events = vec![WatchEvent::Listing];
            events.extend(own.filter_map(|(id, json)| self.decode(id, json)).map(WatchEvent::Listed));
            events.push(WatchEvent::Synced);
            self.inputs.extend(events.into_iter().map(|event| Input::Watch(watch.clone(), event)));
            self.process.as_mut().expect("lull runs").watches.push(watch);
        }
        self.run();
    }

    /// A namespace with nothing in it enters the selection.
    pub fn select_empty(&mut self, namespace: &str) {
        let watch = WatchId { resource: Resource::DetachedPods, namespace: Some(namespace.into()) };
        for event in [WatchEvent::Added, WatchEvent::Listing, WatchEvent::Synced] {
            self.inputs.push_back(Input::Watch(watch.clone(), event));
            self.run();
            self.pass(1);
        }
    }

    /// The watch on a resource fails. It brings nothing until [`Self::list`].
    pub fn fail_watch(&mut self, resource: Resource) {
        for watch in self.watches(resource) {
            self.inputs.push_back(Input::Watch(watch, WatchEvent::Behind(self.now())));
        }
        self.process.as_mut().expect("lull runs").watches.retain(|watch| watch.resource != resource);
        self.run();
    }

    /// The API server is away for a number of seconds. Then every watch lists again.
    pub fn outage(&mut self, number: u64) {
        let (since, watches) = (self.now(), &self.process.as_ref().expect("lull runs").watches);
        let resources: BTreeSet<_> = watches.iter().map(|watch| watch.resource).collect();
        resources.iter().for_each(|resource| self.fail_watch(*resource));
        self.pass(number);
        self.inputs.push_back(Input::Reconnected(since));
        resources.into_iter().for_each(|resource| self.list(resource));
    }

    /// Ends lull at once. What it has learnt in this second is not in the ledger.
    pub fn kill(&mut self) {
        self.process.take().expect("lull runs");
    }

    /// Ends lull after a last save.
    pub fn stop(&mut self) {
        self.save();
        self.kill();
    }

    #[track_caller]
    pub fn restart(&mut self) {
        self.stop();
        self.start();
    }

    /// Moves the clock by a number of seconds.
    pub fn pass(&mut self, number: u64) {
        self.pass_to(self.now() + seconds(number));
    }

    fn pass_to(&mut self, end: Time) {
        while self.now() < end {
            self.tick(end);
        }
    }

    /// Moves the clock to a time in RFC 3339.
    pub fn pass_until(&mut self, time: &str) {
        self.pass_to(Time::parse(time).expect("a time"));
    }

    /// Moves the clock to the next write, for a delay that has jitter. Returns how long that was.
    #[track_caller]
    pub fn pass_until_write(&mut self) -> Duration {
        let (start, end) = (self.now(), self.now() + seconds(HOUR));
        while self.writes.is_empty() {
            assert!(self.now() < end, "no write came for an hour");
            self.tick(end);
        }
        self.now().since(start)
    }

    /// Goes to the next thing that happens by itself: the save in each second, or the time that the controller has
    /// asked for. It runs at no other time, so a timer that it forgets to set fails the test.
    fn tick(&mut self, end: Time) {
        let wake = |kit: &Self| kit.process.as_ref().and_then(|process| process.controller.next_wake());
        let save = self.now().next_second();
        self.cluster.now = wake(self).unwrap_or(end).min(end).min(save).max(self.now());
        if self.now() == save {
            self.save();
        }
        if wake(self).is_some_and(|wake| wake <= self.now()) {
            self.run();
        }
    }

    /// Runs the controller after each input, until it asks for nothing more.
    fn run(&mut self) {
        let began = self.now();
        for _ in 0..1_000_000 {
            let now = self.now();
            let Some(Process { controller, .. }) = &mut self.process else { return };
            self.inputs.pop_front().into_iter().for_each(|input| controller.handle(input, now));
            let (before, outputs) = (controller.work(), controller.run(now));
            self.longest_run = self.longest_run.max(controller.work() - before);
            let statuses = controller.publish(now, false);
            let is_due = controller.next_wake().is_some_and(|wake| wake <= now);
            outputs.into_iter().for_each(|output| self.answer(output));
            statuses.into_iter().for_each(|write| self.write_status(write));
            if self.inputs.is_empty() && !is_due {
                return;
            }
            self.cluster.now = now + if is_due { self.between_runs } else { Duration::ZERO };
            assert!(self.now().since(began) < seconds(10), "the controller never comes to rest");
        }
        panic!("the controller never comes to rest at {began}");
    }

    fn save(&mut self) {
        let Some(Process { controller, shards, .. }) = &mut self.process else { return };
        let (refused, saved) = self.ledger.save(controller, shards, self.cluster.now);
        if saved {
            controller.handle(Input::Saved, self.cluster.now);
        }
        if refused != Refused::default() {
            self.inputs.push_back(Input::NoRoom(refused));
            self.run();
        }
    }

    /// One watch for the cluster, or under Roles one for each namespace.
    fn watches(&self, resource: Resource) -> Vec<WatchId> {
        let scope = &self.settings.scope;
        let listed = scope.namespaces.iter().map(|name| Some(name.as_str().into()));
        listed
            .chain(scope.is_global().then_some(None))
            .map(|namespace| WatchId { resource, namespace })
            .collect()
    }

    fn decode(&self, id: Ref, json: &Value) -> Option<Object> {
        self.process.as_ref()?.decoder.object(id.resource, &json.to_string(), self.now()).unwrap()
    }

    /// Turns the cluster's changes into watch events.
    fn deliver_changes(&mut self) {
        for (id, json, deleted) in std::mem::take(&mut self.cluster.changes) {
            let mut watches = self.process.iter().flat_map(|process| &process.watches);
            let watch = watches.find(|watch| watch.resource == id.resource && watch.covers(id.namespace));
            let event = if deleted {
                let version = json["metadata"]["resourceVersion"].as_str().and_then(|text| text.parse().ok());
                Some(WatchEvent::Deleted { namespace: id.namespace.into(), name: id.name.into(), version })
            } else {
                self.decode(id, &json).map(WatchEvent::Applied)
            };
            self.inputs.extend(watch.cloned().zip(event).map(|(watch, event)| Input::Watch(watch, event)));
        }
    }
}

/// How most tests begin: the Secret `db`, whose `password` is `one`, a reader for each manifest, and lull running.
pub fn started<const N: usize>(settings: Settings, readers: [Manifest; N]) -> (Kit, Ref, [Ref; N]) {
    let mut kit = Kit::new();
    kit.settings = settings;
    let db = kit.create(secret("db", &[("password", "one")]));
    let readers = readers.map(|reader| kit.deploy(reader.env_from(db)));
    kit.start();
    (kit, db, readers)
}

/// `app`, with two pods, once for each common kind under each of the two strategies.
pub fn each_way() -> impl Iterator<Item = Manifest> {
    let kinds = || [deployment("app"), workload("StatefulSet", "app"), workload("DaemonSet", "app")];
    let under = move |strategy| kinds().map(|app| app.replicas(2).annotate("lull.dev/strategy", strategy));
    // A test that fails shows which one it had got to.
    ["template", "evict"]
        .into_iter()
        .flat_map(under)
        .inspect(|app| println!("{:?} {}", app.id, app.json["metadata"]))
}

/// `app`, whose restart for the password `value` has just begun.
#[track_caller]
pub fn restarting(settings: Settings, app: Manifest, value: &str) -> (Kit, Ref, Ref) {
    let (mut kit, db, [app]) = started(settings, [app]);
    kit.set(db, "password", value);
    kit.pass(5);
    kit.expect_begin(app);
    (kit, db, app)
}

/// The new pod of a restart that has just begun crash-loops, and lull says so.
#[track_caller]
pub fn crash(kit: &mut Kit, app: Ref) {
    kit.fail_pod(app, "CrashLoopBackOff");
    kit.pass(5);
    kit.expect_event(app, "RolloutStuck");
}

/// Flags under which no hold lasts long enough for a `RestartHeld` Event, for a test that is about something else.
pub fn no_hold_events() -> Settings {
    Settings { hold_notice: seconds(1000 * HOUR), ..Settings::default() }
}
