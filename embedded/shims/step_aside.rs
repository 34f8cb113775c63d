//! Takes the shim out of the environment of a program whose children it would disturb.
//!
//! They find the profile's libraries through `LD_LIBRARY_PATH` instead, where a missing folder is no error.

use crate::bare::{List, Text, after, file_name, rows, same};

const PROGRAMS: &[u8] = include_bytes!("../../manifests/data/unaudited.txt");
const AUDIT_IS: &[u8] = b"LD_AUDIT=";
const PATH_IS: &[u8] = b"LD_LIBRARY_PATH=";
const OURS: [&[u8]; 2] = [b"GPUSTORE_LIBRARY_PATH=", b"GPUSTORE_FALLBACK_PATH="];

// These become a part of the environment.
static mut AUDIT: Text = Text::EMPTY;
static mut PATH: Text = Text::EMPTY;

fn is_listed(arguments: List) -> bool {
    rows(PROGRAMS).any(|row| {
        let mut words = row.split(|&byte| byte == b' ');
        words.next().is_some_and(|name| same(name, arguments.program()))
            && words.all(|start| arguments.strings().any(|argument| after(argument, start).is_some()))
    })
}

/// Makes `text` the variable that starts with `name`, and lists `entries`.
fn set_list<'a>(
    text: &mut Text,
    name: &[u8],
    entries: impl Iterator<Item = &'a [u8]>,
) -> Option<*const core::ffi::c_char> {
    let variable = text.set(&[name])?;
    for (at, entry) in entries.filter(|entry| !entry.is_empty()).enumerate() {
        text.append(&[if at == 0 { b"" } else { b":" }, entry])?;
    }
    Some(variable)
}

/// Steps aside, if the program that is starting calls for it.
///
/// # Safety
/// Call it once, before the program has a second thread.
pub unsafe fn at_start(arguments: List, environment: List) -> Option<()> {
    if !is_listed(arguments.past_shell()) {
        return None;
    }
    let audits = environment.value(AUDIT_IS)?.split(|&byte| byte == b':');
    let others = audits.filter(|library| !same(file_name(library), b"libgpustore-loader.so"));
    let folders = [PATH_IS, OURS[0], OURS[1]].into_iter().filter_map(|name| environment.value(name));
    // SAFETY: no other thread can use the statics, which are written only here.
    unsafe {
        environment.replace(AUDIT_IS, set_list(&mut AUDIT, AUDIT_IS, others)?);
        // The environment cannot grow, so the list takes the place of one that only the shim reads.
        let place = [PATH_IS, OURS[0], OURS[1]].into_iter().find(|name| environment.value(name).is_some())?;
        environment.replace(place, set_list(&mut PATH, PATH_IS, folders)?);
    }
    Some(())
}
