//! What both shims need, having no standard library and no allocator.
#![allow(dead_code, reason = "each shim uses a part")]

use core::ffi::c_char;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    exit(127)
}

pub const IS_X86: bool = cfg!(target_arch = "x86_64");
pub const AT_FDCWD: usize = -100_isize as usize;
const EXIT_GROUP: usize = if IS_X86 { 231 } else { 94 };
const FACCESSAT: usize = if IS_X86 { 269 } else { 48 };
const GETCWD: usize = if IS_X86 { 79 } else { 17 };
const WRITE: usize = if IS_X86 { 1 } else { 64 };
pub const EXECVE: usize = if IS_X86 { 59 } else { 221 };
pub const OPENAT: usize = if IS_X86 { 257 } else { 56 };
pub const CLOSE: usize = if IS_X86 { 3 } else { 57 };

/// The signature with which glibc calls the functions in `.init_array`.
pub type Init = unsafe extern "C" fn(i32, *mut *const c_char, *mut *const c_char);

/// Makes a system call; failure is a negative result.
///
/// # Safety
/// The arguments must be valid for that call.
pub unsafe fn syscall(number: usize, args: [usize; 4]) -> isize {
    let result;
    // SAFETY: these are the registers of Linux's calling convention, and the caller vouches for the call.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        core::arch::asm!(
            "syscall", inlateout("rax") number => result, in("rdi") args[0], in("rsi") args[1], in("rdx") args[2],
            in("r10") args[3], out("rcx") _, out("r11") _, options(nostack)
        );
    }
    // SAFETY: likewise.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        core::arch::asm!(
            "svc 0", in("x8") number, inlateout("x0") args[0] => result, in("x1") args[1], in("x2") args[2], in("x3") args[3],
            options(nostack)
        );
    }
    result
}

pub fn exit(status: usize) -> ! {
    loop {
        // SAFETY: exiting takes no pointers.
        unsafe { syscall(EXIT_GROUP, [status, 0, 0, 0]) };
    }
}

pub fn write(file: usize, bytes: &[u8]) {
    // SAFETY: the call only reads `bytes`.
    unsafe { syscall(WRITE, [file, bytes.as_ptr() as usize, bytes.len(), 0]) };
}

/// The bytes of a C string; none for a null pointer.
///
/// # Safety
/// `string` must be null, or end in a NUL and outlive the result.
pub unsafe fn bytes<'a>(string: *const c_char) -> &'a [u8] {
    if string.is_null() {
        return &[];
    }
    // SAFETY: no byte past the NUL is read. Volatile, or the compiler turns the loop into a call to `strlen`.
    unsafe {
        core::slice::from_raw_parts(string.cast(), (0..).take_while(|&at| string.add(at).read_volatile() != 0).count())
    }
}

/// A program's arguments or its environment, as the kernel laid them out.
#[derive(Clone, Copy)]
pub struct List(*mut *const c_char);

impl List {
    /// # Safety
    /// `first` must start a writable list of C strings that ends in a null pointer. The list and the strings must last
    /// as long as the process, and no other thread may use them while this value is in use.
    pub unsafe fn new(first: *mut *const c_char) -> Self {
        Self(first)
    }

    pub fn address(self) -> usize {
        self.0 as usize
    }

    pub fn pointers(self) -> impl Iterator<Item = *const c_char> + Clone {
        // SAFETY: nothing past the null pointer is read.
        (0..).map(move |at| unsafe { *self.0.add(at) }).take_while(|it| !it.is_null())
    }

