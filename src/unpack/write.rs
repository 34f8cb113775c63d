//! Gets a file's bytes to the disk as cheaply as possible, since they must be synced before anyone sees them.

use std::fs::{File, Permissions};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::sync::mpsc;
use std::time::{Duration, SystemTime};

use memmap2::MmapMut;
use nix::fcntl::{FallocateFlags, FcntlArg, OFlag, fallocate, fcntl};
use nix::sys::statfs::{EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, fstatfs};

use super::listing::FileInfo;

/// Every stored file's time, and `SOURCE_DATE_EPOCH`: 2 January 1980, which zip can hold in any time zone.
pub const EPOCH: u64 = 315_619_200;
/// The bytes of one write: one huge page.
pub const BUFFER: usize = 2 << 20;
/// Files from this size on are most of a toolchain's bytes, and a build reads little of them.
const HUGE: u64 = 4 << 20;
/// What direct writes must be a multiple of, in memory and in the file.
const PAGE: usize = 4096;

/// A buffer that suits direct writes.
pub fn buffer(size: usize) -> io::Result<MmapMut> {
    let buffer = MmapMut::map_anon(size)?;
    // Only a hint. A direct write pins each page that it takes, and hands it to the disk separately.
    let _ = buffer.advise(memmap2::Advice::HugePage);
    Ok(buffer)
}

/// Writes part of a file that will have `size` bytes.
///
/// A huge file goes past the page cache, which would cost a quarter of an install's work. Any other large write starts
/// the disk, so that little is left for the sync.
pub fn write_at(file: &File, size: u64, bytes: &[u8], offset: u64) -> io::Result<()> {
    let is_aligned = [bytes.as_ptr().addr(), bytes.len(), offset as usize].iter().all(|it| it % PAGE == 0);
    // Elsewhere, as on NFS, each direct write would wait for a round trip.
    let is_local = || fstatfs(file).is_ok_and(|it| [EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC].contains(&it.filesystem_type()));
    if size >= HUGE && is_aligned && is_local() && fcntl(file, FcntlArg::F_SETFL(OFlag::O_DIRECT)).is_ok() {
        if offset == 0 {
            // With its blocks in place, a file takes writes from several threads at once. Without, they take turns.
            let _ = fallocate(file, FallocateFlags::empty(), 0, size.cast_signed());
        }
        let written = file.write_all_at(bytes, offset);
        fcntl(file, FcntlArg::F_SETFL(OFlag::empty()))?;
        // The disk's blocks may be larger than a page.
        if !written.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::InvalidInput) {
            return written;
        }
    }
    file.write_all_at(bytes, offset)?;
    if bytes.len() >= BUFFER {
        let [offset, count] = [offset, bytes.len() as u64].map(u64::cast_signed);
        // SAFETY: the call takes no pointers. It is only a hint, so it may fail.
        unsafe { libc::sync_file_range(file.as_raw_fd(), offset, count, libc::SYNC_FILE_RANGE_WRITE) };
    }
    Ok(())
}

/// Gives a file the mode and time of a stored one.
pub fn set_final_state(file: &File, info: &FileInfo) -> io::Result<()> {
    file.set_permissions(Permissions::from_mode(info.mode()))?;
    file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(EPOCH))
}

/// Fills `buffer` unless the reader ends first.
fn read_full(reader: &mut dyn Read, buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match reader.read(&mut buffer[filled..])? {
            0 => break,
            count => filled += count,
        }
    }
    Ok(filled)
}

/// Copies `content`, which should have `size` bytes, into `file`. Returns the hasher that saw them.
///
/// `buffers` are kept for the next call. For a large file this thread decodes while another hashes and writes.
pub(super) fn copy(
    content: &mut dyn Read,
    size: u64,
    file: &File,
    buffers: &mut Vec<MmapMut>,
) -> io::Result<blake3::Hasher> {
    let mut hasher = blake3::Hasher::new();
    let mut write = |bytes: &[u8]| {
        let offset = hasher.count();
        hasher.update(bytes);
        write_at(file, size, bytes, offset)
    };
    while buffers.len() < if size > BUFFER as u64 { 4 } else { 1 } {
        buffers.push(buffer(BUFFER)?);
    }
    if size <= BUFFER as u64 {
        while let count @ 1.. = read_full(content, &mut buffers[0])? {
            write(&buffers[0][..count])?;
        }
        return Ok(hasher);
    }
    let (send_full, full) = mpsc::channel::<(&mut MmapMut, usize)>();
    let (send_empty, empty) = mpsc::channel();
    // Moved in, so that an early return closes the channel and the writer ends.
    std::thread::scope(move |scope| {
        let writer = scope.spawn(move || {
            full.into_iter().try_for_each(|(buffer, count)| {
                write(&buffer[..count])?;
                // The reader may have finished.
                let _ = send_empty.send(buffer);
                io::Result::Ok(())
            })
        });
        for buffer in buffers.iter_mut().chain(empty) {
            let count = read_full(content, buffer)?;
            if send_full.send((buffer, count)).is_err() || count < BUFFER {
                break;
            }
        }
        drop(send_full);
        writer.join().expect("the writer does not panic")
    })?;
    Ok(hasher)
}
