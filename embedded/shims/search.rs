//! Ranks a profile's libraries below a program's own and above the host's.
//!
//! The order becomes: RPATH, `LD_LIBRARY_PATH`, RUNPATH, `GPUSTORE_LIBRARY_PATH`, the host's, `GPUSTORE_FALLBACK_PATH`.
//!
//! The loader records a library by its true path, which `$ORIGIN`, `dladdr` and debuggers need, only if the name is
//! replaced before its own search begins. So that search is foreseen here.

use core::ffi::c_char;
use core::ptr::{self, null};

use crate::bare::{AT_FDCWD, CLOSE, IS_X86, List, OPENAT, Text, after, before, rows, same, syscall, write};
use crate::link_map::{LinkMap, Program};

const READ: usize = if IS_X86 { 0 } else { 63 };
const LSEEK: usize = if IS_X86 { 8 } else { 62 };
const FROM_DRIVER: &[u8] = include_bytes!("../../manifests/data/unstubbed.txt");
/// Where a loader looks when its cache has nothing.
const DEFAULT_FOLDERS: &[u8] = if IS_X86 {
    b"/lib/x86_64-linux-gnu:/usr/lib/x86_64-linux-gnu:/lib64:/usr/lib64"
} else {
    b"/lib/aarch64-linux-gnu:/usr/lib/aarch64-linux-gnu:/lib64:/usr/lib64"
};
const MAX_OBJECTS: usize = 4096;

pub struct Search {
    // Copied at start-up, since programs may overwrite their environment.
    first: Text,
    fallback: Text,
    users: Text,
    slim_stubs: Text,
    /// The last path that was tried. The loader reads it before it calls again.
    path: Text,
    program: Program,
    cache: [u8; 16384],
    /// Each object, and the one that it was loaded for.
    loaded_for: [[*const LinkMap; 2]; MAX_OBJECTS],
    objects: usize,
    last_requester: *const LinkMap,
    has_explained: bool,
}

fn folders(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|&byte| byte == b':').filter(|folder| !folder.is_empty())
}

fn find(path: &mut Text, list: &[u8], name: &[u8]) -> Option<*const c_char> {
    folders(list).find_map(|folder| path.existing(&[folder, b"/", name]))
}

impl Search {
    pub const UNPREPARED: Self = Self {
        first: Text::EMPTY,
        fallback: Text::EMPTY,
        users: Text::EMPTY,
        slim_stubs: Text::EMPTY,
        path: Text::EMPTY,
        program: Program::UNREAD,
        cache: [0; 16384],
        loaded_for: [[null(); 2]; MAX_OBJECTS],
        objects: 0,
        last_requester: null(),
        has_explained: false,
    };

    pub fn prepare(&mut self, environment: List) {
        let read = |name: &[u8], place: &mut Text| place.set(&[environment.value(name).unwrap_or_default()]);
        read(b"GPUSTORE_LIBRARY_PATH=", &mut self.first);
        read(b"GPUSTORE_FALLBACK_PATH=", &mut self.fallback);
        read(b"GPUSTORE_SLIM_STUBS=", &mut self.slim_stubs);
        if read(b"LD_LIBRARY_PATH=", &mut self.users).is_none() {
            // Too long to keep, so it may hold anything.
            self.users.set(&[b"$"]);
        }
    }

    /// Notes that `object` was mapped for the last request.
    pub fn opened(&mut self, object: &LinkMap) {
        self.loaded_for[self.objects % MAX_OBJECTS] = [object, self.last_requester];
        self.objects += 1;
    }

    /// The profile's file for the library that `requester` asks for as `name`, if the loader would find no better one.
    pub fn at_request(&mut self, requester: Option<&LinkMap>, name: &[u8]) -> Option<*const c_char> {
        self.last_requester = requester.map_or(null(), ptr::from_ref);
        let is_first = self.above_host(name).is_some();
        let is_ours = !name.iter().any(|&byte| byte == b'/') && (is_first || self.below_host(name).is_some());
        if !is_ours || self.may_have_own(requester, name) {
            None
        } else if is_first {
            self.above_host(name)
        } else if self.may_be_hosts(name) {
            None
        } else {
            self.below_host(name)
        }
    }

    pub fn above_host(&mut self, name: &[u8]) -> Option<*const c_char> {
        find(&mut self.path, self.first.get(), name)
    }

    pub fn below_host(&mut self, name: &[u8]) -> Option<*const c_char> {
        find(&mut self.path, self.fallback.get(), name)
    }

