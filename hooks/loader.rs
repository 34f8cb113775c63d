//! An `LD_AUDIT` library that ranks a profile's libraries below a program's own and above the host's.
//!
//! The search order becomes: RPATH, `LD_LIBRARY_PATH`, RUNPATH, `GPUSTORE_LIBRARY_PATH`, the host's
//! cache, `GPUSTORE_FALLBACK_PATH`, the host's default folders.
//!
//! It runs in every program, in a namespace of its own, so it must not pull in a second C library.
#![no_std]
#![allow(static_mut_refs, reason = "the loader calls its hooks under its own lock")]

mod bare;
mod link_map;
mod restart;

use core::ffi::c_char;
use core::ptr::null;

use bare::{AT_FDCWD, IS_X86, Text, after, bytes, file_name, same, strings, syscall};
use link_map::LinkMap;

const WRITE: usize = if IS_X86 { 1 } else { 64 };
const FACCESSAT: usize = if IS_X86 { 269 } else { 48 };

const ASKED_FOR: u32 = 0x01;
const FROM_CACHE: u32 = 0x08;
const FROM_DEFAULT: u32 = 0x40;
const CONSISTENT: u32 = 0;

// Copied at start-up, since programs may overwrite their environment.
static mut FIRST: Text = Text::EMPTY;
static mut FALLBACK: Text = Text::EMPTY;
static mut LD_LIBRARY_PATH: Text = Text::EMPTY;
static mut SLIM_STUBS: Text = Text::EMPTY;
static mut PATH: Text = Text::EMPTY;
static mut EXPLAINED: bool = false;

#[used]
#[unsafe(link_section = ".init_array")]
static INIT: bare::Init = init;

unsafe extern "C" fn init(_: i32, arguments: *const *const c_char, environment: *const *const c_char) {
    unsafe {
        restart::prepare(arguments, environment);
        for entry in strings(environment) {
            let read = |name: &[u8], place: &mut Text| after(entry, name).map(|value| place.set(&[value]));
            read(b"GPUSTORE_LIBRARY_PATH=", &mut FIRST);
            read(b"GPUSTORE_FALLBACK_PATH=", &mut FALLBACK);
            read(b"GPUSTORE_SLIM_STUBS=", &mut SLIM_STUBS);
            if let Some(None) = read(b"LD_LIBRARY_PATH=", &mut LD_LIBRARY_PATH) {
                // Too long to keep, so it may hold anything.
                LD_LIBRARY_PATH.set(&[b"$"]);
            }
        }
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn la_version(version: u32) -> u32 {
    version
}

#[unsafe(no_mangle)]
pub extern "C" fn la_objopen(object: &LinkMap, _namespace: isize, _cookie: *const usize) -> u32 {
    // SAFETY: the loader has just mapped it.
    unsafe { restart::make_room_for(object) };
    0
}

#[unsafe(no_mangle)]
pub extern "C" fn la_activity(_cookie: *const usize, state: u32) {
    if state == CONSISTENT {
        // SAFETY: the loader holds its lock.
        unsafe { restart::forbid() };
    }
}

/// # Safety
/// Only the loader calls this.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn la_objsearch(
    path: *const c_char,
    requester: *const *const LinkMap,
    stage: u32,
) -> *const c_char {
    unsafe {
        let name = file_name(bytes(path));
        let ours = || find(FIRST.get(), name);
        match stage {
            // Only a name replaced at this stage is recorded by its true path, which `$ORIGIN`, `dladdr` and debuggers need.
            ASKED_FOR if name.len() == bytes(path).len() && ours().is_some() && !may_have_own(*requester, name) => {
                ours()
            }
            FROM_CACHE | FROM_DEFAULT if ours().is_some() => ours(),
            FROM_CACHE | FROM_DEFAULT if is_left_out(name) => Some(null()),
            FROM_DEFAULT => find(FALLBACK.get(), name),
            _ => None,
        }
        .unwrap_or(path)
    }
}

/// The concatenation of `parts`, if a file is there. It is valid until the next call.
fn existing(parts: &[&[u8]]) -> Option<*const c_char> {
    // SAFETY: the path ends in a NUL.
    unsafe { PATH.set(parts).filter(|&path| syscall(FACCESSAT, [AT_FDCWD, path as usize, 0, 0]) == 0) }
}

fn folders(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|&byte| byte == b':').filter(|folder| !folder.is_empty())
}

fn find(list: &[u8], name: &[u8]) -> Option<*const c_char> {
    folders(list).find_map(|folder| existing(&[folder, b"/", name]))
}

/// Whether the program's own search paths might hold `name`. When unsure, the loader's usual search decides.
unsafe fn may_have_own(requester: *const LinkMap, name: &[u8]) -> bool {
    unsafe {
        let mut loaded = requester.as_ref().into_iter().flat_map(|map| map.all());
        let user = LD_LIBRARY_PATH.get();
        // An empty entry means the current folder.
        let is_in_current =
            !user.is_empty() && user.split(|&byte| byte == b':').any(<[u8]>::is_empty) && existing(&[name]).is_some();
        is_in_current
            || folders(user).any(|folder| may_hold(folder, name))
            || loaded.any(|map| {
                folders(map.search_path()).any(|folder| {
                    match after(folder, b"$ORIGIN").or(after(folder, b"${ORIGIN}")) {
                        Some(rest) => {
                            rest.iter().any(|&byte| byte == b'$')
                                || existing(&[map.origin(), rest, b"/", name]).is_some()
                        }
                        None => may_hold(folder, name),
                    }
                })
            })
    }
}

fn may_hold(folder: &[u8], name: &[u8]) -> bool {
    folder.iter().any(|&byte| byte == b'$') || existing(&[folder, b"/", name]).is_some()
}

/// Whether `--slim` left this library out. The host's copy is then refused, since it is another version.
unsafe fn is_left_out(name: &[u8]) -> bool {
    unsafe {
        let stem = name.split(|&byte| byte == b'.').next().unwrap_or(name);
        let is_driver = same(stem, b"libcuda") || same(stem, b"libnvidia-ml");
        let left_out =
            !SLIM_STUBS.get().is_empty() && !is_driver && existing(&[SLIM_STUBS.get(), b"/", stem, b".so"]).is_some();
        if left_out && !core::mem::replace(&mut EXPLAINED, true) {
            PATH.set(&[
                b"gpustore: this profile is slim, so it can link ",
                name,
                b" but not load it; run this without `--slim`\n",
            ]);
            syscall(WRITE, [2, PATH.get().as_ptr() as usize, PATH.get().len(), 0]);
        }
        left_out
    }
}
