//! Keeps a build folder from going on, unnoticed, with another toolchain than the one that it was made with.
//!
//! It acts as programs start, however they were found. A compiler notes the active toolchain: once for a folder that
//! CMake or Meson is configuring, and otherwise for each file that make or ninja has it write. Before make, ninja or
//! CMake starts in a folder that has such a note, `embedded/shell/check-build-folder` compares the two.

use core::ffi::c_char;
use core::ptr::null;

use crate::bare::{AT_FDCWD, CLOSE, EXECVE, IS_X86, List, OPENAT, Text};
use crate::bare::{after, before, exit, file_name, is_one_of, rows, same, syscall, write};

const CLONE: usize = if IS_X86 { 56 } else { 220 };
const WAIT4: usize = if IS_X86 { 61 } else { 260 };
const SIGCHLD: usize = 17;
const CREATE: usize = 0o101;
const EXCLUSIVE: usize = 0o200;
const APPEND: usize = 0o2000;
const NO_FOLLOW: usize = if IS_X86 { 0o400_000 } else { 0o100_000 };

const COMPILERS: &[u8] = include_bytes!("../../manifests/data/compilers.txt");
/// The folder of the make or ninja that runs this program. Any value but an absolute path means that there is none.
const FOLDER_IS: &[u8] = b"GPUSTORE_BUILD_FOLDER=";
/// The folders in which CMake and Meson try the compilers.
const PRIVATE_FOLDERS: [&[u8]; 2] = [b"/CMakeFiles", b"/meson-private"];
const BUILT: &[u8] = b"/.gpustore-built";
/// The script's status when the build must not go on.
const STOP: usize = 2;
const MAX_ARGUMENTS: usize = 256;

/// Room for all that is built up here.
struct Memory {
    here: Text,
    path: Text,
    line: Text,
    /// Becomes a part of the environment.
    variable: Text,
    command: [*const c_char; MAX_ARGUMENTS],
}

static mut MEMORY: Memory = Memory {
    here: Text::EMPTY,
    path: Text::EMPTY,
    line: Text::EMPTY,
    variable: Text::EMPTY,
    command: [null(); MAX_ARGUMENTS],
};

/// Does whatever the program that is starting calls for.
///
/// # Safety
/// Call it once, before the program has a second thread.
pub unsafe fn at_start(arguments: List, environment: List) {
    let arguments = arguments.past_shell();
    let program = arguments.program();
    let is_build_tool = is_one_of(program, &[b"make", b"gmake", b"ninja", b"ninja-build", b"cmake"]);
    if (is_build_tool || is_compiler(program)) && environment.value(FOLDER_IS).is_some() {
        // SAFETY: this is the only reference, and the only thread.
        let memory = unsafe { &mut MEMORY };
        memory.here.set_to_current_folder();
        if is_build_tool {
            memory.check(arguments, environment);
        } else {
            memory.note(arguments, environment);
        }
    }
}

fn is_compiler(program: &[u8]) -> bool {
    program.split(|&byte| byte == b'-').any(|part| rows(COMPILERS).any(|name| same(part, name)))
        && !is_one_of(
            program.rsplit(|&byte| byte == b'-').next().unwrap_or_default(),
            &[b"ar", b"nm", b"ranlib", b"format", b"tidy"],
        )
}

/// The values of the option that is spelled in one of the `ways`, each joined to it or as the next argument.
fn values(arguments: List, ways: &'static [&'static [u8]]) -> impl Iterator<Item = &'static [u8]> {
    let nexts = arguments.strings().skip(2).chain([&[][..]]);
    arguments.strings().skip(1).zip(nexts).filter_map(|(argument, next)| {
        match ways.iter().find_map(|way| after(argument, way))? {
            [] => Some(next),
            joined => Some(after(joined, b"=").unwrap_or(joined)),
        }
    })
}

