//! Log lines on standard error, as text or JSON. Only lull's own are written: the client libraries can log whole
//! responses, and no flag or variable turns them on.

use std::fmt;

use serde_json::Value;
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::util::SubscriberInitExt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    /// One object a line, with Reloader's keys `time`, `level` and `msg`.
    Json,
}

pub(crate) fn init(format: Format, level: LevelFilter) {
    let lines = tracing_subscriber::fmt::layer().event_format(format).with_writer(std::io::stderr);
    let _ =
        tracing_subscriber::registry().with(lines).with(Targets::new().with_target("lull", level)).try_init();
}

#[derive(Default)]
struct Fields {
    message: String,
    others: Vec<(&'static str, String)>,
}

impl tracing::field::Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "message" => self.message = value.into(),
            name => self.others.push((name, value.into())),
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N>
    for Format
{
    fn format_event(&self, _: &FmtContext<'_, S, N>, mut out: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        let mut fields = Fields::default();
        event.record(&mut fields);
        let (time, level) = (format!("{:.3}", jiff::Timestamp::now()), event.metadata().level());
        match self {
            Self::Json => {
                let level = level.as_str().to_ascii_lowercase().replace("warn", "warning");
                write!(out, r#"{{"time":"{time}","level":"{level}","msg":{}"#, Value::from(fields.message))?;
                for (name, value) in fields.others {
                    write!(out, r#","{name}":{}"#, Value::from(value))?;
                }
                writeln!(out, "}}")
            }
            Self::Text => {
                // Text from the cluster must not be able to forge a line or move a terminal's cursor.
                write!(out, "{time} {level:5} {}", fields.message.replace(char::is_control, " "))?;
                for (name, value) in fields.others {
                    let plain = !value.is_empty()
                        && value.chars().all(|c| c.is_ascii_graphic() && c != '"' && c != '=');
                    if plain { write!(out, " {name}={value}") } else { write!(out, " {name}={value:?}") }?;
                }
                writeln!(out)
            }
        }
    }
}
