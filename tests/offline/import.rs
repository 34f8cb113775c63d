//! Pins that gpustore writes: from indexes, and from what the user has.

use crate::support::archive::{file, link, noise, pack, sha256};
use crate::support::server::{Reply, Server};
use crate::support::site::{Site, assert_holds};

#[test]
fn pinned_ranges_fetch_a_part_and_work_without_range_support() {
    let mut site = Site::new();
    let members = [
        file("usr/bin/first", "#!/bin/sh\necho 1"),
        file("usr/big.a", noise("", 3 << 20)),
        file("usr/bin/last", "#!/bin/sh\necho 2"),
    ];
    let deb = pack("deb", &members);
    site.write("../mirror/debian/pool/big.deb", &deb);
    site.write(
        "Packages",
        format!(
            "Package: big\nVersion: 1.0-1\nFilename: pool/big.deb\nSize: {}\nSHA256: {}\n",
            deb.len(),
            sha256(&deb)
        ),
    );
    let rule = "import.ranges = ['big']\npick = { components.core = ['big'], layout = { keep = ['usr/bin/*'], move.usr = '' } }";
    site.write(
        "../home/.config/gpustore/manifests/big.toml",
        format!("format = 1\nname = 'big'\nrole = 'tool'\n[[rule]]\n{rule}"),
    );
    site.ok("gpustore import debian big-1.0 --suite any --index Packages");
    for has_ranges in [true, false] {
        let server =
            Server::faulty(site.path("../mirror"), move |_| if has_ranges { Reply::Serve } else { Reply::IgnoreRange });
        assert_eq!(
            site.set("GPUSTORE_MIRROR", &server.url).ok("gpustore gc; gpustore run big -- sh -c 'first; last'"),
            "1\n2"
        );
        assert_eq!(server.sent("big") < 600_000, has_ranges);
    }
}

#[test]
fn any_conda_tool_is_pinned_with_what_it_needs() {
    let site = Site::new();
    let record = |name: &str, depends: &[&str]| {
        let file_name = format!("{name}-1.2-0.conda");
        let bytes = pack("conda", &[file(&format!("bin/{name}"), "#!/bin/sh\necho ok")]);
        site.write(format!("../mirror/conda/conda-forge/noarch/{file_name}"), &bytes);
        let fields = serde_json::json!({
            "name": name, "version": "1.2", "build": "0", "build_number": 0, "subdir": "noarch", "depends": depends,
            "size": bytes.len(), "sha256": sha256(&bytes),
        });
        (file_name, fields)
    };
    let packages: serde_json::Map<_, _> = [record("shown", &["hidden"]), record("hidden", &[])].into_iter().collect();
    let index = serde_json::json!({ "info": { "subdir": "noarch" }, "packages.conda": packages }).to_string();
    for (subdir, text) in [("noarch", index.as_str()), (gpustore::host::Platform::HOST.conda(), "{}")] {
        site.write(
            format!("../mirror/conda/conda-forge/{subdir}/repodata.json.zst"),
            zstd::encode_all(text.as_bytes(), 1).unwrap(),
        );
    }
    assert_eq!(
        site.ok("gpustore import conda shown >&2; gpustore run shown-1.2 -- sh -c 'shown; ! command -v hidden'"),
        "ok"
    );
    assert_eq!(site.objects().len(), 2);
}

#[test]
fn an_adopted_folder_and_archive_outlive_their_originals() {
    let site = Site::new();
    site.package("gcc", "12.9", "[[rule]]\nfits.requires.sysroot = '2.39.9'", &[file("bin/x", "")]);
    site.package("sysroot", "2.39.9", "", &[file("x", "")]);
    site.write("cuda-12.3/targets/x86_64-linux/include/cuda.h", "#define CUDA_VERSION 12030\n");
    site.write("cuda-12.3/targets/x86_64-linux/lib/libcudart.so.12", "runtime");
    site.write("cuda-12.3/bin/nvcc", "#!/bin/sh\necho adopted");
    site.ok("cd cuda-12.3; chmod +x bin/nvcc; ln -s targets/x86_64-linux/include; ln -s $PWD/targets/x86_64-linux/lib lib64");
    let header = file(
        "cuda/include/cudnn_version.h",
        "#define CUDNN_MAJOR 8\n#define CUDNN_MINOR 9\n#define CUDNN_PATCHLEVEL 2\n",
    );
    site.write(
        "cudnn-linux_cuda12.tgz",
        pack("gz", &[header, file("cuda/lib64/libcudnn.so.8", "dnn"), link("cuda/lib64/libcudnn.so", "libcudnn.so.8")]),
    );
    assert_eq!(site.ok("gpustore adopt cuda-12.3; gpustore adopt cudnn-*.tgz"), "cuda-12.3@local\ncudnn-8.9.2@local");

    site.ok("rm -r cuda-12.3 cudnn-*; gpustore gc");
    let script = "nvcc; cd $CUDA_HOME; ls include/cuda.h; cat lib64/libcudart.so.12 lib64/libcudnn.so";
    assert_eq!(
        site.ok(&format!("gpustore run cuda-12.3+cudnn-8.9.2 -- sh -ec '{script}'")),
        "adopted\ninclude/cuda.h\nruntimednn"
    );
    site.fails("gpustore install cuda-11.8+cudnn-8.9.2", &["needs cuda 12"]);
    site.ok("gpustore uninstall cuda-12.3 cudnn; gpustore gc");
    assert_eq!(site.objects(), [""; 0]);
}

#[test]
fn what_no_header_names_must_be_named() {
    let site = Site::new();
    site.write("thing/v1/bin/thing", "#!/bin/sh\necho thing");
    site.fails("chmod +x thing/v1/bin/*; gpustore adopt thing", &["cannot tell", "--as"]);
    assert_holds(
        &site.ok("gpustore adopt thing --as thing-1 --role tool; gpustore run thing -- thing"),
        &["thing-1@local\nthing"],
    );
}
