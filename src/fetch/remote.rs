//! Reads ranges of a remote file in order, over as many connections as it takes to keep the reader fed.

use std::collections::VecDeque;
use std::ops::Range;

use anyhow::Result;
use bytes::Bytes;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use url::Url;

use super::http::{Client, Cursor, RETRIES};

/// The size of one request.
const PIECE: u64 = 2 << 20;
/// The most pieces of one file in flight, which bounds its memory too.
const MAX_AHEAD: usize = 8;

pub struct Remote {
    runtime: Handle,
    client: Client,
    url: Url,
    /// Not yet asked for.
    ranges: VecDeque<Range<u64>>,
    /// The first piece is streamed. If the server ignores `Range`, this one response serves all the others too.
    first: Option<Cursor>,
    ahead: VecDeque<JoinHandle<Result<VecDeque<Bytes>>>>,
    window: usize,
    ready: VecDeque<Bytes>,
}

impl Remote {
    pub fn new(runtime: Handle, client: Client, url: Url, ranges: Vec<Range<u64>>) -> Self {
        let ranges = ranges.into_iter().filter(|range| !range.is_empty()).collect();
        let ahead = VecDeque::new();
        let ready = VecDeque::new();
        let mut remote = Self { runtime, client, url, ranges, first: None, ahead, window: 1, ready };
        remote.first = remote.next_cursor();
        remote
    }

    /// The next bytes, or `None` after the last range.
    pub fn next(&mut self) -> Result<Option<Bytes>> {
        while let Some(cursor) = &mut self.first {
            let bytes = self.runtime.block_on(cursor.next(RETRIES))?;
            match (bytes, cursor.is_whole) {
                (Some(bytes), true) => return Ok(Some(bytes)),
                (Some(bytes), false) => {
                    self.ask_ahead();
                    return Ok(Some(bytes));
                }
                (None, true) if self.ahead.is_empty() && !self.ranges.is_empty() => {
                    cursor.wanted = self.ranges.pop_front().unwrap_or_default();
                }
                (None, _) => self.first = None,
            }
        }
        if self.ready.is_empty() {
            let Some(piece) = self.ahead.pop_front() else { return Ok(None) };
            if !piece.is_finished() {
                self.window = (self.window + 1).min(MAX_AHEAD);
            } else if self.ahead.iter().all(JoinHandle::is_finished) {
                // The network is ahead of the reader, so pieces would only wait in memory.
                self.window = (self.window - 1).max(1);
            }
            self.ask_ahead();
            self.ready = self.runtime.block_on(piece)??;
        }
        Ok(self.ready.pop_front())
    }

    fn next_cursor(&mut self) -> Option<Cursor> {
        let mut piece = self.ranges.pop_front()?;
        if piece.end != u64::MAX && piece.end - piece.start > PIECE {
            self.ranges.push_front(piece.start + PIECE..piece.end);
            piece.end = piece.start + PIECE;
        }
        Some(Cursor::new(self.client.clone(), self.url.clone(), piece))
    }

    fn ask_ahead(&mut self) {
        while self.ahead.len() < self.window {
            let Some(mut cursor) = self.next_cursor() else { break };
            self.ahead.push_back(self.runtime.spawn(async move {
                let mut chunks = VecDeque::new();
                while let Some(chunk) = cursor.next(RETRIES).await? {
                    chunks.push_back(chunk);
                }
                Ok(chunks)
            }));
        }
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        self.ahead.iter().for_each(JoinHandle::abort);
    }
}
