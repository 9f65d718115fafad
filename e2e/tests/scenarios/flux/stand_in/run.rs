//! What a run of either controller does: report on its object, apply others, and wait for their health.

use super::*;

/// Each method that returns `None` does so because the test is over.
pub(super) struct Run<'a> {
    pub world: &'a World,
    pub object: &'a Object,
    /// The object as the run found it, with the status that it has set since.
    pub seen: Value,
}

impl<'a> Run<'a> {
    pub fn new(world: &'a World, object: &'a Object) -> Self {
        Self { world, object, seen: world.api.get(object) }
    }

    /// `kustomize` or `helm`.
    fn tool(&self) -> &'static str {
        self.object.kind.api_version.split('.').next().unwrap()
    }

    pub fn api(&self) -> Api {
        self.world.api.as_manager(&format!("{}-controller", self.tool()))
    }

    pub fn set(&mut self, name: &str, status: &str, reason: &str, message: &str) -> &mut Self {
        let old = condition(&self.seen, name);
        let is_same = old["status"] == status && old["reason"] == reason && old["message"] == message;
        let new = json!({
            "type": name,
            "status": status,
            "reason": reason,
            "message": message,
            "lastTransitionTime": if is_same { old["lastTransitionTime"].clone() } else { json!(now()) },
            "observedGeneration": self.seen["metadata"]["generation"],
        });
        self.replace(name, Some(new))
    }

    pub fn remove(&mut self, name: &str) -> &mut Self {
        self.replace(name, None)
    }

    fn replace(&mut self, name: &str, new: Option<Value>) -> &mut Self {
        let others = items(&self.seen["status"]["conditions"]).iter().filter(|it| it["type"] != name);
        self.seen["status"]["conditions"] = others.cloned().chain(new).collect();
        self
    }

    pub fn progress(&mut self, message: &str) -> &mut Self {
        self.set("Reconciling", "True", "Progressing", message)
    }

    pub fn report(&self) -> Option<()> {
        let path = format!("{}/status", self.object.path());
        self.world.until(|| valve::lets_pass(&path, false))?;
        self.api().request(Verb::MergePatch, &path, &json!({"status": self.seen["status"]}));
        Some(())
    }

    pub fn succeed(&mut self, reason: &str) -> Option<()> {
        self.set("Ready", "True", reason, "Done").report()?;
        self.remove("Reconciling").report()?;
        let metadata = self.seen["metadata"].clone();
        self.seen["status"]["observedGeneration"] = metadata["generation"].clone();
        self.seen["status"]["lastHandledReconcileAt"] = metadata["annotations"][REQUESTED_AT].clone();
        self.report()
    }

    /// Labels a manifest as this object's.
    pub fn claim(&self, manifest: Manifest) -> Manifest {
        let key = |part| format!("{}.toolkit.fluxcd.io/{part}", self.tool());
        manifest.label(&key("name"), &self.object.name).label(&key("namespace"), &self.object.namespace)
    }

    pub fn apply(&self, manifest: &Manifest, dry_run: bool) -> Option<Result<Value, ApiError>> {
        let path = Object::of(&manifest.0).path();
        self.world.until(|| valve::lets_pass(&path, dry_run))?;
        let query = if dry_run { "?dryRun=All" } else { "" };
        Some(self.api().try_request(Verb::Apply, &format!("{path}{query}"), &manifest.0))
    }

    /// Applies config first, and the rest after it.
    pub fn apply_all(&self, manifests: &[Manifest]) -> Option<()> {
        let mut ordered: Vec<_> = manifests.iter().collect();
        ordered.sort_by_key(|manifest| ![SECRET, CONFIG_MAP].contains(&Kind::of(&manifest.0)));
        ordered
            .into_iter()
            .try_for_each(|manifest| self.apply(manifest, false).map(|written| drop(written.unwrap())))
    }

    /// Says whether all turned healthy. Both controllers give up at the first object that kstatus calls failed.
    pub fn wait_healthy(&self, manifests: &[Manifest]) -> Option<bool> {
        let has_failed = |object: &Object| {
            object.kind == DEPLOYMENT && {
                let seen = self.world.api.get(object);
                seen["status"]["observedGeneration"] == seen["metadata"]["generation"]
                    && condition(&seen, "Progressing")["reason"] == "ProgressDeadlineExceeded"
            }
        };
        let is_healthy = |object: &Object| match object.kind {
            DEPLOYMENT => {
                let seen = self.world.api.get(object);
                let status = &seen["status"];
                let counts = ["replicas", "updatedReplicas", "availableReplicas"];
                status["observedGeneration"] == seen["metadata"]["generation"]
                    && counts.iter().all(|count| status[count] == seen["spec"]["replicas"])
            }
            STATEFUL_SET | DAEMON_SET => {
                let seen = self.world.api.get(object);
                let status = &seen["status"];
                let (wanted, counts) = match object.kind {
                    DAEMON_SET => {
                        (&status["desiredNumberScheduled"], ["updatedNumberScheduled", "numberReady"])
                    }
                    _ => (&seen["spec"]["replicas"], ["updatedReplicas", "readyReplicas"]),
                };
                status["observedGeneration"] == seen["metadata"]["generation"]
                    && counts.iter().all(|count| status[count] == *wanted)
            }
            HELM_RELEASE => is_ready(&self.world.api.get(object)),
            _ => true,
        };
        let objects: Vec<_> = manifests.iter().map(|manifest| Object::of(&manifest.0)).collect();
        let mut failed = false;
        self.world.until(|| {
            failed = objects.iter().any(has_failed);
            failed || objects.iter().all(is_healthy)
        })?;
        Some(!failed)
    }
}
