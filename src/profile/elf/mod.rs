//! The libraries that composing a prefix makes or adapts. The store's objects keep their bytes.

pub mod floor;
mod newer_functions;
pub mod older_glibc;
pub mod stub;

use anyhow::{Context, Result};
use object::LittleEndian;
use object::elf::FileHeader64;
use object::pod::{Pod, bytes_of};

type Header = FileHeader64<LittleEndian>;
const ENDIAN: LittleEndian = LittleEndian;

/// Changes to a file that keep its size. They are gathered while it is parsed, and made afterwards.
struct Edits {
    /// The address of the file's first byte.
    start: usize,
    changes: Vec<(usize, Vec<u8>)>,
}

impl Edits {
    fn of(file: &[u8]) -> Self {
        Self { start: file.as_ptr().addr(), changes: Vec::new() }
    }

    /// Changes `record`, which lies in the file.
    fn change<T: Pod>(&mut self, record: &T, change: impl FnOnce(&mut T)) {
        let mut new = *record;
        change(&mut new);
        self.changes.push((std::ptr::from_ref(record).addr().wrapping_sub(self.start), bytes_of(&new).to_vec()));
    }

    fn apply(self, file: &mut [u8]) -> Result<()> {
        for (offset, bytes) in self.changes {
            let place = file.get_mut(offset..).and_then(|rest| rest.get_mut(..bytes.len()));
            place.context("a record lies outside its file")?.copy_from_slice(&bytes);
        }
        Ok(())
    }
}
