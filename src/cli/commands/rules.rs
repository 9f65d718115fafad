//! The rights that the controller needs, read from the file from which the chart makes its roles. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::session::Error;
use crate::cluster::location::StateLocation;
use crate::cluster::scope;
use crate::model::{CustomKind, Settings, Way, api_group};

const RIGHTS: &str = include_str!("../../../deploy/chart/files/rights.yaml");
const CLUSTER_WIDE: &str = "clusterWide";

/// One verb on one resource.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Right {
    /// `None` is all namespaces.
    pub namespace: Option<String>,
    pub group: String,
    /// With its subresource after a slash.
    pub resource: String,
    pub name: Option<String>,
    pub verb: String,
}

pub type Rights = BTreeSet<Right>;

/// What the lack of a right costs.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lack {
    pub optional: bool,
    /// Completes "the account may not ..., so".
    pub harm: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Place {
    Watched,
    Owner,
    Own,
}

/// Which of the listed kinds a rule is repeated for.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Each {
    CustomKind,
    AnnotateOwner,
}

/// An entry of the file, which explains the fields.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Rule {
    #[serde(rename = "why")]
    _why: String,
    #[serde(rename = "in")]
    places: Option<Vec<Place>>,
    each: Option<Each>,
    group: String,
    resources: Vec<String>,
    verbs: Vec<String>,
    writes: Vec<String>,
    names: Vec<String>,
    when: Vec<String>,
    unless: Vec<String>,
    without: Option<String>,
    optional: bool,
    tool: Option<String>,
}

impl Rule {
    fn repeated(&self, kinds: &[CustomKind]) -> Vec<Self> {
        let Some(each) = self.each else { return vec![self.clone()] };
        let kinds =
            kinds.iter().filter(|kind| each == Each::CustomKind || kind.restart == Way::AnnotateOwner);
        let rule = |kind: &CustomKind| Self {
            group: api_group(&kind.api_version).into(),
            resources: vec![kind.resource.clone()],
            ..self.clone()
        };
        kinds.map(rule).collect()
    }

    fn is_in(&self, place: Place) -> bool {
        self.places.as_deref().unwrap_or(&[Place::Watched]).contains(&place)
    }

    /// The first shard stands for all, since they are granted together.
    fn rights(&self, namespace: Option<&str>, instance: &str, dry_run: bool) -> Rights {
        let fill = |name: &String| {
            let name = name.replace("{instance}", instance).replace("{shard}", "0");
            Some(name.replace("{namespace}", namespace.unwrap_or_default()))
        };
        let names: Vec<_> =
            self.names.iter().map(fill).chain(self.names.is_empty().then_some(None)).collect();
        let mut rights = Rights::new();
        for verb in self.verbs.iter().chain(self.writes.iter().filter(|_| !dry_run)) {
            for resource in &self.resources {
                rights.extend(names.iter().map(|name| Right {
                    namespace: namespace.map(Into::into),
                    group: self.group.clone(),
                    resource: resource.clone(),
                    name: name.clone(),
                    verb: verb.clone(),
                }));
            }
        }
        rights
    }
}

pub struct Rules(Vec<Rule>);

impl Rules {
    pub fn load() -> Result<Self, Error> {
        let rules = serde_saphyr::from_str(RIGHTS);
        rules
            .map(Self)
            .map_err(|error| Error::Refused(format!("this build's list of rights is bad: {error}")))
    }

    /// Each resource as its group and plural, with the deploy tool that it belongs to.
    pub fn resources(&self) -> impl Iterator<Item = (&str, &str, Option<&str>)> {
        self.0.iter().flat_map(|rule| {
            rule.resources
                .iter()
                .map(|resource| (rule.group.as_str(), plural(resource), rule.tool.as_deref()))
        })
    }

