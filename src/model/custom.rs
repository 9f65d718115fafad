//! The kinds that `--operators` and `--custom-kinds` add. The ledger's settings hold them, which is how the commands
//! come to know them.

use serde::{Deserialize, Serialize};

use super::common::is_default;
use super::kind::{KindRow, PodsRow, WorkloadKind, api_group};
use super::operated::{Habits, OperatedRow, Way};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CustomKind {
    pub api_version: String,
    pub kind: String,
    pub resource: String,
    pub restart: Way,
    #[serde(default, skip_serializing_if = "is_default")]
    pub key: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub value: String,
}

impl CustomKind {
    /// Whether an object or an ownerReference is of this kind, in any version.
    pub fn is(&self, api_version: &str, kind: &str) -> bool {
        self.kind == kind && api_group(&self.api_version) == api_group(api_version)
    }

    /// Gives each of the kinds its row, unless it has one. `None` means that there is no room.
    pub fn register(all: &[Self]) -> Option<Vec<WorkloadKind>> {
        let register = |own: &Self| {
            let is_shared = WorkloadKind::is_built_in(&own.kind)
                || all.iter().any(|other| other != own && other.kind.eq_ignore_ascii_case(&own.kind));
            let name = if is_shared {
                format!("{}.{}", own.kind, api_group(&own.api_version))
            } else {
                own.kind.clone()
            };
            WorkloadKind::from_name(&name).or_else(|| WorkloadKind::register(own.row(&name)))
        };
        all.iter().map(register).collect()
    }

    pub fn habits(&self) -> &'static Habits {
        Habits::of(api_group(&self.api_version), &self.kind)
    }

    fn row(&self, name: &str) -> KindRow {
        // A row lasts as long as the process.
        let keep = |text: &str| -> &'static str { text.to_owned().leak() };
        let habits = self.habits();
        KindRow {
            name: keep(name),
            short_name: habits.short_name,
            api: keep(&self.api_version),
            plural: keep(&self.resource),
            by_default: false,
            pods: Some(PodsRow { exact_status: false, ..PodsRow::USUAL }),
            operated: Some(OperatedRow {
                way: self.restart,
                key: keep(&self.key),
                value: keep(&self.value),
                habits,
            }),
            ..KindRow::USUAL
        }
    }
}
