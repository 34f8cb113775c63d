//! A 32-bit x86 audit library that audits nothing, so that the loader of that width has nothing to complain of.
//!
//! It is written out here because a Rust installation seldom has that target.

/// The file is one page, which is mapped twice: to run at 0, and at this address for the loader to write to.
const WRITABLE: u32 = 0x1000;
const HEADER_SIZE: u32 = 52;
const SEGMENT_SIZE: u32 = 32;
const SEGMENTS: u32 = 4;
const SYMBOL_SIZE: u32 = 16;
/// `xor eax, eax; inc eax; ret`.
const RETURN_ONE: &[u8] = &[0x31, 0xc0, 0x40, 0xc3];
/// The constructor. It starts `libc.so.6` anew with no environment, for the reason in `embedded/shims/restart.rs`.
const RESTART_LIBC: [&[u8]; 16] = [
    &[0x8b, 0x4c, 0x24, 0x08],                   // mov ecx, [esp + 8]  ; the arguments
    &[0x8b, 0x01],                               // mov eax, [ecx]
    &[0x48],                                     // dec eax
    &[0x40],                                     // next: inc eax
    &[0x80, 0x38, 0x00],                         // cmp byte [eax], 0
    &[0x75, 0xfa],                               // jne next
    &[0x81, 0x78, 0xf7, b'l', b'i', b'b', b'c'], // cmp dword [eax - 9], "libc"
    &[0x75, 0x16],                               // jne done
    &[0x81, 0x78, 0xfb, b'.', b's', b'o', b'.'], // cmp dword [eax - 5], ".so."
    &[0x75, 0x0d],                               // jne done
    &[0x53],                                     // push ebx
    &[0x8b, 0x19],                               // mov ebx, [ecx]
    &[0x31, 0xd2],                               // xor edx, edx
    &[0xb8, 11, 0, 0, 0, 0xcd, 0x80],            // mov eax, EXECVE; int 0x80
    &[0x5b],                                     // pop ebx
    &[0xc3, 0, 0, 0],                            // done: ret, and padding
];
const NAMES: &[u8] = b"\0la_version\0";

fn words(all: &[u32]) -> Vec<u8> {
    all.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// Two 16-bit fields, as the word that they make.
fn halves(first: u32, second: u32) -> u32 {
    first | second << 16
}

/// The library's bytes.
pub fn bytes() -> Vec<u8> {
    let code = HEADER_SIZE + SEGMENTS * SEGMENT_SIZE;
    let constructor = code + RETURN_ONE.len() as u32;
    let restart = RESTART_LIBC.concat();
    let names = constructor + restart.len() as u32;
    let symbols = names + NAMES.len() as u32;
    // The null symbol, and a global function in some section.
    let symbol_table = words(&[0, 0, 0, 0, 1, code, 3, halves(0x12, 1)]);
    let hash = symbols + symbol_table.len() as u32;
    // One bucket, which leads to that function.
    let hash_table = words(&[1, 2, 1, 0, 0]);
    let dynamic = hash + hash_table.len() as u32;
    // DT_INIT, DT_HASH, DT_STRTAB, DT_SYMTAB, DT_STRSZ, DT_SYMENT and DT_NULL.
    let tags = words(&[12, constructor, 4, hash, 5, names, 6, symbols, 10, NAMES.len() as u32, 11, SYMBOL_SIZE, 0, 0]);
    let tags_size = tags.len() as u32;
    let size = dynamic + tags_size;

    let identity = b"\x7fELF\x01\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
    // A shared object for the 386, with program headers and no sections.
    let header =
        words(&[halves(3, 3), 1, 0, HEADER_SIZE, 0, 0, halves(HEADER_SIZE, SEGMENT_SIZE), halves(SEGMENTS, 0), 0]);
    // Each has its type, offset, two addresses, two sizes, flags and alignment.
    let runnable = words(&[1, 0, 0, 0, size, size, 5, WRITABLE]);
    let writable = words(&[1, 0, WRITABLE, WRITABLE, size, size, 6, WRITABLE]);
    let dynamic_segment = words(&[2, dynamic, WRITABLE + dynamic, WRITABLE + dynamic, tags_size, tags_size, 6, 4]);
    let plain_stack = words(&[0x6474_e551, 0, 0, 0, 0, 0, 6, 16]);
    let segments = [runnable, writable, dynamic_segment, plain_stack].concat();
    [identity, header, segments, RETURN_ONE.into(), restart, NAMES.into(), symbol_table, hash_table, tags].concat()
}
