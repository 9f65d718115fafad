//! The two kinds of object that can carry a freeze, and the commands' writes to them.

use std::fmt;
use std::time::Duration;

use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::session::{Error, annotate};
use crate::cluster::api::{self, Api};
use crate::cluster::lease::{self, Behind};
use crate::cluster::location::StateLocation;
use crate::cluster::resources::Path;
use crate::model::{Name, Time};
use crate::policy::annotation::{FREEZE_EXCEPT, items};
use crate::policy::freeze::{Freeze, Term};
use crate::protocol::Resource;

const FIELD_MANAGER: &str = "lull-freeze";
const POLL: Duration = Duration::from_millis(250);
/// The Lease is renewed every two seconds, and a failover takes fifteen.
pub const PATIENCE: Duration = Duration::from_secs(20);
/// The API server tells its time in whole seconds, and an edit takes a moment to reach lull.
pub const MARGIN: Duration = Duration::from_secs(1);
/// lull writes its Lease about once a second, so a conditional write seldom loses twice.
const ATTEMPTS: usize = 5;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Freezable {
    Namespace(Name),
    /// An instance's Lease.
    Instance(StateLocation),
}

impl fmt::Display for Freezable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Namespace(name) => write!(f, "namespace {name}"),
            Self::Instance(StateLocation { namespace, instance }) => {
                write!(f, "instance {namespace}/{instance}")
            }
        }
    }
}

impl Serialize for Freezable {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A freeze in force.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Frozen {
    pub of: Freezable,
    #[serde(serialize_with = "rfc_3339")]
    pub until: Option<Time>,
}

fn rfc_3339<S: Serializer>(time: &Option<Time>, serializer: S) -> Result<S::Ok, S::Error> {
    time.map(|time| time.to_string()).serialize(serializer)
}

impl fmt::Display for Frozen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.until {
            Some(end) => write!(f, "{} is frozen until {end}", self.of),
            None => write!(f, "{} is frozen with no end", self.of),
        }
    }
}

impl Frozen {
    /// The command that lifts it.
    pub fn lift(&self) -> String {
        match &self.of {
            Freezable::Namespace(name) => format!("lull unfreeze -n {name}"),
            Freezable::Instance(_) => "lull unfreeze -A".into(),
        }
    }
}

impl Freezable {
    pub fn frozen(self, freeze: &Freeze, now: Time) -> Option<Frozen> {
        let until = if let Term::Until(end) = freeze.at(now)? { Some(*end) } else { None };
        Some(Frozen { of: self, until })
    }

    fn path(&self) -> Path {
        match self {
            Self::Namespace(name) => Path::of(Resource::Namespaces, None).join(name),
            Self::Instance(location) => location.lease(),
        }
    }

    /// The object, as kubectl's arguments.
    pub fn for_kubectl(&self) -> String {
        match self {
            Self::Namespace(name) => format!("namespace {name}"),
            Self::Instance(StateLocation { namespace, instance }) => {
                format!("lease {instance} -n {namespace}")
            }
        }
    }

    /// Sets annotations, or with null removes them. Returns the object as written.
    pub async fn annotate(&self, api: &Api, verb: &str, annotations: Value) -> Result<Value, Error> {
        let written = annotate(api, &self.path(), FIELD_MANAGER, json!({ "annotations": annotations })).await;
        written.map_err(|error| self.refusal(verb, error))
    }

    /// Adds or removes one entry of `lull.dev/freeze-except`, and leaves other people's. Returns the object as written.
    pub async fn set_pass(&self, api: &Api, pass: &str, present: bool) -> Result<Value, Error> {
        let attempt = async || {
            let metadata = api.get_value(&self.path()).await?["metadata"].take();
            let standing = items(metadata["annotations"][FREEZE_EXCEPT].as_str().unwrap_or_default());
            let passes: Vec<_> = standing.filter(|it| *it != pass).chain(present.then_some(pass)).collect();
            let annotations = json!({ FREEZE_EXCEPT: (!passes.is_empty()).then(|| passes.join(",")) });
            let patch = json!({ "resourceVersion": metadata["resourceVersion"], "annotations": annotations });
            annotate(api, &self.path(), FIELD_MANAGER, patch).await
        };
        let mut result = attempt().await;
        for _ in 1..ATTEMPTS {
            if result.as_ref().is_err_and(|error| error.code() == Some(409)) {
                result = attempt().await;
            }
        }
        let verb = if present { "pass the freeze of" } else { "take the pass off" };
        result.map_err(|error| self.refusal(verb, error))
    }

    fn refusal(&self, verb: &str, error: api::Error) -> Error {
        if error.code() != Some(403) {
            return Error::during(format!("{verb} {self}"))(error);
        }
        let object = self.for_kubectl();
        Error::Refused(format!("cannot {verb} {self}: {error}; ask for the right to get and patch {object}"))
    }

    /// Waits until the instance at `by` has seen a write that has just given `written`. Returns whether it has.
    pub async fn is_seen(&self, api: &Api, by: &StateLocation, written: &Value) -> bool {
        let start = api.now() + MARGIN;
        let shows_it = |lease: &Value| match self {
            Self::Namespace(_) => {
                lease::watermark(lease).is_some_and(|mark| mark.at >= start)
                    && !Behind::on(lease).hides_namespaces()
            }
            // lull's writes are conditional, so any later one follows a read of this.
            Self::Instance(_) => {
                lease["spec"] != written["spec"] || lease::watermark(lease) != lease::watermark(written)
            }
        };
        let poll = async {
            while !api.get_value(&by.lease()).await.is_ok_and(|lease| shows_it(&lease)) {
                sleep(POLL).await;
            }
        };
        timeout(PATIENCE, poll).await.is_ok()
    }
}
