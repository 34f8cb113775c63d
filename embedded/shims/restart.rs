//! Restarts a program whose libraries need more static thread-local storage than is spare.
//!
//! With an audit library, glibc sizes that storage before it has seen a program's libraries, so
//! rustc and the sanitizers would fail to load. Reserving more for everyone would break programs
//! with small thread stacks. The restart comes before any of the program's code has run.

use core::ffi::c_char;
use core::ptr::null;

use crate::bare::{EXECVE, List, Text, after, file_name, same, syscall};
use crate::link_map::{LinkMap, Program};

/// Half of what activation reserves; the rest is for libraries opened later.
const SPARE: usize = 2048;
/// Appended to the environment. glibc reads every such entry, and the last wins.
const REQUEST: &[u8] = b"GLIBC_TUNABLES=glibc.rtld.optional_static_tls=0x";
const MAX_VARIABLES: usize = 4096;

/// Starts `libc.so.6` anew with no environment, if that is the program. People run it to see its version.
///
/// An audited loader trips over its own count of thread-local blocks when the program has one and no library does.
pub fn restart_libc(arguments: List) {
    if let Some(path) = arguments.pointers().next().filter(|_| same(arguments.program(), b"libc.so.6")) {
        // SAFETY: the path ends in a NUL, and the list in a null pointer.
        unsafe { syscall(EXECVE, [path as usize, arguments.address(), 0, 0]) };
    }
}

pub struct Restart {
    /// The arguments and the environment, for as long as a restart is allowed.
    start: Option<(List, List)>,
    new_environment: [*const c_char; MAX_VARIABLES],
    request: Text,
    program: Program,
    granted: usize,
    needed: usize,
}

impl Restart {
    pub const UNPREPARED: Self = Self {
        start: None,
        new_environment: [null(); MAX_VARIABLES],
        request: Text::EMPTY,
        program: Program::UNREAD,
        granted: 0,
        needed: 0,
    };

    /// Notes how the program was started, and hides an earlier restart's request from its children.
    pub fn prepare(&mut self, arguments: List, environment: List) {
        self.start = Some((arguments, environment));
        self.granted = SPARE;
        let Some((last @ 1.., entry)) = environment.strings().enumerate().last() else { return };
        if let Some(digits) = after(entry, REQUEST)
            && let Some(other) = environment.pointers().nth(last - 1)
        {
            self.granted =
                digits.iter().fold(0, |sum, &digit| sum << 4 | char::from(digit).to_digit(16).unwrap_or(0) as usize);
            // The list keeps its length, since some runtimes find the auxiliary vector by walking past it.
            // SAFETY: `other` is one of the list's own strings.
            unsafe { environment.replace(entry, other) };
        }
    }

    /// From now on the program's code may have run.
    pub fn forbid(&mut self) {
        self.start = None;
    }

    /// Counts a newly mapped object, and restarts if it does not fit. If that fails, the loader reports the shortage.
    pub fn make_room_for(&mut self, object: &LinkMap) {
        let Some((arguments, environment)) = self.start else { return };
        self.needed += object.static_tls();
        if self.needed <= self.granted || environment.pointers().count() + 2 > MAX_VARIABLES {
            return;
        }
        // A program started as `ld.so PROGRAM` has lost that argument by now.
        let path = self.program.path();
        if [b"ld-", b"ld."].iter().any(|loader| after(file_name(path), *loader).is_some()) {
            return;
        }
        let size = self.needed + 2 * SPARE;
        let digits: [u8; 8] = core::array::from_fn(|at| b"0123456789abcdef"[size >> (28 - 4 * at) & 15]);
        let request = self.request.set(&[REQUEST, &digits]).unwrap_or(null());
        for (place, entry) in self.new_environment.iter_mut().zip(environment.pointers().chain([request, null()])) {
            // SAFETY: `place` is a reference. Volatile, or the compiler calls `memcpy`.
            unsafe { core::ptr::write_volatile(place, entry) };
        }
        // SAFETY: the path ends in a NUL, and both lists in a null pointer.
        unsafe {
            syscall(EXECVE, [path.as_ptr() as usize, arguments.address(), self.new_environment.as_ptr() as usize, 0])
        };
    }
}
