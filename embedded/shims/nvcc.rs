//! Makes nvcc's output the same on every run.
//!
//! nvcc puts its process id into temporary file names and into the names of static symbols. In nvcc
//! and its front ends, and nowhere else, `getpid` returns a hash of the compilation instead. Each
//! nvcc gets a folder of its own for those files, and that folder's name is mapped out of debug data.

use core::ffi::{CStr, c_char};

use crate::bare::{IS_X86, List, Text, after, bytes, is_one_of, same, syscall};

const GETPID: usize = if IS_X86 { 39 } else { 172 };
const NO_WAITING: i32 = 0o4000;
/// Linux gives out no id this large, so a signal sent to ours reaches nobody.
const BEYOND_ANY_PID: u32 = 1 << 30;
const ID_VARIABLE: &CStr = c"GPUSTORE_NVCC_ID";
const FLAGS_VARIABLE: &CStr = c"NVCC_APPEND_FLAGS";
/// Arguments with these endings name files that nvcc reads and does not write.
const INPUTS: [&[u8]; 8] = [b"cu", b"cuh", b"c", b"cc", b"cpp", b"cxx", b"hip", b"rsp"];
/// The spellings of the option that changes how long a compilation takes, and nothing else.
const THREADS: [&[u8]; 2] = [b"--threads", b"-t"];

// Bound at load time to the program's own C library, whatever its version.
// SAFETY: these are the signatures that POSIX gives them.
unsafe extern "C" {
    fn getenv(name: *const c_char) -> *const c_char;
    fn setenv(name: *const c_char, value: *const c_char, overwrite: i32) -> i32;
    fn mkdtemp(template: *const c_char) -> *const c_char;
    fn rmdir(path: *const c_char) -> i32;
    fn open(path: *const c_char, flags: i32, ...) -> i32;
    fn read(file: i32, buffer: *mut u8, size: usize) -> isize;
    fn close(file: i32) -> i32;
    fn malloc(size: usize) -> *mut u8;
}

static mut ID: u32 = 0;
/// The real id of the process that made `FOLDER`; its forks must not remove it.
static mut OWNER: isize = 0;
static mut FOLDER: Text = Text::EMPTY;
static mut SCRATCH: Text = Text::EMPTY;
static mut BUFFER: [u8; 8192] = [0; 8192];

fn real_pid() -> isize {
    // SAFETY: the call takes no arguments.
    unsafe { syscall(GETPID, [0; 4]) }
}

// SAFETY: taking the place of the C library's function is the purpose, and the signature is the same.
#[unsafe(no_mangle)]
pub extern "C" fn getpid() -> i32 {
    // SAFETY: `ID` does not change after start-up.
    match unsafe { ID } {
        0 => real_pid() as i32,
        id => id as i32,
    }
}

fn variable(name: &CStr) -> &'static [u8] {
    // SAFETY: `getenv` gives null or a C string, and glibc never frees one that it has given.
    unsafe { bytes(getenv(name.as_ptr())) }
}

/// Gives nvcc and its front ends their id.
///
/// # Safety
/// Call it once, before the program has a second thread.
pub unsafe fn at_start(arguments: List) {
    let program = arguments.program();
    // SAFETY: no other thread can use the statics or the environment yet.
    unsafe {
        if same(program, b"nvcc") {
            ID = identity(arguments, &mut SCRATCH, &mut BUFFER);
            // One letter for every four bits.
            let letters: [u8; 8] = core::array::from_fn(|at| b'a' + (ID >> (28 - 4 * at) & 15) as u8);
            SCRATCH.set(&[&letters]).map(|value| setenv(ID_VARIABLE.as_ptr(), value, 1));
            use_private_folder();
        } else if is_one_of(program, &[b"cicc", b"cudafe++"]) {
            ID = variable(ID_VARIABLE).iter().fold(0, |id, letter| id << 4 | u32::from(letter.wrapping_sub(b'a') & 15));
        }
    }
}

/// Removes nvcc's folder.
pub fn at_end() {
    // SAFETY: neither static changes after start-up, and a `Text` ends in a NUL.
    unsafe {
        if OWNER == real_pid() {
            rmdir(FOLDER.get().as_ptr().cast());
        }
    }
}

