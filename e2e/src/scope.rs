//! The two ways to install lull, and a macro that runs a scenario under each.

/// What a scenario's lull watches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// The test's namespaces, under Roles.
    Namespaced,
    /// Every namespace, under a ClusterRole: the chart's default.
    ClusterWide,
}

/// Makes the tests `CASE::namespaced` and `CASE::cluster_wide` of each function that takes a [`Scope`].
///
/// Tests start in the order of their names. With the scope last, those that wait for a cluster of their own alternate
/// with those that do not.
#[macro_export]
macro_rules! in_both_scopes {
    ($($case:ident),* $(,)?) => {$(
        mod $case {
            #[test]
            fn namespaced() {
                super::$case($crate::Scope::Namespaced)
            }

            #[test]
            fn cluster_wide() {
                super::$case($crate::Scope::ClusterWide)
            }
        }
    )*};
}
