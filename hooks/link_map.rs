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

static mut PROGRAM: [u8; 4096] = [0; 4096];

/// The running program's real path. A NUL follows it.
pub unsafe fn program() -> &'static [u8] {
    unsafe {
        let link = c"/proc/self/exe".as_ptr() as usize;
        let length = syscall(READLINKAT, [AT_FDCWD, link, PROGRAM.as_mut_ptr() as usize, PROGRAM.len() - 1]);
        PROGRAM.get(..length as usize).unwrap_or_default()
    }
}

/// The public part of glibc's `struct link_map`.
#[repr(C)]
pub struct LinkMap {
    base: usize,
    name: *const c_char,
    dynamic: *const [isize; 2],
    next: *const LinkMap,
    previous: *const LinkMap,
}

impl LinkMap {
    /// Every object in this one's namespace.
    pub unsafe fn all(&self) -> impl Iterator<Item = &Self> {
        let first = core::iter::successors(Some(self), |map| unsafe { map.previous.as_ref() }).last();
        core::iter::successors(first, |map| unsafe { map.next.as_ref() })
    }

    unsafe fn value(&self, tag: isize) -> Option<usize> {
        let entries = (0..).map_while(|at| unsafe { self.dynamic.as_ref().map(|_| *self.dynamic.add(at)) });
        entries.take_while(|entry| entry[0] != 0).find(|entry| entry[0] == tag).map(|entry| entry[1] as usize)
    }

    /// Its RUNPATH or RPATH.
    pub unsafe fn search_path(&self) -> &[u8] {
        unsafe {
            let offset = self.value(DT_RUNPATH).or(self.value(DT_RPATH));
            let (Some(table), Some(offset)) = (self.value(DT_STRTAB), offset) else { return &[] };
            // The loader relocates this address, except in a read-only dynamic section.
            let table = if table < self.base { table + self.base } else { table };
            bytes((table + offset) as *const c_char)
        }
    }

    /// What `$ORIGIN` means for it.
    pub unsafe fn origin(&self) -> &[u8] {
        let path = match unsafe { bytes(self.name) } {
            [] => unsafe { program() },
            path => path,
        };
        let end = path.iter().rposition(|&byte| byte == b'/');
        end.and_then(|end| path.get(..end)).unwrap_or(b".")
    }

    /// The static thread-local storage that it needs, if it is a library.
    pub unsafe fn static_tls(&self) -> usize {
        unsafe {
            let is_library = self.base != 0 && !self.previous.is_null();
            if !is_library || self.value(DT_FLAGS).is_none_or(|flags| flags & DF_STATIC_TLS == 0) {
                return 0;
            }
            // The offsets are those of ELF's 64-bit file header and program headers.
            let word = |address: usize| *(address as *const usize);
            let (headers, count) = (self.base + word(self.base + 32), *((self.base + 56) as *const u16));
            let mut headers = (0..usize::from(count)).map(|index| headers + 56 * index);
            headers
                .find(|&header| *(header as *const u32) == PT_TLS)
                .map_or(0, |header| word(header + 40) + word(header + 48))
        }
    }
}
