//! `lull doctor`: checks what can keep lull from doing its job.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::findings::{self, Finding, Grade};
use super::fleet_report::{Depth, FleetReport};
use super::instance::{self, Instance, Liveness};
use super::namespaces::Namespaces;
use super::page::{Cell, Format, Page, Tone};
use super::report::Report;
use super::rights::{self, Account, Served};
use super::rules::Rules;
use super::selection::Selection;
use super::session::{Error, Exit, Session};
use super::unowned;
use crate::cluster::api::{Api, allowed};
use crate::cluster::resources::Path;
use crate::model::{count, limits, list};
use crate::policy::selector;

#[derive(clap::Args)]
#[command(after_help = "Without -n, every namespace is checked. The exit code is 1 if a check fails.")]
pub struct Options {
    /// The controller's account [default: that of the Deployment named like the instance]
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = account)]
    service_account: Option<Account>,
    /// A document for programs
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

fn account(text: &str) -> Result<Account, &'static str> {
    let (namespace, name) = text.split_once('/').ok_or("write NAMESPACE/NAME, such as lull/lull")?;
    Ok(Account { namespace: namespace.into(), name: name.into() })
}

struct Doctor<'a> {
    session: &'a Session,
    api: &'a Api,
    findings: Vec<Finding>,
}

pub async fn run(session: &Session, options: Options) -> Result<Exit, Error> {
    let mut doctor = Doctor { session, api: &session.api, findings: Vec::new() };
    doctor.examine(options.service_account).await?;
    let mut page = Page::for_stdout();
    match options.output {
        Some(format) => page.document(format, &serde_json::json!({ "items": doctor.findings }))?,
        None => render(&mut page, &doctor.findings),
    }
    page.flush()?;
    let failed = doctor.findings.iter().any(|finding| finding.grade == Grade::Failed);
    Ok(if failed { Exit::Failure } else { Exit::Success })
}

pub fn render(page: &mut Page, findings: &[Finding]) {
    let row = |Finding { check, grade, detail }: &Finding| {
        let tone = match grade {
            Grade::Ok => Tone::Good,
            Grade::Unknown => Tone::Plain,
            Grade::Warning => Tone::Busy,
            Grade::Failed => Tone::Bad,
        };
        vec![Cell::new(grade, tone), Cell::plain(check), Cell::plain(detail)]
    };
    page.table(0, &findings.iter().map(row).collect::<Vec<_>>());
}

