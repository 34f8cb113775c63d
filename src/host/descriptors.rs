//! The descriptors that this process has open.

use std::os::fd::BorrowedFd;

use anyhow::Result;
use rustix::io::{FdFlags, fcntl_setfd};

use crate::common::files::{children, file_name};

/// Keeps the programs that this process starts from inheriting anything but their standard streams.
pub fn close_all_on_exec() -> Result<()> {
    let open = children("/proc/self/fd".as_ref())?.into_iter().filter_map(|path| file_name(&path).parse().ok());
    for number in open.filter(|number| *number > 2) {
        // SAFETY: only a flag is set, which fails harmlessly on the descriptor that the listing has closed.
        let _ = fcntl_setfd(unsafe { BorrowedFd::borrow_raw(number) }, FdFlags::CLOEXEC);
    }
    Ok(())
}