    /// Whether the program's own search paths might hold `name`. When unsure, the loader's usual search decides.
    fn may_have_own(&mut self, requester: Option<&LinkMap>, name: &[u8]) -> bool {
        let users = self.users.get();
        // An empty entry means the current folder.
        let searches_here = !users.is_empty() && users.split(|&byte| byte == b':').any(<[u8]>::is_empty);
        if users.iter().any(|&byte| byte == b'$')
            || find(&mut self.path, users, name).is_some()
            || (searches_here && self.path.existing(&[name]).is_some())
        {
            return true;
        }
        let Some(requester) = requester else { return false };
        if let Some(runpath) = requester.runpath() {
            return self.may_hold(requester, runpath, name);
        }
        let mut asker = Some(requester);
        for _ in 0..MAX_OBJECTS {
            let Some(object) = asker else { break };
            if object.rpath().is_some_and(|rpath| self.may_hold(object, rpath, name)) {
                return true;
            }
            asker = self.loader_of(object);
        }
        requester
            .all()
            .next()
            .is_some_and(|program| program.rpath().is_some_and(|rpath| self.may_hold(program, rpath, name)))
    }

    /// The object that `object` was loaded for, if that is still there.
    fn loader_of<'a>(&self, object: &'a LinkMap) -> Option<&'a LinkMap> {
        let known = self.loaded_for.get(..self.objects.min(MAX_OBJECTS))?;
        let [_, loader] = known.iter().rfind(|[loaded, _]| ptr::eq(*loaded, object))?;
        object.all().find(|other| ptr::eq(*other, *loader))
    }

    /// Whether `name` might be in `list`, which is a search path of `owner`.
    fn may_hold(&mut self, owner: &LinkMap, list: &[u8], name: &[u8]) -> bool {
        folders(list).any(|folder| {
            let (start, rest) = match after(folder, b"$ORIGIN").or(after(folder, b"${ORIGIN}")) {
                Some(rest) => (owner.origin(&mut self.program), rest),
                None => (&[][..], folder),
            };
            rest.iter().any(|&byte| byte == b'$') || self.path.existing(&[start, rest, b"/", name]).is_some()
        })
    }

    pub fn is_in_default_folder(&mut self, name: &[u8]) -> bool {
        find(&mut self.path, DEFAULT_FOLDERS, name).is_some()
    }

    /// Whether the host might have `name`: in a default folder, or at the end of a path in the loader's cache.
    fn may_be_hosts(&mut self, name: &[u8]) -> bool {
        if self.is_in_default_folder(name) || self.path.set(&[b"/", name]).is_none() {
            return true;
        }
        // SAFETY: the path ends in a NUL.
        let Ok(file) = unsafe { syscall(OPENAT, [AT_FDCWD, c"/etc/ld.so.cache".as_ptr() as usize, 0, 0]) }.try_into()
        else {
            return false;
        };
        let mut is_listed = false;
        // SAFETY: the call writes within the buffer.
        while let Ok(count @ 1..) =
            unsafe { syscall(READ, [file, self.cache.as_mut_ptr() as usize, self.cache.len(), 0]) }.try_into()
        {
            let read: &[u8] = self.cache.get(..count).unwrap_or_default();
            is_listed |= before(read, self.path.get()).is_some();
            // The next read starts a little earlier, in case a path lies across the boundary.
            if count == self.cache.len() {
                // SAFETY: seeking takes no pointers.
                unsafe { syscall(LSEEK, [file, -256_isize as usize, 1, 0]) };
            }
        }
        // SAFETY: the descriptor is this function's own.
        unsafe { syscall(CLOSE, [file, 0, 0, 0]) };
        is_listed
    }

    /// Whether `--slim` left this library out. The host's copy is then refused, since it is another version.
    pub fn is_left_out(&mut self, name: &[u8]) -> bool {
        let stem = name.split(|&byte| byte == b'.').next().unwrap_or(name);
        let stubs = self.slim_stubs.get();
        let is_left_out = !stubs.is_empty()
            && !rows(FROM_DRIVER).any(|library| same(stem, library))
            && self.path.existing(&[stubs, b"/", stem, b".so"]).is_some();
        if is_left_out && !core::mem::replace(&mut self.has_explained, true) {
            self.path.set(&[
                b"gpustore: this profile is slim, so it can link ",
                name,
                b" but not load it; run this without `--slim`\n",
            ]);
            write(2, self.path.get());
        }
        is_left_out
    }
}
