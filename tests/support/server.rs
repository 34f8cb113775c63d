//! A loopback server for a mirror's folder, which can misbehave on request.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

#[derive(Clone, Debug, Default)]
pub struct Request {
    /// How many came before it.
    pub number: usize,
    pub path: String,
    /// Its header lines, with names in lower case.
    pub headers: String,
    /// The first byte asked for.
    pub start: u64,
    /// The bytes of the file that were sent.
    pub sent: u64,
}

/// What to do with one request.
pub enum Reply {
    Serve,
    IgnoreRange,
    /// Close the connection after this many bytes.
    CutAfter(u64),
    /// Serve with every bit flipped.
    Garble,
    /// Wait, then serve.
    Delay(Duration),
    /// A status, further header lines and a body.
    Status(u16, String, &'static str),
}

pub struct Server {
    pub url: String,
    log: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    pub fn of(root: impl Into<PathBuf>) -> Self {
        Self::faulty(root, |_| Reply::Serve)
    }

    pub fn faulty(root: impl Into<PathBuf>, choose: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { url: format!("http://{}", listener.local_addr().unwrap()), log: Arc::default() };
        let shared = Arc::new((root.into(), choose, Arc::clone(&server.log)));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let shared = Arc::clone(&shared);
                // A client that hangs up is no failure of the server's.
                std::thread::spawn(move || drop(answer(stream, &shared.0, &shared.1, &shared.2)));
            }
        });
        server
    }

    pub fn requests(&self) -> Vec<Request> {
        self.log.lock().unwrap().clone()
    }

    /// The bytes sent of files whose paths hold `word`.
    pub fn sent(&self, word: &str) -> u64 {
        self.requests().iter().filter(|it| it.path.contains(word)).map(|it| it.sent).sum()
    }
}

fn answer(
    mut stream: TcpStream,
    root: &Path,
    choose: &impl Fn(&Request) -> Reply,
    log: &Mutex<Vec<Request>>,
) -> io::Result<()> {
    let lines: Vec<String> =
        BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let target = lines.first().and_then(|line| line.split(' ').nth(1)).ok_or(io::ErrorKind::InvalidInput)?;
    let range = lines.iter().find_map(|line| line.strip_prefix("range: bytes=")?.split_once('-'));
    let (start, last): (u64, Option<u64>) =
        range.map_or((0, None), |(start, last)| (start.parse().unwrap(), last.parse().ok()));
    let mut request = Request { path: target.into(), headers: lines[1..].join("\n"), start, ..Request::default() };
    {
        let mut log = log.lock().unwrap();
        request.number = log.len();
        log.push(request.clone());
    }
    let reply = choose(&request);
    let mut head = |status: u16, length: u64, more: &str| {
        write!(stream, "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {length}\r\n{more}\r\n")
    };
    match &reply {
        Reply::Status(status, more, body) => {
            return head(*status, body.len() as u64, more).and_then(|()| stream.write_all(body.as_bytes()));
        }
        Reply::Delay(time) => std::thread::sleep(*time),
        _ => {}
    }
    let Ok(mut file) = std::fs::File::open(root.join(&target[1..])) else { return head(404, 0, "") };
    let size = file.metadata()?.len();
    let mut left = size;
    if range.is_none() || matches!(reply, Reply::IgnoreRange) {
        head(200, size, "")?;
    } else {
        let end = last.map_or(size, |last| size.min(last + 1));
        left = end - file.seek(SeekFrom::Start(start))?;
        head(206, left, &format!("Content-Range: bytes {start}-{}/{size}\r\n", end - 1))?;
    }
    let mut body = file.take(if let Reply::CutAfter(count) = reply { count.min(left) } else { left });
    let mut buffer = vec![0; 1 << 16];
    while let count @ 1.. = body.read(&mut buffer)? {
        if matches!(reply, Reply::Garble) {
            for byte in &mut buffer {
                *byte = !*byte;
            }
        }
        log.lock().unwrap()[request.number].sent += count as u64;
        stream.write_all(&buffer[..count])?;
    }
    Ok(())
}
