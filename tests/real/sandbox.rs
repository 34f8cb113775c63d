//! What a sandboxed build can and cannot do, and that it gives the same bytes everywhere.

use std::fs;

use nix::sys::signal::Signal;

use crate::support::server::Server;
use crate::support::site::{Site, USERS, assert_holds, assert_lacks};
use crate::support::wait_for;
use crate::{CUDA_11, CUDA_12, SANDBOXES, SMALL, site, site_with_empty_store};

fn each_sandbox(spec: &str) -> impl Iterator<Item = Site> {
    SANDBOXES.into_iter().map(|kind| {
        let mut site = site(&[spec]);
        site.set("GPUSTORE_SANDBOX", kind);
        site
    })
}

fn builds_the_same_everywhere(toolkit: &str, cudnn: &str) {
    let spec = format!("{toolkit}+cmake+ninja");
    let sites = [(site(&[&spec]), "a", 1), (site_with_empty_store(USERS[1], &[&spec]), "some/other folder", 4)];
    let builds = sites.each_ref().map(|(site, folder, jobs)| {
        site.copy("tests/fixtures", folder);
        site.spawn(&format!(
            r"cd '{folder}'; umask 0{jobs}7; GPUSTORE_SANDBOX=namespaces gpustore build {spec} --arch 8.0 -- sh -ec '
            for kind in Release Debug; do
                cmake -GNinja -S cmake -B $kind -DCMAKE_BUILD_TYPE=$kind >&2 && ninja -j{jobs} -C $kind >&2
            done
            nvcc version.cu cmake/hidden.cu -lcudnn -o one-step
            sha256sum one-step */app */start */lib*.so */lib*.a'"
        ))
    });
    let [first, second] = builds.map(crate::support::site::Running::ok);
    assert_eq!(first.lines().count(), 11);
    assert_eq!(first, second);

    let site = &sites[0].0;
    assert_lacks(
        &site.ok("cd a; readelf -d one-step */app */start */lib*.so"),
        &["/gpustore", "/build", "stubs", "/usr/local"],
    );
    assert_eq!(site.ok(&format!("gpustore run {spec} -- a/Release/app")), cudnn);
}

#[test]
fn cuda_11_builds_the_same_everywhere() {
    builds_the_same_everywhere(CUDA_11, "8907");
}

#[test]
fn cuda_12_builds_the_same_everywhere() {
    builds_the_same_everywhere(CUDA_12, "91002");
}

#[test]
fn a_build_compiles_but_cannot_use_the_hosts_headers() {
    for site in each_sandbox(CUDA_11) {
        assert_eq!(
            site.ok(&format!("gpustore build {CUDA_11} -- sh -c 'nvcc version.cu -lcudnn -o version && ./version'")),
            "8907"
        );
        // Only root can plant one there; anyone else tries a header that the host has anyway.
        let planted = tempfile::Builder::new()
            .suffix(".h")
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644))
            .tempfile_in("/usr/local/include");
        let header = planted.as_ref().map_or("/usr/include/stdio.h".as_ref(), |file| file.path()).display();
        site.write("host.c", format!("#include \"{header}\"\n"));
        site.ok("gcc -c host.c");
        site.fails(&format!("gpustore build {CUDA_11} -- gcc -c host.c"), &[&header.to_string()]);
    }
}

#[test]
fn a_build_reaches_only_what_was_opened() {
    for mut site in each_sandbox(SMALL) {
        let server = Server::of(site.path(""));
        site.write("../home/secret", "secret");
        site.set("TOKEN", "secret").set("PORT", server.url.rsplit(':').next().unwrap());
        let build = |flags: &str, script: &str| format!("gpustore build {SMALL} {flags} -- bash -ec \"{script}\"");

        site.fails(&build("", "cat $HOME/secret"), &["secret"]);
        assert_eq!(site.ok(&build("--bind $HOME", "cat $HOME/secret")), "secret");
        site.fails(&build("--bind $HOME", "touch $HOME/new"), &["new"]);
        site.ok(&build("--bind $HOME:rw", "touch $HOME/new"));

        assert_lacks(&site.ok(&build("", "env; cat /proc/[0-9]*/environ || true")), &["secret"]);
        assert_holds(&site.ok(&build("--env TOKEN --env B=c", "env")), &["TOKEN=secret", "B=c"]);

        let request = r"exec 3<>/dev/tcp/127.0.0.1/$PORT; printf 'GET /sum.cu HTTP/1.1\r\n\r\n' >&3; cat <&3";
        site.fails(&build("", request), &["/dev/tcp"]);
        assert!(server.requests().is_empty());
        assert_holds(&site.ok(&build("--network", request)), &["cublasSasum"]);

        for change in ["chmod u+w", "touch", "rm -f", "truncate -s 0"] {
            site.fails(&build("", &format!(r"{change} \$(realpath \$(which make))")), &["make"]);
        }
        site.fails(&build("", r"chmod u+w \$GPUSTORE_PROFILE"), &["chmod"]);
    }
}