/// A hash (FNV-1a) in the making.
struct Hash(u64);

impl Hash {
    fn add(&mut self, bytes: &[u8]) {
        self.0 = bytes.iter().fold(self.0, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    }

    fn add_word(&mut self, word: &[u8]) {
        self.add(word);
        self.add(&[0]);
    }
}

/// `words`, without the number of threads.
fn without_threads<'a>(words: impl Iterator<Item = &'a [u8]>) -> impl Iterator<Item = &'a [u8]> {
    let mut is_value = false;
    words.filter(move |word| {
        let was_value = core::mem::replace(&mut is_value, is_one_of(word, &THREADS));
        let is_count = |rest: &[u8]| after(rest, b"=").unwrap_or(rest).iter().all(u8::is_ascii_digit);
        !was_value && !THREADS.iter().any(|option| after(word, option).is_some_and(is_count))
    })
}

/// Hashes all that tells one compilation from another: the folder, the arguments and the sources' bytes.
fn identity(arguments: List, folder: &mut Text, buffer: &mut [u8; 8192]) -> u32 {
    let mut hash = Hash(0xcbf2_9ce4_8422_2325);
    folder.set_to_current_folder();
    hash.add_word(folder.get());
    for flags in [c"NVCC_PREPEND_FLAGS", FLAGS_VARIABLE].map(variable) {
        let words = flags.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        without_threads(words).for_each(|word| hash.add_word(word));
    }
    for argument in without_threads(arguments.strings().skip(1)) {
        hash.add_word(argument);
        let ending = argument.rsplit(|&byte| byte == b'.').next().unwrap_or_default();
        if after(argument, b"-").is_none() && is_one_of(ending, &INPUTS) && !is_output(arguments, argument) {
            // SAFETY: an argument ends in a NUL, and `read` writes within `buffer`.
            unsafe {
                // It may be a pipe.
                let file = open(argument.as_ptr().cast(), NO_WAITING);
                while let Ok(count @ 1..) = usize::try_from(read(file, buffer.as_mut_ptr(), buffer.len())) {
                    hash.add(buffer.get(..count).unwrap_or_default());
                }
                close(file);
            }
        }
    }
    (hash.0 >> 34 ^ hash.0) as u32 & (BEYOND_ANY_PID - 1) | BEYOND_ANY_PID
}

/// Whether `argument` follows `-o`: whatever an earlier run left there must not count.
fn is_output(arguments: List, argument: &[u8]) -> bool {
    arguments.strings().zip(arguments.strings().skip(1)).any(|(flag, value)| same(flag, b"-o") && same(value, argument))
}

/// Two equal compilations at once would otherwise overwrite each other's temporary files.
///
/// # Safety
/// As for [`at_start`].
unsafe fn use_private_folder() {
    // SAFETY: no other thread can use the statics or the environment yet. Each string ends in a NUL, and `flags` has
    // room for all that is written to it.
    unsafe {
        let parent = match variable(c"TMPDIR") {
            [] => b"/tmp",
            parent => parent,
        };
        let made = FOLDER.set(&[parent, b"/nvcc-XXXXXX"]).map(|template| mkdtemp(template));
        let Some(folder) = made.filter(|folder| !folder.is_null()) else {
            // Better a result that differs between runs than a corrupt one.
            ID = 0;
            setenv(ID_VARIABLE.as_ptr(), c"".as_ptr(), 1);
            return;
        };
        OWNER = real_pid();
        setenv(c"TMPDIR".as_ptr(), folder, 1);
        // nvcc would split such a path into several flags.
        if FOLDER.get().iter().any(|byte| matches!(byte, b' ' | b',' | b'=' | b'"' | b'\'' | b'$' | b'\\')) {
            return;
        }
        let parts = [variable(FLAGS_VARIABLE), b" -Xcompiler -ffile-prefix-map=", FOLDER.get(), b"=/tmp\0"];
        let flags = malloc(parts.iter().map(|part| part.len()).sum());
        if !flags.is_null() {
            parts.iter().copied().flatten().enumerate().for_each(|(at, byte)| flags.add(at).write_volatile(*byte));
            setenv(FLAGS_VARIABLE.as_ptr(), flags.cast(), 1);
        }
    }
}
