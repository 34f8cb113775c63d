//! What both hooks need, having no standard library and no allocator.

use core::ffi::c_char;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {
        // SAFETY: exiting takes no pointers.
        unsafe { syscall(EXIT_GROUP, [127, 0, 0, 0]) };
    }
}

pub const IS_X86: bool = cfg!(target_arch = "x86_64");
#[allow(dead_code, reason = "only the loader hook looks at files")]
pub const AT_FDCWD: usize = -100_isize as usize;
const EXIT_GROUP: usize = if IS_X86 { 231 } else { 94 };

/// The signature with which glibc calls the functions in `.init_array`.
pub type Init = unsafe extern "C" fn(i32, *const *const c_char, *const *const c_char);

/// Makes a system call; failure is a negative result.
///
/// # Safety
/// The arguments must be valid for that call.
pub unsafe fn syscall(number: usize, args: [usize; 4]) -> isize {
    let result;
    #[cfg(target_arch = "x86_64")]
    unsafe {
        core::arch::asm!(
            "syscall", inlateout("rax") number => result, in("rdi") args[0], in("rsi") args[1], in("rdx") args[2],
            in("r10") args[3], out("rcx") _, out("r11") _, options(nostack)
        );
    }
    #[cfg(target_arch = "aarch64")]
    unsafe {
        core::arch::asm!(
            "svc 0", in("x8") number, inlateout("x0") args[0] => result, in("x1") args[1], in("x2") args[2], in("x3") args[3],
            options(nostack)
        );
    }
    result
}

/// The bytes of a C string; none for a null pointer.
///
/// # Safety
/// `string` must be null, or end in a NUL and outlive the result.
pub unsafe fn bytes<'a>(string: *const c_char) -> &'a [u8] {
    if string.is_null() {
        return &[];
    }
    // Volatile, or the compiler turns the loop into a call to `strlen`.
    let length = (0..).take_while(|&at| unsafe { string.add(at).read_volatile() } != 0).count();
    unsafe { core::slice::from_raw_parts(string.cast(), length) }
}

/// The strings of a null-terminated list such as `argv`.
///
/// # Safety
/// `list` must be such a list, and outlive the result.
pub unsafe fn strings<'a>(list: *const *const c_char) -> impl Iterator<Item = &'a [u8]> {
    (0..).map(move |at| unsafe { *list.add(at) }).take_while(|it| !it.is_null()).map(|it| unsafe { bytes(it) })
}

/// `text` after `prefix`, if it starts with that. Slices' own comparison would call `memcmp`.
pub fn after<'a>(text: &'a [u8], prefix: &[u8]) -> Option<&'a [u8]> {
    text.get(prefix.len()..).filter(|_| text.iter().zip(prefix).all(|(a, b)| a == b))
}

/// Whether two strings are equal.
pub fn same(a: &[u8], b: &[u8]) -> bool {
    after(a, b).is_some_and(<[u8]>::is_empty)
}

/// The part of a path after its last `/`.
pub fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

/// A C string of bounded length.
pub struct Text([u8; 8192]);

impl Text {
    pub const EMPTY: Self = Self([0; 8192]);

    /// Becomes the concatenation of `parts`; `None`, and empty, if that is too long.
    pub fn set(&mut self, parts: &[&[u8]]) -> Option<*const c_char> {
        let length: usize = parts.iter().map(|part| part.len()).sum();
        let parts = if length < self.0.len() { parts } else { &[] };
        for (place, byte) in self.0.iter_mut().zip(parts.iter().copied().flatten().chain(&[0])) {
            // SAFETY: `place` is a reference. Volatile, or the compiler calls `memcpy`.
            unsafe { core::ptr::write_volatile(place, *byte) };
        }
        (length < self.0.len()).then_some(self.0.as_ptr().cast())
    }

    pub fn get(&self) -> &[u8] {
        // SAFETY: the buffer always holds a NUL.
        unsafe { bytes(self.0.as_ptr().cast()) }
    }
}
