//! Cuts a list's JSON into its items as it arrives, so that only one of them is held at a time. No I/O.
//!
//! It follows strings and brackets, and leaves all other checks to whoever parses an item or the envelope.

use kube::core::ListMeta;

/// How the envelope ends just before the items begin.
const BEFORE_ITEMS: [&[u8]; 2] = [br#"{"items":["#, br#","items":["#];
/// The list's object, and in it the array.
const ITEM_DEPTH: usize = 2;

#[derive(Default)]
pub struct Splitter {
    /// All of the list but its items.
    envelope: Vec<u8>,
    item: Vec<u8>,
    /// `item` has been handed out.
    is_whole: bool,
    depth: usize,
    in_items: bool,
    in_string: bool,
    /// The last byte was a backslash that escapes the next.
    escaped: bool,
}

impl Splitter {
    /// Takes in bytes until an item is whole or they run out. Returns how many it took.
    pub fn feed(&mut self, bytes: &[u8]) -> usize {
        if std::mem::take(&mut self.is_whole) {
            self.item.clear();
        }
        let mut rest = bytes;
        while let [first, ..] = *rest
            && !self.is_whole
        {
            let taken = if self.in_string { self.string(rest) } else { self.structure(first) };
            rest = &rest[taken..];
        }
        bytes.len() - rest.len()
    }

    /// The item that the last [`Self::feed`] completed.
    pub fn item(&self) -> Option<&[u8]> {
        self.is_whole.then_some(&self.item)
    }

    /// The list's own metadata, which may follow its items. It is an error if the list was cut short.
    pub fn finish(&self) -> serde_json::Result<ListMeta> {
        #[derive(Default, serde::Deserialize)]
        #[serde(default)]
        struct Envelope {
            metadata: ListMeta,
            /// Anything left here was not handed out, and must not pass for an empty list.
            #[serde(rename = "items")]
            _items: Option<[(); 0]>,
        }
        Ok(serde_json::from_slice::<Envelope>(&self.envelope)?.metadata)
    }

    fn target(&mut self) -> &mut Vec<u8> {
        if self.in_items { &mut self.item } else { &mut self.envelope }
    }

    /// Takes a string up to its next quote or backslash.
    fn string(&mut self, bytes: &[u8]) -> usize {
        let taken = if std::mem::take(&mut self.escaped) {
            1
        } else if let Some(at) = memchr::memchr2(b'"', b'\\', bytes) {
            self.escaped = bytes[at] == b'\\';
            self.in_string = self.escaped;
            at + 1
        } else {
            bytes.len()
        };
        self.target().extend_from_slice(&bytes[..taken]);
        taken
    }

    /// Takes one byte outside any string.
    fn structure(&mut self, byte: u8) -> usize {
        let between_items = self.in_items && self.depth == ITEM_DEPTH;
        match byte {
            b' ' | b'\n' | b'\r' | b'\t' => return 1,
            b',' if between_items => {
                self.is_whole = true;
                return 1;
            }
            b'"' => self.in_string = true,
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => {
                self.depth = self.depth.saturating_sub(1);
                if between_items {
                    (self.in_items, self.is_whole) = (false, !self.item.is_empty());
                }
            }
            _ => {}
        }
        self.target().push(byte);
        if byte == b'[' && self.depth == ITEM_DEPTH {
            self.in_items = BEFORE_ITEMS.iter().any(|end| self.envelope.ends_with(end));
        }
        1
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn split(text: &str, chunk: usize) -> serde_json::Result<(Vec<Value>, ListMeta)> {
        let (mut splitter, mut items) = (Splitter::default(), Vec::new());
        for mut bytes in text.as_bytes().chunks(chunk) {
            while !bytes.is_empty() {
                bytes = &bytes[splitter.feed(bytes)..];
                items.extend(splitter.item().map(serde_json::from_slice::<Value>).transpose()?);
            }
        }
        Ok((items, splitter.finish()?))
    }

    fn any_json() -> impl Strategy<Value = Value> {
        let text = || prop_oneof![r#"["\\\[\]{},: \né]{0,6}"#, Just("items".to_owned())];
        let leaf =
            prop_oneof![Just(Value::Null), any::<i32>().prop_map(Value::from), text().prop_map(Value::from)];
        leaf.prop_recursive(3, 16, 4, move |inner| {
            let list = prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from);
            prop_oneof![list, prop::collection::vec((text(), inner), 0..4).prop_map(Value::from_iter)]
        })
    }

    proptest! {
        #[test]
        fn the_items_are_the_same_wherever_the_bytes_are_cut(
            items in prop::collection::vec(any_json(), 0..4), other in any_json(), chunk in 1..40_usize,
        ) {
            let list = json!({"a": other, "items": items, "metadata": {"continue": "next"}, "z\"items": [1]});
            let built_in = format!(r#"{{"metadata":{{"continue":"next"}},"items":{}}}"#, list["items"]);
            for text in [list.to_string(), format!("{list:#}\n"), built_in] {
                let (found, metadata) = split(&text, chunk).unwrap();
                prop_assert_eq!((&found, metadata.continue_.as_deref()), (&items, Some("next")));
            }
        }
    }

    #[test]
    fn a_list_that_is_cut_short_anywhere_or_is_no_list_is_an_error() {
        let list = r#"{"metadata":{"resourceVersion":"7"},"items":[{"a":"]}"},{"b":[1]}]}"#;
        assert!((0..list.len()).all(|end| split(&list[..end], 5).is_err()));
        for odd in ["<html>", r#"{"items":{"a":1}}"#, r#"{"\u0069tems":[{}]}"#, r#"{"items":[{}}}"#, "]]}"] {
            assert!(split(odd, 5).is_err(), "{odd}");
        }
        assert_eq!(split(r#"{"items":null}"#, 5).unwrap().0.len(), 0);
    }

    #[test]
    fn only_one_item_is_held_however_many_come_at_once() {
        let item = json!({"data": "x".repeat(1000)});
        let (text, mut splitter) = (json!({"items": vec![item; 100]}).to_string(), Splitter::default());
        let mut bytes = text.as_bytes();
        while !bytes.is_empty() {
            bytes = &bytes[splitter.feed(bytes)..];
        }
        assert!(splitter.item.capacity() + splitter.envelope.capacity() < 3000);
    }
}
