//! ELF files and the GPU code in them are read or refused.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| drop(gpustore::host::elf::Elf::read(std::io::Cursor::new(bytes))));
