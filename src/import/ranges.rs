//! Finds the xz blocks of a `.deb` that hold the files a layout keeps.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, bail, ensure};

use crate::catalog::source::{ByteRange, Layout};
use crate::unpack::decode::decompress;
use crate::unpack::select::Selector;

/// The size of an xz stream's header, and of its footer.
const FRAME: u64 = 12;
const TAR_BLOCK: u64 = 512;

/// One xz block: where it is in the archive, and in the decoded tar file.
struct Block {
    packed: Range<u64>,
    decoded: Range<u64>,
}

/// The ranges of the verified archive `deb` that hold all that `layout` keeps.
pub fn find(mut deb: &File, layout: &Layout) -> Result<Vec<ByteRange>> {
    let data = data_member(deb)?;
    let (check, blocks) = blocks(deb, &data)?;
    let block_at =
        |offset| blocks.iter().position(|block| block.decoded.contains(&offset)).context("the xz index is too short");

    deb.seek(SeekFrom::Start(data.start))?;
    let mut tar = tar::Archive::new(decompress("data.tar.xz", BufReader::new(deb.take(data.end - data.start)))?);
    let selector = Selector::new(layout)?;
    // Each run is its first and last block, and the entries' place in the tar file.
    let mut runs: Vec<(usize, usize, Range<u64>)> = Vec::new();
    let mut end = 0;
    for entry in tar.entries()? {
        let entry = entry?;
        // An entry starts where the last one ended, since a long name comes before its header.
        let start = std::mem::replace(&mut end, entry.raw_file_position() + entry.size().next_multiple_of(TAR_BLOCK));
        if entry.header().entry_type().is_dir() || selector.place(&entry.path()?.to_string_lossy().parse()?)?.is_none()
        {
            continue;
        }
        let first = block_at(start)?;
        let last = block_at(end - 1)?;
        match runs.last_mut() {
            Some(run) if first <= run.1 => (run.1, run.2.end) = (last, end),
            _ => runs.push((first, last, start..end)),
        }
    }
    let pin = |(first, last, entries): (usize, usize, Range<u64>)| {
        let packed = blocks[first].packed.start..blocks[last].packed.end;
        let sha256 = ring::digest::digest(&ring::digest::SHA256, &read(deb, packed.clone())?).into();
        let skip = entries.start - blocks[first].decoded.start;
        let take = entries.end - entries.start;
        Ok(ByteRange { offset: packed.start, size: packed.end - packed.start, sha256, check, skip, take })
    };
    runs.into_iter().map(pin).collect()
}

fn read(file: &File, range: Range<u64>) -> Result<Vec<u8>> {
    let mut bytes = vec![0; usize::try_from(range.end - range.start)?];
    file.read_exact_at(&mut bytes, range.start)?;
    Ok(bytes)
}

fn data_member(mut deb: &File) -> Result<Range<u64>> {
    let mut archive = ar::Archive::new(deb);
    while let Some(member) = archive.next_entry() {
        let member = member?;
        if member.header().identifier() == b"data.tar.xz" {
            let start = deb.stream_position()?;
            return Ok(start..start + member.header().size());
        }
    }
    bail!("only a package with a `data.tar.xz` can be pinned by ranges")
}

/// The stream's kind of check, and its blocks, from the index at its end. liblzma's bindings do not expose it.
fn blocks(deb: &File, stream: &Range<u64>) -> Result<(u8, Vec<Block>)> {
    ensure!(stream.end - stream.start > 2 * FRAME, "the xz stream is too short");
    let footer = read(deb, stream.end - FRAME..stream.end)?;
    let index_size = (u64::from(u32::from_le_bytes(footer[4..8].try_into()?)) + 1) * 4;
    ensure!(
        footer.ends_with(b"YZ") && index_size <= stream.end - stream.start - 2 * FRAME,
        "the xz stream has no footer"
    );
    let index_start = stream.end - FRAME - index_size;
    let mut bytes = read(deb, index_start..stream.end - FRAME)?.into_iter().skip(1);
    // Seven bits in each byte, lowest first; the top bit says that more follow.
    let mut number = || {
        let mut value = 0;
        for shift in (0..56).step_by(7) {
            let byte = bytes.next().context("the xz index is cut short")?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        bail!("the xz index holds too large a number")
    };
    let mut blocks = Vec::new();
    let mut packed = stream.start + FRAME;
    let mut decoded = 0_u64;
    for _ in 0..number()? {
        let block = Block {
            packed: packed..packed.saturating_add(number()?.next_multiple_of(4)),
            decoded: decoded..decoded.saturating_add(number()?),
        };
        (packed, decoded) = (block.packed.end, block.decoded.end);
        blocks.push(block);
    }
    ensure!(packed == index_start, "the xz index does not describe the whole stream");
    Ok((footer[9], blocks))
}
