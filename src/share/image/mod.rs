//! The sealed view as an OCI image. Each prefix is a layer, so profiles share all that they have in common.

mod layer;
mod registry;

use std::collections::BTreeMap;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tar::EntryType;
use tempfile::NamedTempFile;

use crate::activate::{Activation, JOB_COUNTS, hooks};
use crate::common::error::refuse;
use crate::common::files::write_atomic_with;
use crate::profile::read_plan;
use crate::seal::view::{self, HOME, HOOKS, PROJECT};
use crate::store::Shelf;
use layer::Layer;

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

fn digest_text(digest: ring::digest::Digest) -> String {
    format!("sha256:{}", hex::encode(digest))
}

/// A part of an image, in a temporary file.
struct Blob {
    file: NamedTempFile,
    digest: String,
    size: u64,
}

impl Blob {
    fn new(file: NamedTempFile, digest: ring::digest::Digest) -> Result<Self> {
        Ok(Self { size: file.as_file().metadata()?.len(), file, digest: digest_text(digest) })
    }

    fn of_json(mut value: Value, folder: &Path) -> Result<Self> {
        value.sort_all_objects();
        let (mut file, bytes) = (NamedTempFile::new_in(folder)?, value.to_string());
        file.write_all(bytes.as_bytes())?;
        Self::new(file, ring::digest::digest(&ring::digest::SHA256, bytes.as_bytes()))
    }

    fn descriptor(&self, kind: &str) -> Value {
        json!({ "mediaType": kind, "digest": self.digest, "size": self.size })
    }
}

/// A complete image.
pub struct Image {
    /// The layers and the configuration.
    parts: Vec<Blob>,
    manifest: Blob,
}

impl Image {
    /// Makes the image of a profile that is built for the sealed view, with its files in `scratch`.
    pub fn new(activation: &Activation, scratch: &Path) -> Result<Self> {
        let Activation { holder, summary, .. } = *activation;
        ensure!(summary.host_compiler.is_none(), "an image cannot hold the host's compiler");
        if !holder.verify(&summary.entries().map(|id| (Shelf::Sealed, id.clone())).collect::<Vec<_>>())?.is_empty() {
            refuse!("the profile {} is damaged", summary.id; "run `gpustore verify --repair`");
        }
        let mut env = view::environment(activation);
        env.retain(|name, _| {
            name != "PWD"
                && (!JOB_COUNTS.contains(&name.as_str()) || activation.settings.env.contains_key(name.as_str()))
        });
        let (plan, mut labels) = (read_plan(holder, Shelf::Sealed, &summary.id)?, BTreeMap::new());
        for setup in plan.packages.iter().map(|package| &package.setup) {
            for (name, value) in &setup.image_env {
                env.entry(name.to_string()).or_insert_with(|| value.clone());
            }
            labels.extend(setup.image_labels.clone());
        }
        labels.insert("org.opencontainers.image.title".into(), summary.id.to_string());

        // Those that most profiles share come first, since runtimes reuse a layer only with all below it.
        let mut prefixes: Vec<_> = summary.prefixes.iter().collect();
        prefixes.sort_by_key(|prefix| std::cmp::Reverse(prefix.role));
        let mut layers = Vec::new();
        for prefix in prefixes {
            let mut layer = Layer::new(scratch)?;
            layer.entry(holder, &prefix.id)?;
            layers.push(layer.finish()?);
        }
        let mut top = Layer::new(scratch)?;
        top.entry(holder, &summary.id)?;
        hooks::FILES.iter().try_for_each(|(name, bytes)| top.file(&Path::new(HOOKS).join(name), bytes))?;
        view::accounts().iter().try_for_each(|(path, text)| top.file(path.as_ref(), text.as_bytes()))?;
        view::links(activation, &env)?.iter().try_for_each(|(path, target)| top.link(path, target))?;
        [PROJECT, HOME, "/tmp", "/var/tmp"].iter().try_for_each(|path| top.folder(path.as_ref(), 0o1777))?;
        layers.push(top.finish()?);

        let (mut parts, plain_digests): (Vec<Blob>, Vec<String>) = layers.into_iter().unzip();
        let env: Vec<String> = env.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let config = json!({
            "architecture": plan.platform.debian(), "os": "linux", "rootfs": { "type": "layers", "diff_ids": plain_digests },
            "config": { "Env": env, "Labels": labels, "WorkingDir": PROJECT, "Cmd": ["bash"] },
        });
        let config = Blob::of_json(config, scratch)?;
        let manifest = json!({
            "schemaVersion": 2, "mediaType": MANIFEST, "config": config.descriptor("application/vnd.oci.image.config.v1+json"),
            "layers": parts.iter().map(|it| it.descriptor("application/vnd.oci.image.layer.v1.tar+gzip")).collect::<Vec<_>>(),
        });
        parts.push(config);
        Ok(Self { parts, manifest: Blob::of_json(manifest, scratch)? })
    }

    /// The digest that names it.
    pub fn digest(&self) -> &str {
        &self.manifest.digest
    }

    /// Writes it as a tar file of an OCI image layout, tagged `latest`.
    pub fn write_archive(&self, path: &Path) -> Result<()> {
        let mut descriptor = self.manifest.descriptor(MANIFEST);
        descriptor["annotations"] = json!({ "org.opencontainers.image.ref.name": "latest" });
        let texts = [
            ("oci-layout", json!({ "imageLayoutVersion": "1.0.0" })),
            ("index.json", json!({ "schemaVersion": 2, "manifests": [descriptor] })),
        ];
        write_atomic_with(path, |file| {
            let mut tar = tar::Builder::new(BufWriter::with_capacity(1 << 20, file));
            for (name, text) in texts.map(|(name, value)| (name, value.to_string())) {
                tar.append_data(
                    &mut layer::header(EntryType::Regular, 0o644, text.len() as u64),
                    name,
                    text.as_bytes(),
                )?;
            }
            for blob in self.parts.iter().chain([&self.manifest]) {
                let name = format!("blobs/{}", blob.digest.replace(':', "/"));
                tar.append_data(&mut layer::header(EntryType::Regular, 0o644, blob.size), name, blob.file.reopen()?)?;
            }
            Ok(tar.into_inner()?.flush()?)
        })
    }
}
