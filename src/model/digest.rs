//! Keyed digests: the only form in which lull keeps a value.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use sha2::Sha256;

/// The first 64 bits of an HMAC-SHA-256. Without the key it says nothing about the value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(pub u64);

impl Digest {
    /// Stands for a value that is no longer known, and so differs from every real one.
    pub const UNKNOWN: Self = Self(0);
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !serializer.is_human_readable() {
            return self.0.to_be_bytes().serialize(serializer);
        }
        serializer.serialize_str(&STANDARD_NO_PAD.encode(self.0.to_be_bytes()))
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return Deserialize::deserialize(deserializer).map(u64::from_be_bytes).map(Self);
        }
        let bytes = STANDARD_NO_PAD.decode(String::deserialize(deserializer)?).map_err(de::Error::custom)?;
        let bytes = bytes.try_into().map_err(|_| de::Error::custom("a digest has 8 bytes"))?;
        Ok(Self(u64::from_be_bytes(bytes)))
    }
}

/// The HMAC key. It has no `Debug` on purpose.
#[derive(Clone)]
pub struct Key(Hmac<Sha256>);

impl Key {
    /// The length of a key in bytes.
    pub const LENGTH: usize = 32;

    pub fn new(bytes: &[u8; Self::LENGTH]) -> Self {
        // HMAC pads a short key with zeros to the block size, and the padded form cannot be refused.
        let mut block = [0; 64];
        block[..Self::LENGTH].copy_from_slice(bytes);
        Self(Hmac::new(&block.into()))
    }

    /// Starts a digest. Digests made for different purposes never agree.
    pub fn hasher(&self, purpose: &str) -> Hasher {
        Hasher(self.0.clone()).part(purpose)
    }

    /// Tells one key from another, so that a ledger is never read with the wrong one.
    pub fn fingerprint(&self) -> Digest {
        self.hasher("fingerprint").finish()
    }
}

/// A digest in the making.
#[derive(Clone)]
pub struct Hasher(Hmac<Sha256>);

impl Hasher {
    /// Adds one part. Its length goes in too, so parts cannot run into each other.
    #[must_use]
    pub fn part(mut self, bytes: impl AsRef<[u8]>) -> Self {
        let bytes = bytes.as_ref();
        self.0.update(&(bytes.len() as u64).to_be_bytes());
        self.0.update(bytes);
        self
    }

    pub fn finish(self) -> Digest {
        let full = self.0.finalize().into_bytes();
        Digest(full.iter().take(8).fold(0, |sum, byte| sum << 8 | u64::from(*byte)).max(1))
    }

    /// The whole HMAC in hexadecimal.
    pub fn finish_hex(self) -> String {
        hex::encode(self.0.finalize().into_bytes())
    }
}
