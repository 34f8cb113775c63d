//! The `LD_AUDIT` library of a profile that runs on the host's loader.
//!
//! It runs in every program, in a namespace of its own, so it must not pull in a second C library.
#![no_std]
#![allow(static_mut_refs, reason = "the loader calls it under its own lock")]

mod bare;
mod build_folder;
mod link_map;
mod restart;
mod search;
mod step_aside;

use core::ffi::c_char;
use core::ptr::null;

use bare::{List, bytes, file_name};
use link_map::LinkMap;
use restart::Restart;
use search::Search;

const ASKED_FOR: u32 = 0x01;
const FROM_CACHE: u32 = 0x08;
const FROM_DEFAULT: u32 = 0x40;
const CONSISTENT: u32 = 0;

static mut SEARCH: Search = Search::UNPREPARED;
static mut RESTART: Restart = Restart::UNPREPARED;

#[used]
// SAFETY: the section holds pointers to functions of this type.
#[unsafe(link_section = ".init_array")]
static INIT: bare::Init = init;

/// # Safety
/// Only the loader calls this.
unsafe extern "C" fn init(_: i32, arguments: *mut *const c_char, environment: *mut *const c_char) {
    // SAFETY: the loader passes the process's own lists, once, before any other code has run.
    unsafe {
        let arguments = List::new(arguments);
        let environment = List::new(environment);
        restart::restart_libc(arguments);
        RESTART.prepare(arguments, environment);
        SEARCH.prepare(environment);
        build_folder::at_start(arguments, environment);
        step_aside::at_start(arguments, environment);
    }
}

// SAFETY: this and the three below have the names and signatures that `rtld-audit(7)` gives them.
#[unsafe(no_mangle)]
pub extern "C" fn la_version(version: u32) -> u32 {
    version
}

/// # Safety
/// Only the loader calls this.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn la_objopen(object: &LinkMap, _namespace: isize, _cookie: *const usize) -> u32 {
    // SAFETY: the loader holds its lock.
    unsafe {
        SEARCH.opened(object);
        RESTART.make_room_for(object);
    }
    0
}

/// # Safety
/// Only the loader calls this.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn la_activity(_cookie: *const usize, state: u32) {
    if state == CONSISTENT {
        // SAFETY: the loader holds its lock.
        unsafe { RESTART.forbid() };
    }
}

/// # Safety
/// Only the loader calls this.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn la_objsearch(path: *const c_char, requester: &Option<&LinkMap>, stage: u32) -> *const c_char {
    // SAFETY: the loader holds its lock.
    let search = unsafe { &mut SEARCH };
    // SAFETY: it passes a C string.
    let tried = unsafe { bytes(path) };
    let name = file_name(tried);
    let found = match stage {
        ASKED_FOR => search.at_request(*requester, tried),
        // These are reached for a profile's library only where the search could not be foreseen.
        FROM_CACHE | FROM_DEFAULT if search.above_host(name).is_some() => search.above_host(name),
        FROM_CACHE | FROM_DEFAULT if search.is_left_out(name) => Some(null()),
        FROM_DEFAULT if !search.is_in_default_folder(name) => search.below_host(name),
        _ => None,
    };
    found.unwrap_or(path)
}
