//! The `lull.dev/in-place` annotations. A tenant writes them, so they choose among fixed calls, and reach only what the
//! pod itself declares.

use std::collections::BTreeSet;
use std::fmt;

use crate::model::{Annotations, Call, Method, Name, Pod, Port, Reach, Settings, Signal, quote};
use crate::policy::annotation::{IN_PLACE, IN_PLACE_CONTAINER, IN_PLACE_VOLUMES, items};

const LONGEST: usize = 256;
const MOST_VOLUMES: usize = 64;
const FORMS: &str = "write watch, a call such as POST :9090/-/reload, or SIGHUP, SIGUSR1 or SIGUSR2";

/// How the app is told of new files.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum How {
    Watch,
    /// The port is a number or a name.
    Http {
        method: Method,
        port: Name,
        path: Name,
    },
    Signal(Signal),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InPlace {
    pub how: How,
    /// `None` is every volume.
    pub volumes: Option<BTreeSet<Name>>,
    pub container: Option<Name>,
}

impl How {
    /// `None` turns it off.
    pub fn parse(text: &str) -> Result<Option<Self>, String> {
        if text.len() > LONGEST {
            return Err(format!("it has more than {LONGEST} bytes; {FORMS}"));
        }
        let unknown = || format!("{} is not known; {FORMS}", quote(text));
        match text.split_whitespace().collect::<Vec<_>>()[..] {
            [] => Ok(None),
            [word] => match word.to_ascii_uppercase().as_str() {
                "FALSE" | "OFF" | "NO" => Ok(None),
                "WATCH" => Ok(Some(Self::Watch)),
                other => {
                    let signal = other.strip_prefix("SIG").unwrap_or(other).parse().map_err(|_| unknown())?;
                    Ok(Some(Self::Signal(signal)))
                }
            },
            [method, target] => Self::http(method.parse().map_err(|_| unknown())?, target).map(Some),
            _ => Err(unknown()),
        }
    }

    fn http(method: Method, target: &str) -> Result<Self, String> {
        let (port, path) = target.find('/').map_or((target, "/"), |at| target.split_at(at));
        let port = port.strip_prefix(':').unwrap_or(port);
        let is_name = port.contains(|c: char| c.is_ascii_lowercase())
            && port.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
        let port: Name = match port.parse::<u16>() {
            Ok(number @ 1..) => number.to_string().into(),
            _ if is_name => port.into(),
            _ => {
                return Err(format!(
                    "{} does not begin with a port; leave out any scheme and host, and write the number or name of \
                     a port of the pod, as in {method} :9090/-/reload",
                    quote(target)
                ));
            }
        };
        // The path is put behind the pod's own URL at the API server, which it must not be able to leave.
        let is_plain = path.chars().all(|c| c.is_ascii_alphanumeric() || "-._~/".contains(c));
        if !is_plain || path.contains("//") || path.contains("..") || path.split('/').any(|part| part == ".")
        {
            return Err(format!(
                "the path {} is refused; write only letters, digits and -._~ between single slashes, with no query and no ..",
                quote(path)
            ));
        }
        Ok(Self::Http { method, port, path: path.into() })
    }
}

impl fmt::Display for How {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Watch => f.write_str("watch"),
            Self::Http { method, port, path } => write!(f, "{method} :{port}{path}"),
            Self::Signal(signal) => write!(f, "SIG{signal}"),
        }
    }
}

impl InPlace {
    /// An error is a sentence with its fix. The workload is then restarted, as without the annotations.
    pub fn parse(annotations: &Annotations) -> Result<Option<Self>, String> {
        let given = |key| annotations.get(key).map(str::trim).filter(|value| !value.is_empty());
        let Some(how) = annotations.get(IN_PLACE) else {
            let stray = [IN_PLACE_VOLUMES, IN_PLACE_CONTAINER].into_iter().find(|key| given(key).is_some());
            return stray
                .map_or(Ok(None), |key| Err(format!("{key} does nothing without {IN_PLACE}; {FORMS}")));
        };
        let Some(how) = How::parse(how).map_err(|why| format!("{IN_PLACE}: {why}"))? else { return Ok(None) };
        let names = |list| items(list).flat_map(str::split_whitespace).take(MOST_VOLUMES + 1);
        let volumes = given(IN_PLACE_VOLUMES).map(|list| names(list).map(Name::from).collect::<Vec<_>>());
        if volumes.as_ref().is_some_and(|volumes| volumes.len() > MOST_VOLUMES) {
            return Err(format!(
                "{IN_PLACE_VOLUMES} names more than {MOST_VOLUMES} volumes; leave it out to mean all"
            ));
        }
        let (volumes, container) =
            (volumes.map(BTreeSet::from_iter), given(IN_PLACE_CONTAINER).map(Name::from));
        Ok(Some(Self { how, volumes, container }))
    }

    /// The right that it needs and lull has not been given, as a phrase.
    pub(crate) fn lacking_right(&self, settings: &Settings) -> Option<&'static str> {
        match self.how {
            How::Http { .. } if !settings.in_place_http => Some("lull was installed without inPlace.http"),
            How::Signal(_) if !settings.in_place_exec => Some("lull was installed without inPlace.exec"),
            _ => None,
        }
    }

    /// The container of a template that takes the call.
    pub(crate) fn container_in<'a>(&'a self, reach: &'a Reach) -> Option<&'a Name> {
        match &self.how {
            How::Watch => None,
            How::Http { port, .. } => declared(reach, port).map(|it| &it.container),
            How::Signal(_) => self
                .container
                .as_ref()
                .or(reach.containers.first())
                .filter(|it| reach.containers.contains(it)),
        }
    }

    /// The call for one pod, whose template has it go to `container`.
    pub(super) fn call(
        &self,
        Pod { name, reach, .. }: &Pod,
        container: Option<&Name>,
    ) -> Result<Call, String> {
        match &self.how {
            How::Watch => Ok(Call::Nothing),
            _ if reach.on_host => Err(format!("pod {name} has hostNetwork or hostPID")),
            How::Http { method, port, path } => {
                let declared =
                    declared(reach, port).ok_or_else(|| format!("pod {name} declares no TCP port {port}"))?;
                Ok(Call::Http { method: *method, port: declared.number, path: path.clone() })
            }
            How::Signal(_) if reach.shares_processes => {
                Err(format!("pod {name} has shareProcessNamespace, so its process 1 is not the app"))
            }
            How::Signal(signal) => match container.filter(|it| reach.containers.contains(it)) {
                Some(container) => Ok(Call::Signal { container: container.clone(), signal: *signal }),
                None => Err(format!(
                    "pod {name} has no container {}",
                    quote(self.container.as_ref().or(container).map_or("", |it| it))
                )),
            },
        }
    }
}

/// `port` is a number or a name.
fn declared<'a>(reach: &'a Reach, port: &Name) -> Option<&'a Port> {
    reach.ports.iter().find(|it| it.name.as_ref() == Some(port) || port.parse() == Ok(it.number))
}
