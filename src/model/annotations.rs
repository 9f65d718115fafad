//! The annotations that lull keeps of an object.

use super::common::Name;

/// The annotations of one object that could be meant for lull.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Annotations {
    pairs: Box<[(Name, Name)]>,
    /// The keys of its labels that look like such annotations.
    pub labels: Box<[Name]>,
}

impl Annotations {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find(|(name, _)| *name == key).map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.pairs.iter().map(|(key, value)| (&**key, &**value))
    }

    #[must_use]
    pub fn with_labels<'a>(self, keys: impl Iterator<Item = &'a str>) -> Self {
        Self { labels: keys.map(Name::from).collect(), ..self }
    }

    pub fn is_empty(&self) -> bool {
        self.pairs.is_empty() && self.labels.is_empty()
    }
}

impl<K: Into<Name>, V: Into<Name>> FromIterator<(K, V)> for Annotations {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let pairs = pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        Self { pairs, labels: Box::default() }
    }
}
