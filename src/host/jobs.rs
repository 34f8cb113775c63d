//! How many compilers fit in this machine's, or this container's, memory.

use std::path::Path;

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
        let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        let limit = cgroup_memory(Path::new("/sys/fs/cgroup"), &groups);
        Self::fitting(crate::common::cores(), limit.map_or(ram, |limit| limit.min(ram)))
    }

    /// Leaves a tenth of the memory spare. Processes scale better than threads, so threads come only on large machines.
    pub fn fitting(cores: usize, memory: u64) -> Self {
        let slots = usize::try_from(memory / 10 * 9 / BYTES_PER_THREAD).map_or(cores, |fit| fit.clamp(1, cores));
        let threads = if slots >= 16 { 2 } else { 1 };
        Self { processes: slots / threads, threads }
    }
}

/// The tightest memory limit on the cgroups in `groups` (the text of `/proc/self/cgroup`) or above them.
pub fn cgroup_memory(mount: &Path, groups: &str) -> Option<u64> {
    let limits = groups.lines().filter_map(|line| match line.splitn(3, ':').collect::<Vec<_>>()[..] {
        [_, "", group] => Some((mount.to_owned(), group, "memory.max")),
        [_, "memory", group] => Some((mount.join("memory"), group, "memory.limit_in_bytes")),
        _ => None,
    });
    limits
        .flat_map(|(root, group, file)| {
            Path::new(group.trim_start_matches('/')).ancestors().map(move |group| root.join(group).join(file))
        })
        .filter_map(|file| std::fs::read_to_string(file).ok()?.trim().parse().ok())
        .min()
}

/// How many processes the kernel has killed for want of memory since it started.
pub fn memory_kills() -> Option<u64> {
    std::fs::read_to_string("/proc/vmstat").ok()?.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
}
