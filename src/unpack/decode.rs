//! Decompressors, chosen by a file's name.

use std::io::{self, BufRead, Read};

use anyhow::{Result, bail};
use liblzma::bufread::XzDecoder;
use liblzma::stream::{MtStreamBuilder, Stream};

use crate::catalog::source::ByteRange;
use crate::common::cores;

/// The most memory that one xz stream may use.
const XZ_MEMORY: u64 = 1 << 30;

/// Decodes the file called `name`.
pub fn decompress<'a>(name: &str, input: impl BufRead + 'a) -> Result<Box<dyn Read + 'a>> {
    Ok(match name.rsplit('.').next().unwrap_or_default() {
        "tar" => Box::new(input),
        "zst" | "tzst" => Box::new(zstd::Decoder::with_buffer(input)?),
        "gz" | "tgz" => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
        "bz2" | "tbz2" => Box::new(super::bzip::Decoder::new(input)),
        "xz" | "txz" => {
            let threads = u32::try_from(cores())?;
            let stream = MtStreamBuilder::new()
                .threads(threads)
                .memlimit_threading(XZ_MEMORY)
                .memlimit_stop(XZ_MEMORY)
                .decoder()?;
            Box::new(XzDecoder::new_stream(input, stream))
        }
        _ => bail!("`{name}` is not a .conda, .deb, .zip, .whl, or .tar with xz, zst, gz or bz2"),
    })
}

/// Decodes the tar entries in a pinned range, whose bytes `blocks` gives.
pub fn range_stream<'a>(range: &ByteRange, blocks: impl BufRead + 'a) -> Result<impl Read + 'a> {
    // The blocks lack their stream's header. Reading stops within them, so the index after them is never missed.
    let flags = [0, range.check];
    let mut crc = flate2::Crc::new();
    crc.update(&flags);
    let header = io::Cursor::new([b"\xfd7zXZ\0".as_slice(), &flags, &crc.sum().to_le_bytes()].concat());
    let mut decoder = XzDecoder::new_stream(header.chain(blocks), Stream::new_stream_decoder(XZ_MEMORY, 0)?);
    io::copy(&mut decoder.by_ref().take(range.skip), &mut io::sink())?;
    Ok(decoder.take(range.take))
}
