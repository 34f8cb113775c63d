//! What both test suites share. Tests drive the built binary from shell scripts, as a user would.
#![allow(dead_code, reason = "each suite uses a part")]

pub mod archive;
pub mod server;
pub mod site;
pub mod stand_ins;

/// Waits for something that another process does, and fails after two minutes.
#[track_caller]
pub fn wait_for(what: &str, mut has_happened: impl FnMut() -> bool) {
    for _ in 0..12_000 {
        if has_happened() {
            return;
        }
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    panic!("gave up waiting for {what}");
}
