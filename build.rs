//! Embeds `manifests/`, and compiles the two shims in `embedded/shims`.

use std::error::Error;
use std::ffi::OsStr;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=manifests");
    println!("cargo::rerun-if-changed=embedded");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("manifests.rs"), manifest_table()?)?;
    fs::write(out.join("scripts.rs"), script_table()?)?;

    let mut digest = blake3::Hasher::new();
    for source in [sorted(Path::new("embedded/shell"))?, sorted(Path::new("embedded/shims"))?].concat() {
        digest.update(&fs::read(source)?);
    }
    println!("cargo::rustc-env=GPUSTORE_EMBEDDED_SOURCES_DIGEST={}", digest.finalize());
    for name in ["loader", "sandbox"] {
        digest.update(&fs::read(compile_shim(name, &out)?)?);
    }
    digest.update(include_bytes!("src/activate/idle_shim.rs"));
    println!("cargo::rustc-env=GPUSTORE_EMBEDDED_DIGEST={}", &digest.finalize().to_hex()[..16]);
    Ok(())
}

fn sorted(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

/// Lists `manifests/<name>.toml` and then `manifests/pins/<name>/*.toml`.
fn manifest_table() -> Result<String> {
    let mut files: Vec<(PathBuf, PathBuf)> =
        sorted(Path::new("manifests"))?.into_iter().map(|path| (path.with_extension(""), path)).collect();
    for folder in sorted(Path::new("manifests/pins"))? {
        files.extend(sorted(&folder)?.into_iter().map(|path| (folder.clone(), path)));
    }
    let mut table = String::from("&[\n");
    for (package, path) in files.iter().filter(|(_, path)| path.extension().is_some_and(|ending| ending == "toml")) {
        let (name, whole) = (package.file_name().ok_or("a manifest has no name")?, path.canonicalize()?);
        let [name, path, whole] = [name, path.as_ref(), whole.as_ref()].map(OsStr::to_string_lossy);
        writeln!(table, "({name:?}, {path:?}, include_str!({whole:?})),")?;
    }
    Ok(table + "]")
}

/// Lists `manifests/scripts/<package>/*`.
fn script_table() -> Result<String> {
    let mut table = String::from("&[\n");
    for folder in sorted(Path::new("manifests/scripts"))? {
        for script in sorted(&folder)? {
            let name = script.strip_prefix("manifests/scripts")?.to_string_lossy();
            writeln!(table, "({name:?}, include_str!({:?})),", script.canonicalize()?.to_string_lossy())?;
        }
    }
    Ok(table + "]")
}

/// The shims link against nothing, so they load on any glibc.
fn compile_shim(name: &str, out: &Path) -> Result<PathBuf> {
    let library = out.join(format!("{name}.so"));
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc.args(["--edition=2024", "--crate-type=cdylib", "--target", &env::var("TARGET")?.replace("-musl", "-gnu")]);
    rustc.args(["-Cpanic=abort", "-Copt-level=s", "-Clto", "-Cstrip=symbols", "-Clink-arg=-nostdlib"]);
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    if rustc.arg(format!("embedded/shims/{name}.rs")).arg("-o").arg(&library).status()?.success() {
        Ok(library)
    } else {
        Err(format!("cannot compile embedded/shims/{name}.rs").into())
    }
}
