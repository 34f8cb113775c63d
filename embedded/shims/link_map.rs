//! What the loader tells about each object it has mapped.

use core::ffi::c_char;

use crate::bare::{AT_FDCWD, IS_X86, bytes, syscall};

const READLINKAT: usize = if IS_X86 { 267 } else { 78 };
const DT_STRTAB: isize = 5;
const DT_RPATH: isize = 15;
const DT_RUNPATH: isize = 29;
const DT_FLAGS: isize = 30;
const DF_STATIC_TLS: usize = 0x10;
const PT_TLS: u32 = 7;

/// Room for the running program's real path.
pub struct Program([u8; 4096]);

impl Program {
    pub const UNREAD: Self = Self([0; 4096]);

    /// The path. A NUL follows it.
    pub fn path(&mut self) -> &[u8] {
        let link = c"/proc/self/exe".as_ptr() as usize;
        // SAFETY: the call writes within the buffer, and leaves its last byte alone.
        let length = unsafe { syscall(READLINKAT, [AT_FDCWD, link, self.0.as_mut_ptr() as usize, self.0.len() - 1]) };
        self.0.get(..length as usize).unwrap_or_default()
    }
}

/// The public part of glibc's `struct link_map`. Only the loader makes one, so its pointers are valid.
#[repr(C)]
pub struct LinkMap {
    base: usize,
    name: *const c_char,
    dynamic: *const [isize; 2],
    next: *const LinkMap,
    previous: *const LinkMap,
}

impl LinkMap {
    /// Every object in this one's namespace, the program first.
    pub fn all(&self) -> impl Iterator<Item = &Self> {
        // SAFETY: the loader holds its lock, so the list is whole.
        let first = core::iter::successors(Some(self), |map| unsafe { map.previous.as_ref() }).last();
        // SAFETY: likewise.
        core::iter::successors(first, |map| unsafe { map.next.as_ref() })
    }

    fn value(&self, tag: isize) -> Option<usize> {
        // SAFETY: a dynamic section ends in a zero tag, past which nothing is read.
        let entries = (0..).map_while(|at| unsafe { self.dynamic.as_ref().map(|_| *self.dynamic.add(at)) });
        entries.take_while(|entry| entry[0] != 0).find(|entry| entry[0] == tag).map(|entry| entry[1] as usize)
    }

    fn string(&self, tag: isize) -> Option<&[u8]> {
        let table = self.value(DT_STRTAB)?;
        // The loader relocates this address, except in a read-only dynamic section.
        let table = if table < self.base { table + self.base } else { table };
        // SAFETY: the tag's value is the offset of a C string in the mapped table.
        Some(unsafe { bytes((table + self.value(tag)?) as *const c_char) })
    }

    /// The folders that are searched for its own needs alone.
    pub fn runpath(&self) -> Option<&[u8]> {
        self.string(DT_RUNPATH)
    }

    /// The folders that are also searched for the needs of what it loads. A RUNPATH cancels them.
    pub fn rpath(&self) -> Option<&[u8]> {
        self.string(DT_RPATH).filter(|_| self.runpath().is_none())
    }

    /// What `$ORIGIN` means for it.
    pub fn origin<'a>(&'a self, program: &'a mut Program) -> &'a [u8] {
        // SAFETY: the name is a C string that lasts as long as the map.
        let path = match unsafe { bytes(self.name) } {
            [] => program.path(),
            path => path,
        };
        let end = path.iter().rposition(|&byte| byte == b'/');
        end.and_then(|end| path.get(..end)).unwrap_or(b".")
    }

    /// The static thread-local storage that it needs, if it is a library.
    pub fn static_tls(&self) -> usize {
        let is_library = self.base != 0 && !self.previous.is_null();
        if !is_library || self.value(DT_FLAGS).is_none_or(|flags| flags & DF_STATIC_TLS == 0) {
            return 0;
        }
        // SAFETY: a library's first segment maps its headers at its base. The offsets are those of 64-bit ELF.
        unsafe {
            let word = |address: usize| *(address as *const usize);
            let first = self.base + word(self.base + 32);
            let count = *((self.base + 56) as *const u16);
            let mut headers = (0..usize::from(count)).map(|index| first + 56 * index);
            headers
                .find(|&header| *(header as *const u32) == PT_TLS)
                .map_or(0, |header| word(header + 40) + word(header + 48))
        }
    }
}
