//! Cases in which timestamps, or lull's own view, make a stale pod look fresh.

mod late_commits;
mod late_reports;
mod late_sources;
mod many_namespaces;
mod node_clocks;
mod outages;
mod passing_sources;
mod unlisted_namespaces;