impl Memory {
    /// For a compiler: notes the toolchain.
    fn note(&mut self, arguments: List, environment: List) -> Option<()> {
        let toolchain = environment.value(b"GPUSTORE_TOOLCHAIN=")?;
        let here = self.here.get();
        if let Some((top, private)) = PRIVATE_FOLDERS.iter().find_map(|private| Some((before(here, private)?, private)))
        {
            self.line.set(&[toolchain, b"\t", environment.value(b"GPUSTORE_PREFIXES=")?, b"\n"])?;
            add_to(self.path.set(&[top, private, b"/gpustore-toolchain"])?, EXCLUSIVE, self.line.get());
            return Some(());
        }
        let folder = environment.value(FOLDER_IS).filter(|folder| after(folder, b"/").is_some())?;
        // The compilers that this one runs write only its temporary files.
        // SAFETY: `self.variable` is static, and is not written again.
        unsafe { environment.replace(FOLDER_IS, self.variable.set(&[FOLDER_IS, b"none"])?) };
        if PRIVATE_FOLDERS.iter().any(|private| self.path.existing(&[folder, private]).is_some()) {
            return None;
        }
        let record = self.path.set(&[folder, BUILT])?;
        // Paths count from the folder wherever they can, so that it may be moved.
        let from_folder = |path: &'static [u8]| after(path, folder).and_then(|rest| after(rest, b"/"));
        let within =
            after(here, folder).and_then(|rest| if rest.is_empty() { Some(&b"."[..]) } else { after(rest, b"/") });
        let mut add = |name: &'static [u8], ending: &[u8]| {
            let (start, name): (&[&[u8]], _) = match name {
                [b'/', ..] => (&[], from_folder(name).unwrap_or(name)),
                _ if same(here, folder) => (&[], name),
                _ => (&[within.unwrap_or(here), b"/"], name),
            };
            self.line.set(&[toolchain, b"\t"])?;
            self.line.append(start)?;
            self.line.append(&[name, ending, b"\n"])?;
            add_to(record, APPEND, self.line.get());
            Some(())
        };
        if let Some(output) = output(arguments) {
            return if after(output, b"/dev/").is_some() || same(output, b"-") { None } else { add(output, b"") };
        }
        let has = |options: &[&[u8]]| arguments.strings().any(|it| is_one_of(it, options));
        let mut stems = arguments.strings().skip(1).filter_map(input_stem).peekable();
        if has(&[b"-E", b"-M", b"-MM"]) || stems.peek().is_none() {
            return None;
        }
        let ways: [(&[&[u8]], &[u8]); 4] = [
            (&[b"-c", b"-dc", b"--compile"], b".o"),
            (&[b"-ptx", b"--ptx"], b".ptx"),
            (&[b"-cubin", b"--cubin"], b".cubin"),
            (&[b"-fatbin", b"--fatbin"], b".fatbin"),
        ];
        match ways.iter().find(|(options, _)| has(options)) {
            Some((_, ending)) => stems.try_for_each(|stem| add(stem, ending)),
            None => add(b"a.out", b""),
        }
    }

    /// For make, ninja or CMake: ends the process if its folder was made with another toolchain.
    fn check(&mut self, arguments: List, environment: List) -> Option<()> {
        // These are CMake's trials of the compilers.
        if before(self.here.get(), PRIVATE_FOLDERS[0]).is_some() {
            return None;
        }
        let is_cmake = same(arguments.program(), b"cmake");
        let variable = self.variable.set(&[FOLDER_IS, self.here.get()])?;
        if is_cmake {
            let named = self.cmake_folder(arguments)?;
            self.enter(named)?;
        } else {
            values(arguments, &[b"-C", b"--directory", b"-sC", b"-kC"]).try_for_each(|named| self.enter(named))?;
        }
        let folder = after(self.variable.get(), FOLDER_IS)?;
        // A make that runs itself again has been checked.
        if environment.value(FOLDER_IS).is_some_and(|checked| same(checked, folder)) {
            return None;
        }
        if [BUILT, PRIVATE_FOLDERS[0], PRIVATE_FOLDERS[1]]
            .iter()
            .any(|mark| self.path.existing(&[folder, mark]).is_some())
        {
            let start =
                [c"/bin/sh".as_ptr(), environment.value(b"GPUSTORE_CHECK=")?.as_ptr().cast(), folder.as_ptr().cast()];
            let words = start.into_iter().chain(arguments.pointers()).take(MAX_ARGUMENTS - 1);
            for (place, word) in self.command.iter_mut().zip(words) {
                // SAFETY: `place` is a reference. Volatile, or the compiler calls `memcpy`.
                unsafe { core::ptr::write_volatile(place, word) };
            }
            if status_of(&self.command, environment) == STOP {
                exit(STOP);
            }
        }
        if !is_cmake {
            // SAFETY: `self.variable` is static, and is not written again.
            unsafe { environment.replace(FOLDER_IS, variable) };
        }
        Some(())
    }

    /// Moves the folder in `self.variable` to `named`.
    fn enter(&mut self, named: &[u8]) -> Option<()> {
        match named {
            [] | [b'.'] => return Some(()),
            [b'/', ..] => self.variable.set(&[FOLDER_IS, named]),
            _ => self.variable.append(&[b"/", named]),
        }
        .map(drop)
    }

    /// The folder that CMake is about to configure or build in, if its arguments say.
    fn cmake_folder(&mut self, arguments: List) -> Option<&'static [u8]> {
        let others: [&[u8]; 7] = [b"-E", b"-P", b"--fresh", b"--preset", b"--version", b"--help", b"--workflow"];
        if arguments.strings().any(|argument| others.iter().any(|other| after(argument, other).is_some())) {
            return None;
        }
        let mut configured =
            arguments.strings().skip(1).filter(|it| self.path.existing(&[it, b"/CMakeCache.txt"]).is_some());
        values(arguments, &[b"-B", b"--build"]).next().or_else(|| configured.next()).or(Some(b"."))
    }
}

