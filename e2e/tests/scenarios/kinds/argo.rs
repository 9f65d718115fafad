//! A stand-in for Argo Rollouts' controller 1.9: canary weights and pauses, blue-green, aborts, `restartAt` and
//! `workloadRef`. It runs no analysis, routes no traffic, and has no deadline of its own.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::*;

const HASH: &str = "rollouts-pod-template-hash";
const REVISION: &str = "rollout.argoproj.io/revision";

pub fn reconcile(api: &Api, rollout: &Value) -> Result<(), ApiError> {
    let (api, mut rollout) = (&api.as_manager("rollouts-controller"), rollout.clone());
    let (template, selector, lender) = resolve(api, &rollout)?;
    let mut hasher = DefaultHasher::new();
    template.to_string().hash(&mut hasher);
    let hash = format!("{:08x}", hasher.finish() as u32);

    let mut sets = owned(api, REPLICA_SET, &rollout);
    if sets.iter().all(|set| set["metadata"]["labels"][HASH] != hash) {
        let labels = json!({HASH: hash});
        let set = manifest(REPLICA_SET, &format!("{}-{hash}", text(&rollout["metadata"]["name"])))
            .merge(json!({"metadata": {"labels": template["metadata"]["labels"]}}))
            .merge(json!({"spec": {"replicas": 0, "selector": selector, "template": template}}))
            .merge(json!({"spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}}));
        sets.push(create_owned(api, &rollout, set.label(HASH, &hash))?);
    }
    // It numbers each revision by an update of the whole Rollout, which is how the template gets its spelling.
    let is_new = rollout["status"]["currentPodHash"] != hash;
    if is_new {
        let revision = text(&rollout["metadata"]["annotations"][REVISION]).parse().unwrap_or(0) + 1;
        rollout["metadata"]["annotations"][REVISION] = revision.to_string().into();
        if lender.is_none() {
            rollout["spec"]["template"] = template;
        }
        rollout = api.try_request(Verb::Put, &Object::of(&rollout).path(), &rollout)?;
    }

    let status =
        Manifest(json!({})).merge(rollout["status"].as_object().cloned().unwrap_or_default().into()).0;
    let mut pass = Pass { api, spec: &rollout["spec"], sets, hash, status };
    if is_new {
        pass.reset();
    } else if !pass.restart()? {
        pass.advance()?;
    }
    pass.count();
    pass.status["observedGeneration"] = rollout["metadata"]["generation"].to_string().into();
    if let Some(generation) = lender {
        pass.status["workloadObservedGeneration"] = generation.to_string().into();
    }
    write_status(api, &rollout, pass.status)
}

/// The template as Go prints it, the selector, and the generation of the object that lends them, if one does.
fn resolve(api: &Api, rollout: &Value) -> Result<(Value, Value, Option<u64>), ApiError> {
    let (spec, reference) = (&rollout["spec"], &rollout["spec"]["workloadRef"]);
    let get = || {
        api.try_request(
            Verb::Get,
            &api.object(Kind::of(reference), text(&reference["name"])).path(),
            &Value::Null,
        )
    };
    let lender = reference.is_object().then(get).transpose()?;
    let holder = lender.as_ref().map_or(spec, |lender| lender.get("spec").unwrap_or(lender));
    let mut template = holder["template"].clone();
    template["metadata"].as_object_mut().unwrap().retain(|_, value| *value != json!({}));
    for container in template["spec"]["containers"].as_array_mut().unwrap() {
        let container = container.as_object_mut().unwrap();
        container.retain(|_, value| *value != json!([]) && *value != false);
        let resources = container.entry("resources").or_insert(json!({}));
        if let Some(cpu) = resources.pointer_mut("/limits/cpu")
            && let Some(cores) = cpu.as_f64()
        {
            *cpu = format!("{}m", cores * 1000.0).into();
        }
    }
    let selector = spec.get("selector").unwrap_or(&holder["selector"]).clone();
    Ok((template, selector, lender.map(|lender| number(&lender["metadata"]["generation"]))))
}

struct Pass<'a> {
    api: &'a Api,
    spec: &'a Value,
    sets: Vec<Value>,
    hash: String,
    status: Value,
}

impl Pass<'_> {
    fn steps(&self) -> &[Value] {
        items(&self.spec["strategy"]["canary"]["steps"])
    }

    /// The sum of a field of the ReplicaSets' status, for one hash or for all.
    fn sum(&self, hash: Option<&str>, field: &str) -> u64 {
        let sets =
            self.sets.iter().filter(|set| hash.is_none_or(|hash| set["metadata"]["labels"][HASH] == hash));
        sets.map(|set| number(&set["status"][field])).sum()
    }

    fn clear(&mut self, fields: &[&str]) {
        self.status.as_object_mut().unwrap().retain(|field, _| !fields.contains(&field.as_str()));
    }

    /// A new template ends a pause, an abort, and also a restart that has yet to finish.
    fn reset(&mut self) {
        self.clear(&["pauseConditions", "controllerPause", "abort"]);
        let is_stable = self.status["stableRS"] == self.hash;
        self.status["currentStepIndex"] = if is_stable { self.steps().len() } else { 0 }.into();
        self.status["currentPodHash"] = self.hash.clone().into();
        if let Some(at) = self.spec.get("restartAt") {
            self.status["restartedAt"] = at.clone();
        }
    }

    /// Evicts one pod that is older than `restartAt`, paused or not, if all are available. Says whether it did.
    fn restart(&mut self) -> Result<bool, ApiError> {
        let at = &self.spec["restartAt"];
        if *at == self.status["restartedAt"]
            || text(at).parse().ok().is_none_or(|at: Timestamp| at > Timestamp::now())
        {
            return Ok(false);
        }
        let pods: Vec<_> = self.sets.iter().flat_map(|set| owned(self.api, POD, set)).collect();
        let Some(old) = pods.iter().find(|pod| text(&pod["metadata"]["creationTimestamp"]) < text(at)) else {
            self.status["restartedAt"] = at.clone();
            return Ok(false);
        };
        let wanted: u64 = self.sets.iter().map(|set| number(&set["spec"]["replicas"])).sum();
        let may = pods.iter().filter(|pod| is_ready(pod)).count() as u64 >= wanted;
        if may {
            self.api.try_request(Verb::Delete, &Object::of(old).path(), &Value::Null)?;
        }
        Ok(may)
    }

    /// Scales the ReplicaSets for the present step, and takes the next one if they are there.
    fn advance(&mut self) -> Result<(), ApiError> {
        let (replicas, blue_green) = (number(&self.spec["replicas"]), &self.spec["strategy"]["blueGreen"]);
        let stable = self.status["stableRS"].as_str().unwrap_or(&self.hash).to_owned();
        let (is_aborted, is_promoted) = (self.status["abort"] == true, stable == self.hash);
        if self.spec["paused"] == true {
            return Ok(());
        }
        let index = number(&self.status["currentStepIndex"]) as usize;
        let step = self.steps().get(index).cloned();
        let weight = match step {
            _ if is_promoted => 100,
            _ if is_aborted => 0,
            Some(_) => {
                self.steps()[..=index].iter().rev().find_map(|step| step["setWeight"].as_u64()).unwrap_or(0)
            }
            None => 100,
        };
        let (new, up) = ((replicas * weight).div_ceil(100), self.sum(Some(&self.hash), "availableReplicas"));
        let old = if blue_green.is_null() { (replicas * (100 - weight)).div_ceil(100) } else { replicas };
        for set in &self.sets {
            let wanted = match text(&set["metadata"]["labels"][HASH]) {
                hash if hash == self.hash => new,
                hash if hash == stable => old.max(replicas.saturating_sub(up)),
                _ => 0,
            };
            scale(self.api, set, wanted)?;
        }
        let has_arrived = up == new && (is_promoted || self.sum(Some(&stable), "availableReplicas") == old);
        let reason = if blue_green.is_null() { "CanaryPauseStep" } else { "BlueGreenPause" };
        let pauses =
            step.as_ref().map_or(blue_green["autoPromotionEnabled"] == false, |it| it["pause"].is_object());
        if is_promoted {
            (self.status["stableRS"], self.status["currentStepIndex"]) =
                (stable.into(), self.steps().len().into());
        } else if is_aborted {
            self.clear(&["pauseConditions", "controllerPause"]);
            self.status["currentStepIndex"] = 0.into();
        } else if has_arrived && pauses && self.status["controllerPause"] != true {
            self.status["pauseConditions"] =
                json!([{"reason": reason, "startTime": Timestamp::now().to_string()}]);
            self.status["controllerPause"] = true.into();
        } else if has_arrived && items(&self.status["pauseConditions"]).is_empty() {
            self.clear(&["controllerPause"]);
            match step {
                Some(_) => self.status["currentStepIndex"] = (index + 1).into(),
                None => self.status["stableRS"] = self.hash.clone().into(),
            }
        }
        Ok(())
    }

    fn count(&mut self) {
        // Under blue-green, only the pods that get the traffic count as available.
        let active =
            self.status["stableRS"].as_str().filter(|_| self.spec["strategy"]["blueGreen"].is_object());
        let counts = [
            ("replicas", self.sum(None, "replicas")),
            ("updatedReplicas", self.sum(Some(&self.hash), "replicas")),
            ("availableReplicas", self.sum(active, "availableReplicas")),
        ];
        let is_whole = counts.iter().all(|(_, count)| self.spec["replicas"] == *count);
        let status = &mut self.status;
        counts.into_iter().for_each(|(field, count)| status[field] = count.into());
        let phase = match () {
            () if status["abort"] == true => "Degraded",
            () if self.spec["paused"] == true || !items(&status["pauseConditions"]).is_empty() => "Paused",
            () if is_whole
                && status["stableRS"] == self.hash
                && status["restartedAt"] == self.spec["restartAt"] =>
            {
                "Healthy"
            }
            () => "Progressing",
        };
        status["phase"] = phase.into();
    }
}
