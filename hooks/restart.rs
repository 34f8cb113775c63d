//! Restarts a program whose libraries need more static thread-local storage than is spare.
//!
//! With an audit library, glibc sizes that storage before it has seen a program's libraries, so
//! rustc and the sanitizers would fail to load. Reserving more for everyone would break programs
//! with small thread stacks. The restart comes before any of the program's code has run.

use core::ffi::c_char;
use core::ptr::{null, null_mut};

use crate::bare::{IS_X86, Text, after, file_name, strings, syscall};
use crate::link_map::{LinkMap, program};

const EXECVE: usize = if IS_X86 { 59 } else { 221 };
/// Half of what activation reserves; the rest is for libraries opened later.
const SPARE: usize = 2048;
/// Appended to the environment. glibc reads every such entry, and the last wins.
const REQUEST: &[u8] = b"GLIBC_TUNABLES=glibc.rtld.optional_static_tls=0x";
const MAX_VARIABLES: usize = 4096;

static mut ARGUMENTS: *const *const c_char = null();
static mut ENVIRONMENT: *mut *const c_char = null_mut();
static mut NEW_ENVIRONMENT: [*const c_char; MAX_VARIABLES] = [null(); MAX_VARIABLES];
static mut ENTRY: Text = Text::EMPTY;
static mut GRANTED: usize = SPARE;
static mut NEEDED: usize = 0;

/// Notes how the program was started, and hides an earlier restart's request from its children.
pub unsafe fn prepare(arguments: *const *const c_char, environment: *const *const c_char) {
    unsafe {
        (ARGUMENTS, ENVIRONMENT) = (arguments, environment.cast_mut());
        let Some((last @ 1.., entry)) = strings(environment).enumerate().last() else { return };
        if let Some(digits) = after(entry, REQUEST) {
            GRANTED =
                digits.iter().fold(0, |sum, &digit| sum << 4 | char::from(digit).to_digit(16).unwrap_or(0) as usize);
            // The list keeps its length, since some runtimes find the auxiliary vector by walking past it.
            *ENVIRONMENT.add(last) = *ENVIRONMENT.add(last - 1);
        }
    }
}

/// From now on the program's code may have run.
pub unsafe fn forbid() {
    unsafe { ARGUMENTS = null() };
}

/// Counts a newly mapped object, and restarts if it does not fit. If that fails, the loader reports the shortage.
pub unsafe fn make_room_for(object: &LinkMap) {
    unsafe {
        if ARGUMENTS.is_null() {
            return;
        }
        NEEDED += object.static_tls();
        let count = if NEEDED > GRANTED { strings(ENVIRONMENT).count() } else { return };
        // A program started as `ld.so PROGRAM` has lost that argument by now.
        let path = program();
        if count + 2 > MAX_VARIABLES || [b"ld-", b"ld."].iter().any(|loader| after(file_name(path), *loader).is_some())
        {
            return;
        }
        let size = NEEDED + 2 * SPARE;
        let digits: [u8; 8] = core::array::from_fn(|at| b"0123456789abcdef"[size >> (28 - 4 * at) & 15]);
        let request = ENTRY.set(&[REQUEST, &digits]).unwrap_or(null());
        let entries = (0..count).map(|at| *ENVIRONMENT.add(at));
        for (place, entry) in NEW_ENVIRONMENT.iter_mut().zip(entries.chain([request, null()])) {
            core::ptr::write_volatile(place, entry);
        }
        syscall(EXECVE, [path.as_ptr() as usize, ARGUMENTS as usize, NEW_ENVIRONMENT.as_ptr() as usize, 0]);
    }
}
