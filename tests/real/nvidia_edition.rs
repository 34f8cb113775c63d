//! NVIDIA's own archives cannot be had through package mirrors, so real toolkits are repacked into their layout.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use crate::main_job::FIRST_PROGRAM;
use crate::support::archive::sha256;
use crate::support::site::{Site, assert_holds};
use crate::{CUDA_11, CUDA_12, site};

/// A pattern of files, and the archives that hold them before CUDA 13 and from it on. The first match counts.
const ARCHIVES: [(&str, &str, &str); 10] = [
    ("{include/cudnn*,lib/libcudnn*}", "cudnn", "cudnn"),
    ("{include,lib,lib/stubs}/{lib,}cublas*", "libcublas", "libcublas"),
    ("{include,lib,lib/stubs}/{lib,}nvrtc*", "cuda_nvrtc", "cuda_nvrtc"),
    ("include/{cccl,cub,cuda,nv,thrust}/**", "cuda_cccl", "cuda_cccl"),
    ("include/crt/**", "cuda_nvcc", "cuda_crt"),
    ("nvvm/**", "cuda_nvcc", "libnvvm"),
    ("bin/**", "cuda_nvcc", "cuda_nvcc"),
    ("lib/libculibos.a", "cuda_cudart", "cuda_culibos"),
    ("lib/{libcudart*,libcudadevrt.a,stubs/libcuda.so}", "cuda_cudart", "cuda_cudart"),
    ("include/**", "cuda_cudart", "cuda_cudart"),
];

/// Packs the toolkit at `root` into the site's own mirror, and writes the index that NVIDIA would.
fn repack(site: &Site, root: &Path, major: u32) {
    let patterns = gpustore::common::globs(&ARCHIVES.map(|(pattern, ..)| pattern.to_owned())).unwrap();
    let mut lists = BTreeMap::<&str, String>::new();
    for found in walkdir::WalkDir::new(root).into_iter().map(Result::unwrap).filter(|it| it.path().is_file()) {
        let path = found.path().strip_prefix(root).unwrap().to_str().unwrap();
        if let Some((_, old, new)) = patterns.matches(path).first().map(|at| ARCHIVES[*at]) {
            lists.entry(if major < 13 { old } else { new }).or_default().extend([path, "\n"]);
        }
    }
    site.write("extra/LICENSE", "Every archive has one.\n");
    site.write("extra/pkg-config/cudart.pc", "cudaroot=/usr/local/cuda\nlibdir=${cudaroot}/lib64\n");
    let mut index = json!({});
    for (name, list) in lists {
        // NVIDIA uses xz throughout; the large libraries would take minutes to pack with it.
        let (ending, packer) = if name.starts_with("cuda_c") { ("xz", "xz -0") } else { ("zst", "zstd -1") };
        let top = format!("{name}-linux-x86_64-{major}-archive");
        let product = if name == "cudnn" { "cudnn" } else { "cuda" };
        let path = format!("{name}/linux-x86_64/{top}.tar.{ending}");
        let archive = format!("../mirror/nvidia/{product}/redist/{path}");
        let extra = if name == "cuda_cudart" { "pkg-config" } else { "" };
        site.write("list", list);
        site.ok(&format!(
            "mkdir -p $(dirname {archive}); tar -c -I '{packer}' -f {archive} --hard-dereference --transform 's,^,{top}/,S' \
             -C extra LICENSE {extra} -C '{}' -T $PWD/list",
            root.display()
        ));
        let bytes = std::fs::read(site.path(archive)).unwrap();
        let entry: Value = json!({ "relative_path": path, "sha256": sha256(&bytes), "size": bytes.len().to_string() });
        let entry = if name == "cudnn" { json!({ format!("cuda{major}"): entry }) } else { entry };
        index[name] = json!({ "version": major.to_string(), "linux-x86_64": entry });
    }
    site.write("index.json", index.to_string());
}

/// `cuda` and `cudnn` are releases in the catalog, so its rules apply and only its pins are replaced.
fn check(source: &str, cuda: &str, cudnn: &str, expected: &[&str]) {
    let mut site = site(&[source]);
    let root = site.ok(&format!("realpath $(gpustore install {source})/toolkit"));
    repack(&site, root.as_ref(), cuda[..2].parse().unwrap());
    let own = site.path("../mirror").display().to_string();
    site.set("GPUSTORE_MIRROR", own);
    site.ok(&format!(
        "gpustore import nvidia cuda-{cuda} --index index.json; gpustore import nvidia cudnn-{cudnn} --index index.json"
    ));
    let spec = format!("cuda-{cuda}@nvidia:cublas+cudnn-{cudnn}@nvidia");
    let output =
        site.ok(&format!("gpustore shell {spec} <<'END'{FIRST_PROGRAM}\ncat $CUDA_HOME/lib/pkgconfig/cudart.pc\nEND"));
    assert_holds(&output, expected);
    assert_holds(&output, &["cudaroot=${pcfiledir}/../.."]);
}

#[test]
fn cuda_11() {
    check(CUDA_11, "11.8.0", "8.9.7", &["release 11.8", "cudnn 8907"]);
}

#[test]
fn cuda_12() {
    check(CUDA_12, "12.9.1", "9.10.2", &["release 12.9", "cudnn 91002"]);
}

#[test]
fn cuda_13() {
    check("cuda-13.0:cublas+cudnn-9.12", "13.0.2", "9.12.0", &["release 13.0", "cudnn 91200"]);
}
