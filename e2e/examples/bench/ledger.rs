//! How much room lull's ledger takes, which is what limits one instance.

use std::collections::BTreeMap;

use lull_e2e::*;

/// The number and the bytes of the entries of each sort, and the number of ConfigMaps.
fn sorts(api: &Api) -> (BTreeMap<String, (usize, usize)>, usize) {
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
    (sorts, shards.len())
}

pub fn count(api: &Api, sort: &str) -> usize {
    sorts(api).0.get(sort).map_or(0, |(count, _)| *count)
}

/// The number of entries of each sort, and their mean size.
pub fn describe(api: &Api) -> String {
    let (sorts, shards) = sorts(api);
    let sorts: Vec<_> = sorts
        .iter()
        .map(|(sort, (count, bytes))| format!("{count} {sort} entries of {} bytes", bytes / count))
        .collect();
    format!("{} in {shards} ConfigMaps", sorts.join(" and "))
}
