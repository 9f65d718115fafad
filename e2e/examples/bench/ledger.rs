//! How much room lull's ledger takes, which is what limits one instance.

use std::collections::BTreeMap;

use lull_e2e::*;

/// The number of entries of each sort, and their mean size.
pub fn describe(api: &Api) -> String {
    let shards = api.in_namespace("lull").list(CONFIG_MAP, "lull.dev/instance");
    let mut sorts = BTreeMap::<String, (usize, usize)>::new();
    for shard in &shards {
        let document: Value = serde_json::from_str(text(&shard["data"]["ledger.json"])).expect("a ledger");
        for (name, entry) in document["entries"].as_object().expect("entries") {
            let (count, bytes) = sorts.entry(name.split('/').next().unwrap_or_default().into()).or_default();
            *count += 1;
            *bytes += name.len() + entry.to_string().len() + r#""":,"#.len();
        }
    }
    let sorts: Vec<_> = sorts
        .iter()
        .map(|(sort, (count, bytes))| format!("{count} {sort} entries of {} bytes", bytes / count))
        .collect();
    format!("{} in {} ConfigMaps", sorts.join(" and "), shards.len())
}
