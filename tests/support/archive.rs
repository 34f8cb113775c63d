//! Small archives, and manifests that pin them.

use std::io::{Cursor, Write};

use tar::EntryType;

use super::site::Site;

/// A value that every format could take for something other than text.
pub const AWKWARD: &str = "it's \"so\" $(touch pwned) `touch pwned` ${HOME} \\n {{shelf}} #!;\nEOF\nnaïve 日本語";

/// One member of an archive. Names are written as they are, however unsafe.
#[derive(Clone)]
pub struct Member {
    pub name: String,
    pub kind: EntryType,
    pub mode: u32,
    /// Its bytes, or a link's target.
    pub content: Vec<u8>,
}

/// A file, which is executable if it starts with `#!`.
pub fn file(name: &str, content: impl AsRef<[u8]>) -> Member {
    let mode = if content.as_ref().starts_with(b"#!") { 0o755 } else { 0o644 };
    Member { name: name.into(), kind: EntryType::Regular, mode, content: content.as_ref().into() }
}

pub fn link(name: &str, target: &str) -> Member {
    Member { kind: EntryType::Symlink, ..file(name, target) }
}

/// Bytes that do not compress, the same for each `seed`.
pub fn noise(seed: &str, size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    blake3::Hasher::new().update(seed.as_bytes()).finalize_xof().fill(&mut bytes);
    bytes
}

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, bytes))
}

fn tar(members: &[Member]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for Member { name, kind, mode, content } in members {
        let mut header = tar::Header::new_gnu();
        let (data, target) = if kind.is_file() { (&content[..], &[][..]) } else { (&[][..], &content[..]) };
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_link_name_literal(target).unwrap();
        header.set_entry_type(*kind);
        header.set_mode(*mode);
        header.set_size(data.len() as u64);
        header.set_cksum();
        builder.append(&header, data).unwrap();
    }
    builder.into_inner().unwrap()
}

fn zip(members: &[Member], method: zip::CompressionMethod) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for Member { name, kind, mode, content } in members {
        let options = zip::write::SimpleFileOptions::default().compression_method(method).unix_permissions(*mode);
        if kind.is_symlink() {
            writer.add_symlink(name, String::from_utf8_lossy(content), options).unwrap();
        } else {
            writer.start_file(name, options).unwrap();
            writer.write_all(content).unwrap();
        }
    }
    writer.finish().unwrap().into_inner()
}

/// An archive in the format that `name` ends in. xz has blocks of 256 KiB.
pub fn pack(name: &str, members: &[Member]) -> Vec<u8> {
    let encoded = |mut encoder: Box<dyn std::io::Read>| {
        let mut bytes = Vec::new();
        encoder.read_to_end(&mut bytes).unwrap();
        bytes
    };
    let plain = || Cursor::new(tar(members));
    match name.rsplit('.').next().unwrap() {
        "tar" => tar(members),
        "zst" => zstd::encode_all(plain(), 1).unwrap(),
        "gz" => encoded(Box::new(flate2::read::GzEncoder::new(plain(), flate2::Compression::fast()))),
        "bz2" => encoded(Box::new(bzip2::read::BzEncoder::new(plain(), bzip2::Compression::fast()))),
        "xz" => {
            let stream = liblzma::stream::MtStreamBuilder::new().threads(2).preset(0).block_size(256 << 10).encoder();
            encoded(Box::new(liblzma::read::XzEncoder::new_stream(plain(), stream.unwrap())))
        }
        "zip" | "whl" => zip(members, zip::CompressionMethod::Deflated),
        "conda" => zip(&[file("pkg-x.tar.zst", pack("zst", members))], zip::CompressionMethod::Stored),
        "deb" => {
            let mut builder = ar::Builder::new(Vec::new());
            for (name, bytes) in [("debian-binary", b"2.0\n".to_vec()), ("data.tar.xz", pack("xz", members))] {
                builder.append(&ar::Header::new(name.into(), bytes.len() as u64), bytes.as_slice()).unwrap();
            }
            builder.into_inner().unwrap()
        }
        other => panic!("no format ends in `{other}`"),
    }
}

impl Site {
    /// Puts an archive in the mirror, and returns the inline table that pins it.
    pub fn publish(&self, name: &str, members: &[Member]) -> String {
        self.publish_bytes(name, &pack(name, members))
    }

    pub fn publish_bytes(&self, name: &str, bytes: &[u8]) -> String {
        self.write(format!("../mirror/nvidia/{name}"), bytes);
        format!(r#"{{ from = "nvidia:{name}", size = {}, sha256 = "{}" }}"#, bytes.len(), sha256(bytes))
    }

    /// Gives the user a manifest of one release. `more` goes between its name and the release.
    pub fn declare(&self, name: &str, version: &str, more: &str, source: &str) {
        let text = format!(
            "format = 1\nname = \"{name}\"\n{more}\n[[release]]\nversion = \"{version}\"\nsources.{name} = {source}\n"
        );
        self.write(format!("../home/.config/gpustore/manifests/{name}-{version}.toml"), text);
    }

    pub fn package(&self, name: &str, version: &str, more: &str, members: &[Member]) {
        self.declare(name, version, more, &self.publish(&format!("{name}-{version}.tar.zst"), members));
    }

    /// A tool whose one command prints its name and version.
    pub fn tool(&self, name: &str, version: &str) {
        let program = file(&format!("bin/{name}"), format!("#!/bin/sh\necho {name} {version}\n"));
        self.package(name, version, "role = \"tool\"", &[program]);
    }

    /// A project that sets the variable `AWKWARD`.
    pub fn project_with_awkward_value(&self) {
        self.tool("hello", "1.0");
        self.write(
            "gpustore.toml",
            format!("[profiles.default]\nspec = 'hello'\nenv.AWKWARD = {}\n", toml::Value::from(AWKWARD)),
        );
    }

    /// A toolkit called `kit`, whose root is in `KIT_HOME`.
    pub fn kit(&self, version: &str) {
        let rules = "role = \"toolkit\"\n[[rule]]\nsetup.env.KIT_HOME = \"{{prefix}}\"\nsetup.paths.PATH = [\"{{prefix}}/bin\"]";
        let members =
            [file("bin/kitcc", format!("#!/bin/sh\necho kit {version}\n")), file("include/kit.h", "// kit\n")];
        self.package("kit", version, rules, &members);
    }
}
