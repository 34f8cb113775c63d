//! Ed25519 keys, with which a cache's entries are signed.

use std::fmt;
use std::io::Write;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result, anyhow};
use ring::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};

use crate::common::files::read_text;
use crate::common::serde_as_text;

const PUBLIC: &str = "ed25519:";
const SECRET: &str = "ed25519-secret:";

/// A key that checks signatures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PublicKey([u8; 32]);

impl PublicKey {
    /// Whether `signature` is this key's, of `message`.
    pub fn signed(&self, message: &[u8], signature: &[u8]) -> bool {
        UnparsedPublicKey::new(&ED25519, self.0).verify(message, signature).is_ok()
    }
}

/// The error must not quote the text, which may be a secret key.
fn digits(text: &str, prefix: &str) -> Result<[u8; 32]> {
    let digits = text.trim_start_matches('\u{feff}').trim().strip_prefix(prefix);
    digits
        .and_then(|it| hex::FromHex::from_hex(it).ok())
        .with_context(|| format!("expected `{prefix}` and 64 hexadecimal digits"))
}

impl FromStr for PublicKey {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        digits(text, PUBLIC).map(Self)
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PUBLIC}{}", hex::encode(self.0))
    }
}

serde_as_text!(PublicKey);

/// A key that signs.
pub struct SecretKey(Ed25519KeyPair);

impl FromStr for SecretKey {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        Ed25519KeyPair::from_seed_unchecked(&digits(text, SECRET)?).map(Self).map_err(|error| anyhow!("{error}"))
    }
}

impl SecretKey {
    /// Reads the key in `path`, if there is one.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        read_text(path)?
            .map(|text| text.parse().with_context(|| format!("cannot read the key in `{}`", path.display())))
            .transpose()
    }

    /// Writes a new key to `path`, for the user's eyes only. It never replaces one.
    pub fn create(path: &Path) -> Result<Self> {
        let seed: [u8; 32] = ring::rand::generate(&ring::rand::SystemRandom::new())
            .map_err(|_| anyhow!("the system gave no random bytes"))?
            .expose();
        let text = format!("{SECRET}{}\n", hex::encode(seed));
        let folder = path.parent().context("the key has no folder")?;
        fs_err::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist_noclobber(path)?;
        text.parse()
    }

    /// The key that checks its signatures.
    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.public_key().as_ref().try_into().expect("an Ed25519 key has 32 bytes"))
    }

    /// The signature of `message`.
    pub fn sign(&self, message: &[u8]) -> Vec<u8> {
        self.0.sign(message).as_ref().to_vec()
    }
}
