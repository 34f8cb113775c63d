//! Puts a prefix's real location where conda's build left a placeholder.

use anyhow::Result;
use memchr::{memchr, memmem};

use crate::common::error::refuse;
use crate::unpack::listing::Placeholder;

/// Old kernels read only this much of a `#!` line.
const MAX_SHEBANG: usize = 127;

/// `bytes` with each placeholder replaced by `location`.
pub fn fill(bytes: &[u8], placeholder: &Placeholder, location: &str) -> Result<Vec<u8>> {
    let old = placeholder.text.as_bytes();
    if !placeholder.binary {
        return Ok(fill_text(bytes, &placeholder.text, location));
    }
    if location.len() > old.len() {
        refuse!("it has room for a path of {} bytes, and `{location}` is longer", old.len(); "give `GPUSTORE_HOME` a shorter path");
    }
    // Each C string that holds it gets shorter and is padded, so that nothing after it moves.
    let mut filled = bytes.to_vec();
    let mut done = 0;
    while let Some(start) = memmem::find(&bytes[done..], old).map(|at| done + at) {
        done = memchr(0, &bytes[start + old.len()..]).map_or(bytes.len(), |at| start + old.len() + at);
        let mut string = replace(&bytes[start..done], old, location.as_bytes());
        string.resize(done - start, 0);
        filled[start..done].copy_from_slice(&string);
    }
    Ok(filled)
}

fn fill_text(bytes: &[u8], old: &str, location: &str) -> Vec<u8> {
    let (first, rest) = bytes.split_at(memchr(b'\n', bytes).unwrap_or(bytes.len()));
    let interpreter =
        std::str::from_utf8(first).ok().and_then(|line| line.strip_prefix("#!")?.trim_start().strip_prefix(old));
    match interpreter {
        // The kernel would cut such a line short, so the program is found on `PATH` instead.
        Some(tail) if location.contains(' ') || location.len() + tail.len() + 2 > MAX_SHEBANG => {
            let program = tail.split_whitespace().next().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
            [format!("#!/usr/bin/env {program}").into_bytes(), replace(rest, old.as_bytes(), location.as_bytes())]
                .concat()
        }
        _ => replace(bytes, old.as_bytes(), location.as_bytes()),
    }
}

fn replace(bytes: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let mut replaced = Vec::with_capacity(bytes.len());
    let mut done = 0;
    for at in memmem::find_iter(bytes, old) {
        replaced.extend_from_slice(&bytes[done..at]);
        replaced.extend_from_slice(new);
        done = at + old.len();
    }
    replaced.extend_from_slice(&bytes[done..]);
    replaced
}
