//! The `LD_PRELOAD` library of sandboxed builds.
#![no_std]
#![allow(static_mut_refs, reason = "the statics are written before `main` starts any thread")]

mod bare;
mod build_folder;
mod nvcc;

use core::ffi::c_char;

use bare::List;

#[used]
// SAFETY: the section holds pointers to functions of this type.
#[unsafe(link_section = ".init_array")]
static INIT: bare::Init = init;

#[used]
// SAFETY: likewise.
#[unsafe(link_section = ".fini_array")]
static FINI: extern "C" fn() = fini;

/// # Safety
/// Only the loader calls this.
unsafe extern "C" fn init(_: i32, arguments: *mut *const c_char, environment: *mut *const c_char) {
    // SAFETY: the loader passes the process's own lists, once, before `main`.
    unsafe {
        build_folder::at_start(List::new(arguments), List::new(environment));
        nvcc::at_start(List::new(arguments));
    }
}

/// Lets the address sanitizer start behind this library even where `ASAN_OPTIONS` is replaced.
// SAFETY: the sanitizer calls a function of this name and signature, if there is one.
#[unsafe(no_mangle)]
pub extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}

extern "C" fn fini() {
    nvcc::at_end();
}
