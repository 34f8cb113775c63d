//! An `LD_PRELOAD` library that makes nvcc's output the same on every run.
//!
//! nvcc puts its process id into temporary file names and into the names of static symbols. In nvcc
//! and its front ends, and nowhere else, `getpid` returns a hash of the compilation instead. Each
//! nvcc gets a folder of its own for those files, and that folder's name is mapped out of debug data.
#![no_std]
#![allow(static_mut_refs, reason = "the statics are written before `main` starts any thread")]

mod bare;

use core::ffi::c_char;

use bare::{Text, after, bytes, file_name, same, strings, syscall};

const GETPID: usize = if bare::IS_X86 { 39 } else { 172 };
/// Linux gives out no id this large, so a signal sent to ours reaches nobody.
const BEYOND_ANY_PID: u32 = 1 << 30;
const ID_VARIABLE: *const c_char = c"GPUSTORE_NVCC_ID".as_ptr();
const FLAGS_VARIABLE: *const c_char = c"NVCC_APPEND_FLAGS".as_ptr();
/// Arguments with these endings name files that nvcc reads and does not write.
const INPUTS: [&[u8]; 8] = [b"cu", b"cuh", b"c", b"cc", b"cpp", b"cxx", b"hip", b"rsp"];

// Bound at load time to the program's own C library, whatever its version.
unsafe extern "C" {
    fn getenv(name: *const c_char) -> *const c_char;
    fn setenv(name: *const c_char, value: *const c_char, overwrite: i32) -> i32;
    fn getcwd(buffer: *mut u8, size: usize) -> *const c_char;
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

#[used]
#[unsafe(link_section = ".init_array")]
static INIT: bare::Init = init;

#[used]
#[unsafe(link_section = ".fini_array")]
static FINI: unsafe extern "C" fn() = fini;

fn real_pid() -> isize {
    // SAFETY: the call takes no arguments.
    unsafe { syscall(GETPID, [0; 4]) }
}

#[unsafe(no_mangle)]
pub extern "C" fn getpid() -> i32 {
    // SAFETY: `ID` does not change after start-up.
    match unsafe { ID } {
        0 => real_pid() as i32,
        id => id as i32,
    }
}

unsafe extern "C" fn init(_: i32, arguments: *const *const c_char, _: *const *const c_char) {
    unsafe {
        let program = file_name(strings(arguments).next().unwrap_or_default());
        if same(program, b"nvcc") {
            ID = identity(arguments);
            // One letter for every four bits.
            let letters: [u8; 8] = core::array::from_fn(|at| b'a' + (ID >> (28 - 4 * at) & 15) as u8);
            SCRATCH.set(&[&letters]).map(|value| setenv(ID_VARIABLE, value, 1));
            use_private_folder();
        } else if same(program, b"cicc") || same(program, b"cudafe++") {
            ID = bytes(getenv(ID_VARIABLE))
                .iter()
                .fold(0, |id, letter| id << 4 | u32::from(letter.wrapping_sub(b'a') & 15));
        }
    }
}

unsafe extern "C" fn fini() {
    unsafe {
        if OWNER == real_pid() {
            rmdir(FOLDER.get().as_ptr().cast());
        }
    }
}

/// Hashes (FNV-1a) all that tells one compilation from another: the folder, the arguments and the sources' bytes.
unsafe fn identity(arguments: *const *const c_char) -> u32 {
    let mut hash: u64 = 0xcbf2_9ce4_8422_2325;
    let mut add =
        |bytes: &[u8]| bytes.iter().for_each(|&byte| hash = (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    unsafe {
        let folder = bytes(getcwd(BUFFER.as_mut_ptr(), BUFFER.len()));
        for text in [folder, bytes(getenv(c"NVCC_PREPEND_FLAGS".as_ptr())), bytes(getenv(FLAGS_VARIABLE))] {
            add(text);
            add(&[0]);
        }
        for argument in strings(arguments).skip(1) {
            add(argument);
            add(&[0]);
            let ending = argument.rsplit(|&byte| byte == b'.').next().unwrap_or_default();
            if after(argument, b"-").is_none()
                && INPUTS.iter().any(|input| same(input, ending))
                && !is_output(arguments, argument)
            {
                // Opened without blocking, in case it is a pipe.
                let file = open(argument.as_ptr().cast(), 0o4000);
                while let Ok(count @ 1..) = usize::try_from(read(file, BUFFER.as_mut_ptr(), BUFFER.len())) {
                    add(BUFFER.get(..count).unwrap_or_default());
                }
                close(file);
            }
        }
    }
    (hash >> 34 ^ hash) as u32 & (BEYOND_ANY_PID - 1) | BEYOND_ANY_PID
}

/// Whether `argument` follows `-o`: whatever an earlier run left there must not count.
unsafe fn is_output(arguments: *const *const c_char, argument: &[u8]) -> bool {
    unsafe {
        strings(arguments)
            .zip(strings(arguments).skip(1))
            .any(|(flag, value)| same(flag, b"-o") && same(value, argument))
    }
}

/// Two equal compilations at once would otherwise overwrite each other's temporary files.
unsafe fn use_private_folder() {
    unsafe {
        let parent = match bytes(getenv(c"TMPDIR".as_ptr())) {
            [] => b"/tmp",
            parent => parent,
        };
        let made = FOLDER.set(&[parent, b"/nvcc-XXXXXX"]).map(|template| mkdtemp(template));
        let Some(folder) = made.filter(|folder| !folder.is_null()) else {
            // Better a result that differs between runs than a corrupt one.
            ID = 0;
            setenv(ID_VARIABLE, c"".as_ptr(), 1);
            return;
        };
        OWNER = real_pid();
        setenv(c"TMPDIR".as_ptr(), folder, 1);
        // nvcc would split such a path into several flags.
        if FOLDER.get().iter().any(|byte| matches!(byte, b' ' | b',' | b'=' | b'"' | b'\'' | b'$' | b'\\')) {
            return;
        }
        let parts = [bytes(getenv(FLAGS_VARIABLE)), b" -Xcompiler -ffile-prefix-map=", FOLDER.get(), b"=/tmp\0"];
        let flags = malloc(parts.iter().map(|part| part.len()).sum());
        if !flags.is_null() {
            parts.iter().copied().flatten().enumerate().for_each(|(at, byte)| flags.add(at).write_volatile(*byte));
            setenv(FLAGS_VARIABLE, flags.cast(), 1);
        }
    }
}
