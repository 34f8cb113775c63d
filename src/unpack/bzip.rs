//! Decodes bzip2 on every core, in bounded memory.
//!
//! Its blocks are independent, but have no index and start at any bit. So the stream is cut at each marker, and
//! each block is wrapped as a stream of its own for the library to decode.

use std::collections::VecDeque;
use std::io::{self, BufRead, Cursor, Read};
use std::sync::{Arc, mpsc};

use crate::common::cores;

const BLOCK: u64 = 0x3141_5926_5359;
const END: u64 = 0x1772_4538_5090;
const MARKER_BITS: usize = 48;
/// Well over what the largest block takes.
const MAX_SEGMENT: usize = 4 << 20;

/// The values that a marker, at any of its eight shifts, gives the third byte from its end. Few need a closer look.
const MAY_BE_MARKER: [bool; 256] = {
    let mut table = [false; 256];
    let mut after = 0;
    while after < 8 {
        table[(BLOCK << after >> 16) as u8 as usize] = true;
        table[(END << after >> 16) as u8 as usize] = true;
        after += 1;
    }
    table
};

/// The bits from one marker to the next.
struct Segment {
    bytes: Vec<u8>,
    /// The bits before the marker in the first byte.
    skip: usize,
    bits: usize,
    is_block: bool,
}

impl Segment {
    /// This and the next as one, for when the marker between them was only data that looked like one.
    fn join(&self, next: &Self) -> Self {
        let bytes = [&self.bytes[..(self.skip + self.bits) / 8], &next.bytes].concat();
        Self { bytes, bits: self.bits + next.bits, ..*self }
    }

    fn decode(&self) -> io::Result<Vec<u8>> {
        let following = self.bytes.iter().skip(1).chain(&[0]);
        let aligned = self
            .bytes
            .iter()
            .zip(following)
            .map(|(high, low)| (u16::from_be_bytes([*high, *low]) >> (8 - self.skip)) as u8);
        let mut stream: Vec<u8> = b"BZh9".iter().copied().chain(aligned.take(self.bits.div_ceil(8))).collect();
        // A stream of one block ends with the marker and that block's own checksum.
        let checksum = stream
            .get(10..14)
            .ok_or(io::ErrorKind::InvalidData)?
            .iter()
            .fold(0, |sum, byte| sum << 8 | u128::from(*byte));
        let used = self.bits % 8;
        let last = if used == 0 { 0 } else { stream.pop().map_or(0, |byte| byte >> (8 - used)) };
        let tail = (u128::from(last) << 80 | u128::from(END) << 32 | checksum) << (48 - used);
        stream.extend(&tail.to_be_bytes()[..11]);
        let mut decoded = Vec::with_capacity(1 << 20);
        bzip2::bufread::BzDecoder::new(stream.as_slice()).read_to_end(&mut decoded)?;
        Ok(decoded)
    }
}

type Pending = (Arc<Segment>, mpsc::Receiver<io::Result<Vec<u8>>>);

pub struct Decoder<R> {
    input: R,
    /// What has been read since the last marker began; `None` after the end.
    open: Option<Segment>,
    /// The last eight bytes read.
    window: u64,
    has_marker: bool,
    pending: VecDeque<Pending>,
    ready: Cursor<Vec<u8>>,
}

impl<R: BufRead> Decoder<R> {
    pub fn new(input: R) -> Self {
        let open = Some(Segment { bytes: Vec::new(), skip: 0, bits: 0, is_block: false });
        Self { input, open, window: 0, has_marker: false, pending: VecDeque::new(), ready: Cursor::default() }
    }

    fn next_segment(&mut self) -> io::Result<Option<Segment>> {
        while let Some(open) = &mut self.open {
            let chunk = self.input.fill_buf()?;
            let window = &mut self.window;
            if open.bytes.len() > MAX_SEGMENT || (chunk.is_empty() && (open.is_block || !self.has_marker)) {
                return Err(io::Error::other("the bzip2 stream is damaged or cut short"));
            } else if chunk.is_empty() {
                self.open = None;
                break;
            }
            let found = chunk.iter().enumerate().find_map(|(at, byte)| {
                *window = *window << 8 | u64::from(*byte);
                if !MAY_BE_MARKER[usize::from((*window >> 16) as u8)] {
                    return None;
                }
                let marker = |after: usize| *window >> after & ((1 << MARKER_BITS) - 1);
                (0..8)
                    .find(|after| matches!(marker(*after), BLOCK | END))
                    .map(|after| (at + 1, after, marker(after) == BLOCK))
            });
            let count = found.map_or(chunk.len(), |(count, ..)| count);
            open.bytes.extend_from_slice(&chunk[..count]);
            self.input.consume(count);
            if let Some((_, after, is_block)) = found {
                let start = (8 * open.bytes.len()).saturating_sub(after + MARKER_BITS).max(open.skip);
                let next = Segment { bytes: open.bytes[start / 8..].into(), skip: start % 8, bits: 0, is_block };
                (open.bits, self.has_marker) = (start - open.skip, true);
                return Ok(self.open.replace(next));
            }
        }
        Ok(None)
    }

    /// The next segment, with others after it already being decoded.
    fn next_pending(&mut self) -> io::Result<Option<Pending>> {
        while self.pending.len() < 2 * cores().min(16) + 2 {
            let Some(segment) = self.next_segment()?.map(Arc::new) else { break };
            let (send, receive) = mpsc::channel();
            self.pending.push_back((Arc::clone(&segment), receive));
            rayon::spawn(move || drop(send.send(if segment.is_block { segment.decode() } else { Ok(Vec::new()) })));
        }
        Ok(self.pending.pop_front())
    }
}

impl<R: BufRead> Read for Decoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.ready.fill_buf()?.is_empty() {
            let Some((segment, decoded)) = self.next_pending()? else { break };
            self.ready = Cursor::new(match decoded.recv().map_err(io::Error::other)? {
                Ok(bytes) => bytes,
                Err(error) => segment.join(&self.next_pending()?.ok_or(error)?.0).decode()?,
            });
        }
        self.ready.read(buffer)
    }
}
