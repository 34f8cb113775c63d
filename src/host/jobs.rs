//! How many compilers fit in this machine's, or this container's, memory.

use std::path::Path;

use procfs::{FromRead, ProcessCGroups};

/// What one thread of a heavy nvcc run takes.
const BYTES_PER_THREAD: u64 = 4 << 30;

/// Parallelism whose product fits in memory.
#[derive(Debug, PartialEq, Eq)]
pub struct Jobs {
    /// Compilers at once.
    pub processes: usize,
    /// Threads in each nvcc.
    pub threads: usize,
}

impl Jobs {
    /// What the cgroup's memory and cores allow.
    pub fn here() -> Self {
        let ram = nix::sys::sysinfo::sysinfo().map_or(BYTES_PER_THREAD, |info| info.ram_total());
        let groups = ProcessCGroups::from_file("/proc/self/cgroup").ok();
        let limit = groups.and_then(|groups| cgroup_memory(Path::new("/sys/fs/cgroup"), &groups));
        Self::fitting(crate::common::cores(), limit.map_or(ram, |limit| limit.min(ram)))
    }

    /// Leaves a tenth of the memory spare. Processes scale better than threads, so threads come only on large machines.
    pub fn fitting(cores: usize, memory: u64) -> Self {
        let slots = usize::try_from(memory / 10 * 9 / BYTES_PER_THREAD).map_or(cores, |fit| fit.clamp(1, cores));
        let threads = if slots >= 16 { 2 } else { 1 };
        Self { processes: slots / threads, threads }
    }
}

/// The tightest memory limit on the cgroups `groups`, which are under `mount`, or on those above them.
pub fn cgroup_memory(mount: &Path, groups: &ProcessCGroups) -> Option<u64> {
    let mut files = Vec::new();
    for group in groups {
        let (root, name) = if group.hierarchy == 0 {
            (mount.to_owned(), "memory.max")
        } else if group.controllers.iter().any(|controller| controller == "memory") {
            (mount.join("memory"), "memory.limit_in_bytes")
        } else {
            continue;
        };
        let above = Path::new(group.pathname.trim_start_matches('/')).ancestors();
        files.extend(above.map(|group| root.join(group).join(name)));
    }
    files.iter().filter_map(|file| std::fs::read_to_string(file).ok()?.trim().parse().ok()).min()
}

/// How many processes the kernel has killed for want of memory since it started.
pub fn memory_kills() -> Option<u64> {
    procfs::vmstat().ok()?.get("oom_kill").and_then(|count| (*count).try_into().ok())
}