#[test]
fn a_sealed_build_sees_fixed_surroundings() {
    let site = site(&[CUDA_11]);
    let seen = site.ok(&format!(
        "umask 077; TZ=Asia/Tokyo gpustore build {CUDA_11} -- sh -c 'pwd; whoami; uname -n; umask; date +%Z; ls /usr/local/cuda/bin/nvcc /home; touch made'"
    ));
    assert_eq!(
        seen.split_whitespace().collect::<Vec<_>>(),
        ["/build", "builder", "gpustore", "0022", "UTC", "/usr/local/cuda/bin/nvcc", "/home:", "builder"]
    );
    site.ok("test -O made");
    let interfaces = format!("gpustore build {SMALL} -- sh -c 'cat /proc/[0-9]*/task/*/net/dev' | grep -o '[^ ]*:'");
    assert_eq!(site.ok(&format!("{interfaces} | sort -u")), "lo:");
    site.ok(&format!(
        "gpustore build {SMALL} -- which sh bash ls sed grep awk find tar gzip patch diff make /usr/bin/env"
    ));
}

#[test]
fn a_confined_build_is_never_called_sealed() {
    let site = site(&[SMALL]);
    assert_eq!(site.says(&format!("gpustore -q build {SMALL} -- true")), "");
    // Inside this namespace no further one can be made, as in a default container.
    let denied = "unshare --user --map-root-user sh -c 'echo 0 >/proc/sys/user/max_user_namespaces; exec \"$@\"' -";
    // Under a masked `/proc` they can be made, and entering fails halfway.
    let masked = "unshare --user --map-root-user --mount sh -c 'mount -t tmpfs none /proc/fs; exec \"$@\"' -";
    let cluster = denied.replace("max_user", "max_net");
    for container in [denied, masked, &cluster] {
        let said = site.says(&format!("{container} gpustore -q build {SMALL} -- sh -c 'echo ran >>runs'"));
        assert_holds(&said, &["confined, not sealed"]);
        assert_lacks(&said, &["error"]);
    }
    assert_eq!(site.ok("cat runs"), "ran\nran\nran");
    site.fails(
        &format!("GPUSTORE_SANDBOX=namespaces {denied} gpustore build {SMALL} -- true"),
        &["sysctl -w user.max_user_namespaces"],
    );
}

#[test]
fn a_command_that_fails_as_a_sandbox_would_is_not_run_again() {
    let site = site(&[SMALL]);
    site.ok(&format!("gpustore install {SMALL} --sealed"));
    let build = site.spawn(&format!("gpustore build {SMALL} -- sh -c 'echo ran >>runs; exit 125'"));
    assert_eq!(build.output().status.code(), Some(125));
    assert_eq!(site.ok("cat runs"), "ran");
}

#[test]
fn signals_and_status_pass_and_nothing_outlives_the_command() {
    for site in each_sandbox(SMALL) {
        assert_eq!(site.spawn(&format!("gpustore build {SMALL} -- sh -c 'exit 7'")).output().status.code(), Some(7));
        assert_eq!(site.spawn(&format!("gpustore build {SMALL} -- no-such-command")).output().status.code(), Some(127));
        for (signal, status) in [(Signal::SIGTERM, Some(9)), (Signal::SIGINT, Some(9)), (Signal::SIGKILL, None)] {
            let script = "trap \"exit 9\" TERM INT; sleep 1000 & touch started; wait";
            let build = site.spawn(&format!("exec gpustore build {SMALL} -- bash -c '{script}'"));
            wait_for("the build", || fs::remove_file(site.path("started")).is_ok());
            build.signal(signal);
            // The output ends only once `sleep`, which holds it open, is gone.
            assert_eq!(build.output().status.code(), status);
        }
    }
}