impl Doctor<'_> {
    fn note(&mut self, check: &'static str, grade: Grade, detail: impl ToString) {
        self.findings.push(Finding { check, grade, detail: detail.to_string() });
    }

    async fn examine(&mut self, account: Option<Account>) -> Result<(), Error> {
        let rules = Rules::load()?;
        let served = Served::discover(self.api, &rules).await.map_err(Error::during("discover the API"))?;
        let instances = self.ledgers().await?;
        for instance in &instances {
            self.controller(instance);
            self.controller_rights(instance, account.clone(), &rules, &served).await?;
        }
        let reports = self.workloads(&instances).await?;
        for instance in instances.iter().filter(|instance| !instance.settings.webhook_only) {
            let namespaces =
                Namespaces::of(self.api, instance, self.session.place.namespace.as_deref()).await?;
            self.findings.extend(findings::of_namespaces(instance, &namespaces, self.api.now()));
            self.findings
                .extend(unowned::check(self.api, instance, self.session.place.namespace.as_deref()).await?);
        }
        let installed = rules.resources().filter(|(group, plural, _)| served.has(group, plural));
        self.tools(&reports, installed.filter_map(|(.., tool)| tool).collect());
        self.reloader(&instances).await
    }

    async fn ledgers(&mut self) -> Result<Vec<Instance>, Error> {
        let locations = match instance::find(self.session).await {
            Err(error @ (Error::Ledger(_) | Error::Forbidden(_))) => {
                self.note("ledger", Grade::Failed, error);
                return Ok(Vec::new());
            }
            other => other?,
        };
        let (mut instances, flaws) = instance::read_all(self.api, &locations).await?;
        flaws.iter().for_each(|flaw| self.note("ledger", Grade::Failed, flaw));
        if let Some(namespace) = &self.session.place.namespace {
            instances.retain(|instance| instance.covers(namespace));
            if instances.is_empty() && flaws.is_empty() {
                let detail = format!("no lull has namespace {namespace} in its scope");
                self.note("controller", Grade::Failed, detail);
            }
        }
        Ok(instances)
    }

    fn controller(&mut self, instance: &Instance) {
        let Instance { settings, ledger, bytes, .. } = instance;
        let scope = &settings.scope;
        let reach = match &scope.namespace_selector {
            _ if !scope.is_global() => list(&scope.namespaces),
            Some(selector) => format!("namespaces with {selector}"),
            None => "all namespaces".into(),
        };
        let (grade, detail) = match instance.doubt() {
            Some(doubt) if instance.liveness == Liveness::Hidden => (Grade::Unknown, doubt),
            Some(doubt) => (Grade::Failed, doubt),
            None if settings.dry_run => {
                (Grade::Warning, format!("{instance} watches {reach} with --dry-run, and restarts nothing"))
            }
            None => (Grade::Ok, format!("{instance} is running, and watches {reach}")),
        };
        self.note("controller", grade, detail);
        for why in selector::contradictions(scope) {
            self.note("controller", Grade::Warning, format!("{instance} restarts nothing, since {why}"));
        }
        let room = limits::SHARDS * limits::SHARD_BYTES;
        let sources = count(ledger.sources.len(), "source");
        let size = format!("{instance} holds {sources} in {} of {} KiB", bytes.div_ceil(1024), room / 1024);
        if *bytes > room / 5 * 4 {
            self.note("ledger", Grade::Warning, format!("{size}; split the scope between two instances"));
        } else {
            self.note("ledger", Grade::Ok, size);
        }
    }

    async fn controller_rights(
        &mut self,
        instance: &Instance,
        given: Option<Account>,
        rules: &Rules,
        served: &Served,
    ) -> Result<(), Error> {
        let account = if given.is_some() { given } else { rights::account_of(self.api, instance).await? };
        let Some(account) = account else {
            let why = format!("found no account for {instance}; name it with --service-account");
            return self.own_rights(instance, why).await;
        };
        let mut findings = Vec::new();
        for (lack, mut needed) in rules.needed(&instance.settings, &instance.location) {
            needed.retain(|right| !served.lacks(&right.group, &right.resource));
            let missing = allowed(rights::missing(self.api, Some(&account), needed).await);
            let Some(missing) = missing.map_err(Error::during("review lull's permissions"))? else {
                let why = format!("you may not review the rights of account {account}");
                return self.own_rights(instance, why).await;
            };
            if !missing.is_empty() {
                let harm = lack.harm.map(|harm| format!(", so {harm}")).unwrap_or_default();
                let fix = "upgrade the chart with the values that lull runs with";
                let detail = format!("account {account} may not {}{harm}; {fix}", missing.join(", "));
                findings.push((if lack.optional { Grade::Warning } else { Grade::Failed }, detail));
            }
        }
        if findings.iter().all(|(grade, _)| *grade != Grade::Failed) {
            self.note("permissions", Grade::Ok, format!("account {account} has all that lull needs"));
        }
        findings.into_iter().for_each(|(grade, detail)| self.note("permissions", grade, detail));
        Ok(())
    }

    /// Says `why` the controller's rights are unknown, and checks the user's instead.
    async fn own_rights(&mut self, instance: &Instance, why: String) -> Result<(), Error> {
        self.note("permissions", Grade::Unknown, why);
        let (namespace, commands) = (self.session.namespace(), "status, explain and wait");
        let missing = rights::missing(self.api, None, rights::of_user(instance, namespace)).await;
        let (grade, detail) = match &missing.map_err(Error::during("review your permissions"))?[..] {
            [] => (Grade::Ok, format!("you have all that {commands} need in {namespace}")),
            missing => (Grade::Warning, format!("you may not {}, which {commands} need", list(missing))),
        };
        self.note("permissions", grade, detail);
        Ok(())
    }

    async fn workloads(&mut self, instances: &[Instance]) -> Result<Vec<Report>, Error> {
        if instances.is_empty() {
            return Ok(Vec::new());
        }
        let locations: Vec<_> = instances.iter().map(|instance| instance.location.clone()).collect();
        let selection =
            Selection::Listed { namespace: self.session.place.namespace.clone(), kind: None, labels: None };
        let FleetReport { reports, unwatched, gaps, .. } =
            match FleetReport::take(self.api, &locations, &selection, Depth::Needed).await {
                Err(error) if !error.may_pass() => {
                    self.note("workloads", Grade::Unknown, format!("{error}; name a namespace with -n"));
                    return Ok(Vec::new());
                }
                other => other?,
            };
        gaps.iter().for_each(|gap| self.note("workloads", Grade::Unknown, gap));
        self.findings.extend(findings::of_workloads(&reports));
        self.findings.extend(findings::of_mistakes(&unwatched));
        Ok(reports)
    }

    fn tools(&mut self, reports: &[Report], installed: BTreeSet<&str>) {
        let mut writers: BTreeMap<_, usize> = BTreeMap::new();
        for tool in reports.iter().filter_map(|report| report.plan.as_ref()?.tool) {
            *writers.entry(tool).or_default() += 1;
        }
        let installed = installed.iter().map(|tool| format!("{tool} is installed"));
        let writers =
            writers.iter().map(|(tool, number)| format!("{tool} deploys {}", count(*number, "workload")));
        let found = installed.chain(writers).collect::<Vec<_>>().join("; ");
        self.note("deploy tools", Grade::Ok, if found.is_empty() { "none found" } else { &found });
    }

    async fn reloader(&mut self, instances: &[Instance]) -> Result<(), Error> {
        let api = self.api;
        let search = async |namespace: Option<&str>| {
            let path = Path::collection("apps/v1", "deployments", namespace);
            let running =
                api.list(&path, false, |json| Ok(running_reloader(&serde_json::from_str(json)?))).await;
            allowed(running).map_err(Error::during("look for Reloader"))
        };
        let everywhere = search(None).await?;
        let (complete, mut running) = (everywhere.is_some(), everywhere.unwrap_or_default());
        let near = instances.iter().map(|instance| instance.location.namespace.as_str());
        let likely: BTreeSet<_> = near.chain(["reloader", self.session.namespace()]).collect();
        for namespace in likely.into_iter().filter(|_| !complete) {
            running.extend(search(Some(namespace)).await?.unwrap_or_default());
        }
        self.findings.push(findings::of_reloader(&running, complete, instances));
        Ok(())
    }
}

/// The name of a Deployment that runs Reloader's image, from whichever registry or mirror.
fn running_reloader(deployment: &Value) -> Option<String> {
    let is_reloader = |container: &Value| {
        let last = container["image"].as_str().and_then(|image| image.rsplit('/').next());
        matches!(last.and_then(|last| last.split([':', '@']).next()), Some("reloader" | "stakater-reloader"))
    };
    let (meta, spec) = (&deployment["metadata"], &deployment["spec"]);
    let runs =
        spec["replicas"] != 0 && spec["template"]["spec"]["containers"].as_array()?.iter().any(is_reloader);
    runs.then_some(format!("{}/{}", meta["namespace"].as_str()?, meta["name"].as_str()?))
}