    pub fn strings(self) -> impl Iterator<Item = &'static [u8]> + Clone {
        // SAFETY: `new` was promised such strings.
        self.pointers().map(|it| unsafe { bytes(it) })
    }

    /// What follows `start`, which is `NAME=`, in the first string that has it. A NUL follows that.
    pub fn value(self, start: &[u8]) -> Option<&'static [u8]> {
        self.strings().find_map(|string| after(string, start))
    }

    /// Puts `new` in the place of each string that begins with `start`. A list on the stack cannot grow or shrink.
    ///
    /// # Safety
    /// `new` must be a C string that is left to the process for good, in writable memory: bash writes to its variables.
    pub unsafe fn replace(self, start: &[u8], new: *const c_char) {
        for (at, _) in self.strings().enumerate().filter(|(_, string)| after(string, start).is_some()) {
            // SAFETY: `at` is within the list, which is writable.
            unsafe { *self.0.add(at) = new };
        }
    }

    /// The list from the program's own name on. A shell script counts as the program, in place of its shell.
    pub fn past_shell(self) -> Self {
        let mut strings = self.strings();
        let is_shell = strings.next().is_some_and(|it| is_one_of(file_name(it), &[b"sh", b"bash", b"dash"]));
        // SAFETY: there is a second string, so the list goes on past the first.
        if is_shell && strings.next().is_some_and(|it| after(it, b"-").is_none()) {
            Self(unsafe { self.0.add(1) })
        } else {
            self
        }
    }

    /// The file name of the first string.
    pub fn program(self) -> &'static [u8] {
        file_name(self.strings().next().unwrap_or_default())
    }
}

/// `text` after `prefix`, if it starts with that. Slices' own comparison would call `memcmp`.
pub fn after<'a>(text: &'a [u8], prefix: &[u8]) -> Option<&'a [u8]> {
    text.get(prefix.len()..).filter(|_| text.iter().zip(prefix).all(|(a, b)| a == b))
}

/// `text` before the first `part` in it, if there is one.
pub fn before<'a>(text: &'a [u8], part: &[u8]) -> Option<&'a [u8]> {
    text.get(..(0..text.len()).find(|&at| text.get(at..).and_then(|rest| after(rest, part)).is_some())?)
}

/// Whether two strings are equal.
pub fn same(a: &[u8], b: &[u8]) -> bool {
    after(a, b).is_some_and(<[u8]>::is_empty)
}

pub fn is_one_of(text: &[u8], all: &[&[u8]]) -> bool {
    all.iter().any(|it| same(text, it))
}

/// The part of a path after its last `/`.
pub fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

/// The lines of a table in `manifests/data`, without its comments.
pub fn rows(table: &[u8]) -> impl Iterator<Item = &[u8]> {
    table.split(|&byte| byte == b'\n').filter(|line| !matches!(line, [] | [b'#', ..]))
}

/// A C string of bounded length.
pub struct Text([u8; 8192]);

impl Text {
    pub const EMPTY: Self = Self([0; 8192]);

    /// Becomes the concatenation of `parts`; `None`, and empty, if that is too long.
    pub fn set(&mut self, parts: &[&[u8]]) -> Option<*const c_char> {
        self.0[0] = 0;
        self.append(parts)
    }

    /// Adds `parts` at its end; `None`, and as it was, if that is too long.
    pub fn append(&mut self, parts: &[&[u8]]) -> Option<*const c_char> {
        let start = self.get().len();
        let length: usize = parts.iter().map(|part| part.len()).sum();
        let room = self.0.get_mut(start..=start + length)?;
        for (place, byte) in room.iter_mut().zip(parts.iter().copied().flatten().chain(&[0])) {
            // SAFETY: `place` is a reference. Volatile, or the compiler calls `memcpy`.
            unsafe { core::ptr::write_volatile(place, *byte) };
        }
        Some(self.0.as_ptr().cast())
    }

    /// Becomes the concatenation of `parts`, and returns it if there is a file of that name.
    pub fn existing(&mut self, parts: &[&[u8]]) -> Option<*const c_char> {
        // SAFETY: the path ends in a NUL.
        self.set(parts).filter(|&path| unsafe { syscall(FACCESSAT, [AT_FDCWD, path as usize, 0, 0]) } == 0)
    }

    /// Becomes the current folder, or empty.
    pub fn set_to_current_folder(&mut self) {
        // SAFETY: the call writes a C string of at most that length.
        if unsafe { syscall(GETCWD, [self.0.as_mut_ptr() as usize, self.0.len() - 1, 0, 0]) } < 0 {
            self.0[0] = 0;
        }
    }

    pub fn get(&self) -> &[u8] {
        // SAFETY: the buffer always holds a NUL.
        unsafe { bytes(self.0.as_ptr().cast()) }
    }
}
