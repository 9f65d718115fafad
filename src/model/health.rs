//! What is wrong with a pod, and with a workload that a restart has broken.

use std::fmt;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};

use super::common::{Name, is_default};
use super::time::Time;

/// Why a pod is not serving. These fixed words are all that lull repeats of a pod's status, since its messages can
/// quote what a container printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumString, VariantArray)]
pub enum Symptom {
    // The gravest comes first.
    /// The app has answered a reload in place with an error.
    ReloadRefused,
    CrashLoopBackOff,
    CreateContainerConfigError,
    CreateContainerError,
    RunContainerError,
    /// A container started again during a soak.
    Restarted,
    InvalidImageName,
    ImagePullBackOff,
    ErrImagePull,
    Unschedulable,
    NotReady,
    /// No pod of the new revision shows a fault, as when a quota keeps them from being created.
    NoProgress,
    /// The workload's controller has given the rollout up, and gone back to the pods from before.
    Aborted,
}

impl Symptom {
    /// Whether waiting for the progress deadline would only delay the news.
    pub fn is_fatal(self) -> bool {
        self <= Self::RunContainerError
    }
}

/// A pod's gravest symptom, with the container that has it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fault {
    pub symptom: Symptom,
    pub container: Option<Name>,
}

/// A restart of lull's has failed, and the workload has not been fresh and ready since.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trouble {
    pub since: Time,
    #[serde(default, skip_serializing_if = "is_default")]
    pub pod: Option<Name>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub container: Option<Name>,
    /// A [`Symptom`], as text so that a ledger with a further one still opens.
    pub reason: Name,
}

impl Trouble {
    pub(crate) fn is(&self, symptom: Symptom) -> bool {
        self.reason.parse() == Ok(symptom)
    }
}

/// `container app of pod web-5d4f-x2k9 is in CrashLoopBackOff`.
impl fmt::Display for Trouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(pod) = &self.pod else {
            let what = if self.is(Symptom::Aborted) { "was aborted" } else { "has made no progress" };
            return write!(f, "its rollout {what}");
        };
        if let Some(container) = &self.container {
            write!(f, "container {container} of ")?;
        }
        match self.reason.parse() {
            Ok(Symptom::ReloadRefused) => write!(f, "pod {pod} has refused the new config"),
            Ok(Symptom::NotReady) => write!(f, "pod {pod} is not ready"),
            Ok(Symptom::Restarted) => write!(f, "pod {pod} has restarted"),
            Ok(Symptom::Unschedulable) => write!(f, "pod {pod} is Unschedulable"),
            _ => write!(f, "pod {pod} is in {}", self.reason),
        }
    }
}
