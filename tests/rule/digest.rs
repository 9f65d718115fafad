//! The keyed digests that stand for values in a history.

use hmac::{Hmac, KeyInit, Mac};
use lull::model::Key;
use sha2::Sha256;

#[test]
fn digests_depend_on_the_key_and_on_where_parts_end() {
    let digest = |key: u8, a: &str, b: &str| Key::new(&[key; 32]).hasher("t").part(a).part(b).finish();
    assert_eq!(digest(1, "ab", "c"), digest(1, "ab", "c"));
    assert_ne!(digest(1, "ab", "c"), digest(2, "ab", "c"));
    assert_ne!(digest(1, "ab", "c"), digest(1, "a", "bc"));
}

#[test]
fn the_padded_key_gives_standard_hmac() {
    let mut standard = Hmac::<Sha256>::new_from_slice(&[7; 32]).unwrap();
    standard.update(b"\0\0\0\0\0\0\0\x01t");
    assert_eq!(Key::new(&[7; 32]).hasher("t").finish_hex(), hex::encode(standard.finalize().into_bytes()));
}
