//! A Deployment's `Progressing` condition, reworded so that Helm 4 waits for the repair of a failed restart.
//!
//! The condition stays `False`, which is what alerts go by. It also stays the Deployment controller's, which overwrites it
//! at the next progress or the next template. So nothing is left behind if lull is gone by then.

use std::time::Duration;

use http::Method;
use serde_json::json;

use crate::cluster::api::{Api, Error};
use crate::cluster::resources::Path;
use crate::model::WorkloadId;

/// The controller puts its own reason back one deadline after `lastUpdateTime`. A deploy could meet the moment before lull
/// rewords it again, so that should be rare.
const LASTS: Duration = Duration::from_secs(24 * 3600);

pub(super) async fn reword(api: &Api, id: &WorkloadId, version: &str) -> Result<(), Error> {
    let condition = json!({
        "type": "Progressing",
        "reason": "ProgressDeadlineExceededOnConfig",
        "message": "A restart for changed config has run past the progress deadline. lull restarts the Deployment again \
                    when the config is corrected.",
        "lastUpdateTime": (api.now() + LASTS).floor().to_string(),
    });
    let patch =
        json!({ "metadata": { "resourceVersion": version }, "status": { "conditions": [condition] } });
    let path = Path::workload(id).join("status");
    api.write(Method::PATCH, &path, "application/strategic-merge-patch+json", &patch).await.map(drop)
}