/// The file that a compiler is told to write.
fn output(arguments: List) -> Option<&'static [u8]> {
    let pairs = arguments.strings().zip(arguments.strings().skip(1));
    let separate =
        pairs.filter(|(option, _)| is_one_of(option, &[b"-o", b"--output-file"])).last().map(|(_, value)| value);
    let is_option =
        |name: &&[u8]| [&b"dir"[..], b"ptf", b"ptix", b"penmp"].iter().any(|rest| after(name, rest).is_some());
    separate.or_else(|| values(arguments, &[b"-o", b"--output-file"]).find(|name| !is_option(name)))
}

/// The name of a source or object file, without its folder and its ending.
fn input_stem(argument: &[u8]) -> Option<&[u8]> {
    let name = file_name(argument);
    let (stem, ending) = name.split_at_checked(name.iter().rposition(|&byte| byte == b'.')?)?;
    let endings: [&[u8]; 11] =
        [b".cu", b".hip", b".c", b".cc", b".cpp", b".cxx", b".C", b".f", b".f90", b".F90", b".o"];
    (after(argument, b"-").is_none() && is_one_of(ending, &endings)).then_some(stem)
}

/// Writes `line` to the file at `path`, opened with `flags`. A folder that cannot take it is no reason to stop a build.
fn add_to(path: *const c_char, flags: usize, line: &[u8]) {
    // SAFETY: `path` comes from a `Text`, so it ends in a NUL, and the descriptor is this function's own.
    unsafe {
        if let Ok(file) = syscall(OPENAT, [AT_FDCWD, path as usize, CREATE | NO_FOLLOW | flags, 0o666]).try_into() {
            write(file, line);
            syscall(CLOSE, [file, 0, 0, 0]);
        }
    }
}

/// Runs `command`, which ends in a null pointer, and returns its exit status.
fn status_of(command: &[*const c_char; MAX_ARGUMENTS], environment: List) -> usize {
    let mut status = 0_u32;
    // SAFETY: with these flags `clone` is `fork`, and the process has one thread. The lists end in null pointers.
    unsafe {
        match syscall(CLONE, [SIGCHLD, 0, 0, 0]) {
            0 => {
                syscall(EXECVE, [command[0] as usize, command.as_ptr() as usize, environment.address(), 0]);
                exit(0);
            }
            child @ 1.. => _ = syscall(WAIT4, [child as usize, &raw mut status as usize, 0, 0]),
            _ => {}
        }
    }
    status as usize >> 8
}
