//! Servers that misbehave.

use std::time::Duration;

use crate::support::archive::{file, noise};
use crate::support::server::{Reply, Request, Server};
use crate::support::site::{Site, assert_holds, assert_lacks};

type Fault = fn(&Request) -> Reply;

/// More than two requests' worth.
const SIZE: usize = 9 << 20;

fn served(fault: Fault) -> (Site, Server) {
    let mut site = Site::new();
    site.declare("big", "1", "", &site.publish("big.tar", &[file("data", noise("", SIZE))]));
    let server = Server::faulty(site.path("../mirror"), fault);
    site.set("GPUSTORE_MIRROR", &server.url).set("GPUSTORE_TIMEOUT", "2");
    (site, server)
}

fn status(code: u16, header: &str) -> Reply {
    Reply::Status(code, if header.is_empty() { String::new() } else { format!("{header}\r\n") }, "<html>")
}

#[test]
fn passing_faults_are_ridden_out() {
    let faults: [Fault; 6] = [
        |_| Reply::CutAfter(3 << 20),
        |_| Reply::IgnoreRange,
        |it| if it.number == 0 { Reply::Delay(Duration::from_secs(5)) } else { Reply::Serve },
        |it| if it.number == 0 { status(429, "Retry-After: 1") } else { Reply::Serve },
        |it| if it.number < 2 { status(503, "") } else { Reply::Serve },
        |it| if it.path.contains("//") { Reply::Serve } else { status(302, "Location: /nvidia//big.tar") },
    ];
    for (index, fault) in faults.into_iter().enumerate() {
        let (site, server) = served(fault);
        site.ok("gpustore install big; gpustore verify");
        assert!(index != 0 || server.sent("big") < SIZE as u64 + 100_000, "a broken request was not resumed");
    }
}

#[test]
fn lasting_faults_are_named_and_leave_nothing() {
    let faults: [(Fault, &str); 8] = [
        (|_| Reply::CutAfter(0), "connection"),
        (|_| Reply::Delay(Duration::from_secs(30)), "in time"),
        (|_| status(500, ""), "500"),
        (|_| status(429, "Retry-After: 3600"), "429"),
        (|_| status(401, ""), ".netrc"),
        (|_| status(200, "Content-Type: text/html"), "log in"),
        (|it| status(302, &format!("Location: {}", it.path)), "redirect"),
        (|it| if it.start == 0 { Reply::Serve } else { Reply::Garble }, "SHA-256"),
    ];
    std::thread::scope(|scope| {
        for (fault, words) in faults {
            scope.spawn(move || {
                let (site, _server) = served(fault);
                site.fails("gpustore install big", &["cannot fetch", words]);
                assert_eq!(site.objects(), [""; 0]);
            });
        }
    });
}

#[test]
fn a_slow_download_resumes_in_the_next_run() {
    let (mut site, _first) =
        served(|it| if it.start == 0 { Reply::Delay(Duration::from_millis(1100)) } else { status(404, "") });
    site.set("GPUSTORE_TIMEOUT", "30").fails("gpustore install big", &["404"]);
    let second = Server::of(site.path("../mirror"));
    site.set("GPUSTORE_MIRROR", &second.url).ok("gpustore install big; gpustore verify");
    assert!(second.requests().iter().all(|request| request.start > 0));
}

#[test]
fn credentials_reach_their_host_and_nothing_else() {
    let ways = [
        ("echo 'machine 127.0.0.1 login me password hunter2' > ~/.netrc", "Basic bWU6aHVudGVyMg=="),
        (
            r#"printf '[tokens]\n"127.0.0.1" = "TOKEN"' > ~/.config/gpustore/config.toml; export TOKEN=hunter2"#,
            "Bearer hunter2",
        ),
        ("GPUSTORE_MIRROR=http://me:hunter2@${GPUSTORE_MIRROR#http://}", "Basic bWU6aHVudGVyMg=="),
    ];
    for (set_up, header) in ways {
        let (mut site, elsewhere) = served(|_| Reply::Serve);
        let target = format!("Location: {}/nvidia/big.tar", elsewhere.url.replace("127.0.0.1", "localhost"));
        let own = Server::faulty(
            "",
            move |it| if it.headers.contains(header) { status(302, &target) } else { status(401, "") },
        );
        let said = site
            .set("GPUSTORE_MIRROR", &own.url)
            .says(&format!("{set_up}; gpustore init big; gpustore -v install; cat gpustore.lock >&2"));
        assert_holds(&said, &["GET http://127.0.0.1"]);
        assert_lacks(&said, &["hunter2"]);
        assert!(elsewhere.requests().iter().all(|request| !request.headers.contains("authorization")));
    }
}

#[test]
fn a_mistake_about_another_machine_in_netrc_blocks_nothing() {
    let (site, server) = served(|_| Reply::Serve);
    site.write(
        "../home/.netrc",
        "machine other.example user\r\nnonsense hunter2\r\nmachine 127.0.0.1\r\n login me password right\r\n",
    );
    assert_lacks(&site.says("gpustore install big"), &["hunter2"]);
    assert!(server.requests()[0].headers.contains("authorization"));
}