    /// What an instance needs, whether or not the cluster has those resources.
    pub fn needed(&self, settings: &Settings, location: &StateLocation) -> BTreeMap<Lack, Rights> {
        let scope = &settings.scope;
        let mut facts: BTreeSet<_> = scope::resources(settings).iter().map(ToString::to_string).collect();
        facts.extend(scope.is_global().then(|| CLUSTER_WIDE.into()));
        facts.extend(settings.in_place_http.then(|| "inPlaceHttp".into()));
        facts.extend(settings.in_place_exec.then(|| "inPlaceExec".into()));
        let watched = scope.namespaces.iter().map(|name| Some(name.as_str()));
        let watched = watched.chain(scope.is_global().then_some(None)).map(|name| (Place::Watched, name));
        let owners = scope.owner_namespaces.iter().filter(|_| !scope.is_global() && !settings.webhook_only);
        let owners = owners.map(|name| (Place::Owner, Some(name.as_str())));
        // An instance that only posts to a webhook reads its sources, and Namespaces if it selects them.
        let is_used = |right: &Right| {
            !settings.webhook_only
                || facts.contains(&right.resource)
                || (right.resource == "namespaces" && scope.namespace_selector.is_some())
        };
        let rules: Vec<_> = self.0.iter().flat_map(|rule| rule.repeated(&scope.custom_kinds)).collect();
        let mut needed: BTreeMap<_, Rights> = BTreeMap::new();
        for (place, namespace) in watched.chain(owners).chain([(Place::Own, Some(&*location.namespace))]) {
            for rule in rules.iter().filter(|rule| rule.is_in(place)) {
                let holds = |fact| facts.contains(fact);
                if rule.when.iter().all(holds) && !rule.unless.iter().any(holds) {
                    let rights = rule.rights(namespace, &location.instance, settings.dry_run).into_iter();
                    let lack = Lack { optional: rule.optional, harm: rule.without.clone() };
                    needed
                        .entry(lack)
                        .or_default()
                        .extend(rights.filter(|it| place == Place::Own || is_used(it)));
                }
            }
        }
        needed
    }
}

/// A resource without its subresource.
pub fn plural(resource: &str) -> &str {
    resource.split_once('/').map_or(resource, |(plural, _)| plural)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{SourceKind, WorkloadKind};
    use crate::protocol::Resource;

    fn needed(settings: &Settings, optional: bool) -> Vec<String> {
        let location = StateLocation { namespace: "ops".into(), instance: "lull".into() };
        let all = Rules::load().unwrap().needed(settings, &location);
        let rights = all.into_iter().filter(|(lack, _)| lack.optional == optional).flat_map(|(_, it)| it);
        let line = |Right { namespace, resource, name, verb, .. }| {
            let name = name.map(|name: String| format!("/{name}")).unwrap_or_default();
            format!("{verb} {resource}{name} in {}", namespace.unwrap_or("all".into()))
        };
        rights.map(line).collect()
    }

    fn everything() -> Settings {
        let mut settings = Settings::default();
        settings.scope.sources.push(SourceKind::SecretProviderClass);
        settings.scope.workloads.push(WorkloadKind::ROLLOUT);
        settings
    }

    #[test]
    fn every_rule_has_a_reason_and_names_only_facts_that_the_chart_knows() {
        let chart = include_str!("../../../deploy/chart/templates/_rules.tpl");
        for rule in Rules::load().unwrap().0 {
            assert!(
                !rule._why.is_empty() && (!rule.optional || rule.without.is_some()),
                "{:?}",
                rule.resources
            );
            for fact in rule.when.iter().chain(&rule.unless) {
                assert!(chart.contains(&format!("\"{fact}\"")), "{fact}");
            }
        }
    }

    #[test]
    fn all_that_is_watched_may_be_listed_and_watched() {
        for resource in scope::resources(&everything()) {
            let rights = needed(&everything(), resource == Resource::Statuses);
            for verb in ["list", "watch"] {
                assert!(rights.contains(&format!("{verb} {resource} in all")), "{verb} {resource}");
            }
        }
    }

    #[test]
    fn the_rights_follow_the_scope_a_dry_run_and_a_webhook() {
        let mut settings = everything();
        (settings.scope.namespaces, settings.scope.owner_namespaces) =
            (vec!["shop".into()], vec!["flux".into()]);
        let rights = needed(&settings, false);
        for right in
            ["get namespaces/shop in shop", "get buckets in flux", "update configmaps/lull-ledger-0 in ops"]
        {
            assert!(rights.contains(&right.into()), "{right}");
        }
        assert!(!rights.iter().any(|right| right.ends_with(" all") || right == "list deployments in flux"));
        assert!(needed(&settings, true).contains(&"patch deployments/status in shop".into()));

        let in_shop = |settings: &Settings| {
            let all = [needed(settings, false), needed(settings, true)].concat();
            Vec::from_iter(all.into_iter().filter(|right| right.ends_with(" shop")))
        };
        let trial = in_shop(&Settings { dry_run: true, ..settings.clone() });
        assert!(!trial.iter().any(|right| right.starts_with("patch") || right.starts_with("delete")));
        let relay = in_shop(&Settings { webhook_only: true, ..settings });
        assert!(relay.iter().all(|right| right.contains(" secret") || right.contains(" configmaps")));
        assert!(relay.contains(&"watch secrets in shop".into()));
    }
}
