//! Prints a script as the code that builds it, to be pasted into a test under `pinned`.

use std::fmt;

use lull::model::UpdateStyle;

use crate::script::{App, Deploy, Op, Script, Setup, Step};

/// The fields that differ from their defaults, each followed by a comma. It does not compile if one is left out.
macro_rules! set_fields {
    ($value:expr, $type:ident { $($field:ident),* } $(but $other:ident)?) => {{
        let ($type { $($field,)* $($other: _)? }, plain) = ($value, $type::default());
        let field = |name, value: &dyn fmt::Debug| format!("{name}: {value:?}, ");
        [$((*$field != plain.$field).then(|| field(stringify!($field), $field))),*]
            .into_iter()
            .flatten()
            .collect::<String>()
    }};
}

impl fmt::Display for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let setup = set_fields!(&self.setup, Setup {
            helm, standby, evict, lull_first, immutable, debounce_ms, reload_on_create, skews_ms, late_source,
            source_selector, namespace_selector, soak_ms, crash_loops, in_place, patterns, notifies, ledger_bytes
        } but apps);
        let app = |App { replicas, style, reads }: &App| match style {
            UpdateStyle::Rolling { surge, unavailable } => {
                format!("app({replicas}, rolling({surge}, {unavailable}), {reads:?})")
            }
            _ => format!("app({replicas}, {style:?}, {reads:?})"),
        };
        let apps = self.setup.apps.iter().map(app).collect::<Vec<_>>().join(", ");
        writeln!(
            f,
            "keeps(Script::of({}, Setup {{ {setup}apps: vec![{apps}], ..default() }}, &[",
            self.seed
        )?;
        for Step { after_ms, op, salt } in &self.steps {
            if let Op::Deploy(deploy) = op {
                let fields = set_fields!(
                    deploy,
                    Deploy { rollback, value, image, read, relabel, hook_ms, force, wait, atomic, post_hook }
                );
                writeln!(f, "    ({after_ms}, Deploy(Deploy {{ {fields}..default() }}), {salt}),")?;
            } else {
                writeln!(f, "    ({after_ms}, {op:?}, {salt}),")?;
            }
        }
        write!(f, "]));")
    }
}
