//! The sealed view as an OCI image. Each prefix is a layer, so profiles share all that they have in common.

mod layer;
mod registry;

use std::collections::HashMap;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Result, ensure};
use oci_spec::image::{
    ANNOTATION_REF_NAME, ANNOTATION_TITLE, ConfigBuilder, Descriptor, Digest, ImageConfigurationBuilder,
    ImageIndexBuilder, ImageManifestBuilder, MediaType, OciLayoutBuilder, RootFsBuilder, SCHEMA_VERSION,
};
use serde::Serialize;
use tar::EntryType;
use tempfile::NamedTempFile;

use crate::activate::{Activation, JOB_COUNTS, embedded};
use crate::common::error::refuse;
use crate::common::files::write_atomic_with;
use crate::resolve::plan::Plan;
use crate::seal::Purpose;
use crate::seal::view::{self, EMBEDDED, HOME, PROJECT};
use crate::store::Shelf;
use layer::Layer;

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

    fn of_json(document: &impl Serialize, folder: &Path) -> Result<Self> {
        let text = sorted_json(document)?;
        let mut file = NamedTempFile::new_in(folder)?;
        file.write_all(text.as_bytes())?;
        Self::new(file, ring::digest::digest(&ring::digest::SHA256, text.as_bytes()))
    }

    fn descriptor(&self, kind: MediaType) -> Result<Descriptor> {
        Ok(Descriptor::new(kind, self.size, self.digest.parse::<Digest>()?))
    }
}

/// Some of the documents hold hash maps, whose order must not reach a digest.
fn sorted_json(document: &impl Serialize) -> Result<String> {
    let mut value = serde_json::to_value(document)?;
    value.sort_all_objects();
    Ok(value.to_string())
}

/// A complete image.
pub struct Image {
    /// The layers and the configuration.
    parts: Vec<Blob>,
    manifest: Blob,
}

impl Image {
    /// Makes the image of a profile that is built for the sealed view, with its files in `scratch`.
    pub fn new(activation: &Activation, plan: &Plan, scratch: &Path) -> Result<Self> {
        let Activation { profile_store, summary, .. } = *activation;
        ensure!(summary.host_compiler.is_none(), "an image cannot hold the host's compiler");
        if !profile_store
            .verify(&summary.entries().map(|id| (Shelf::SealedProfiles, id.clone())).collect::<Vec<_>>())?
            .is_empty()
        {
            refuse!("the profile {} is damaged", summary.id; "run `gpustore verify --repair`");
        }
        let mut env = view::environment(activation, Purpose::Command);
        env.retain(|name, _| {
            name != "PWD"
                && (!JOB_COUNTS.contains(&name.as_str()) || activation.settings.env.contains_key(name.as_str()))
        });
        // These are in no hash, so they come from `plan` and not from the store's copy of it.
        let mut labels = HashMap::new();
        for setup in plan.packages.iter().map(|package| &package.setup) {
            for (name, value) in &setup.image_env {
                env.entry(name.to_string()).or_insert_with(|| value.clone());
            }
            labels.extend(setup.image_labels.clone());
        }
        labels.insert(ANNOTATION_TITLE.into(), summary.id.to_string());

        // Those that most profiles share come first, since runtimes reuse a layer only with all below it.
        let mut prefixes: Vec<_> = summary.prefixes.iter().collect();
        prefixes.sort_by_key(|prefix| std::cmp::Reverse(prefix.role));
        let mut layers = Vec::new();
        for prefix in prefixes {
            let mut layer = Layer::new(scratch)?;
            layer.entry(profile_store, &prefix.id)?;
            layers.push(layer.finish()?);
        }
        let mut top = Layer::new(scratch)?;
        for id in summary.prefixes.iter().filter_map(|prefix| prefix.commands.as_ref()).chain([&summary.id]) {
            top.entry(profile_store, id)?;
        }
        embedded::FILES.iter().try_for_each(|(name, bytes)| top.file(&Path::new(EMBEDDED).join(name), bytes))?;
        view::accounts().iter().try_for_each(|(path, text)| top.file(path.as_ref(), text.as_bytes()))?;
        view::links(activation, &env)?.iter().try_for_each(|(path, target)| top.link(path, target))?;
        [PROJECT, HOME, "/tmp", "/var/tmp"].iter().try_for_each(|path| top.folder(path.as_ref(), 0o1777))?;
        layers.push(top.finish()?);

        let (mut parts, plain_digests): (Vec<Blob>, Vec<String>) = layers.into_iter().unzip();
        let env: Vec<String> = env.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let process =
            ConfigBuilder::default().env(env).labels(labels).working_dir(PROJECT).cmd(["bash".to_owned()]).build()?;
        let config = ImageConfigurationBuilder::default()
            .architecture(plan.platform.debian())
            .os("linux")
            .rootfs(RootFsBuilder::default().typ("layers").diff_ids(plain_digests).build()?)
            .config(process)
            .build()?;
        let config = Blob::of_json(&config, scratch)?;
        let layers =
            parts.iter().map(|layer| layer.descriptor(MediaType::ImageLayerGzip)).collect::<Result<Vec<_>>>()?;
        let manifest = ImageManifestBuilder::default()
            .schema_version(SCHEMA_VERSION)
            .media_type(MediaType::ImageManifest)
            .config(config.descriptor(MediaType::ImageConfig)?)
            .layers(layers)
            .build()?;
        parts.push(config);
        Ok(Self { parts, manifest: Blob::of_json(&manifest, scratch)? })
    }

    /// The digest that names it.
    pub fn digest(&self) -> &str {
        &self.manifest.digest
    }

    /// Writes it as a tar file of an OCI image layout, tagged `latest`.
    pub fn write_archive(&self, path: &Path) -> Result<()> {
        let mut descriptor = self.manifest.descriptor(MediaType::ImageManifest)?;
        descriptor.set_annotations(Some([(ANNOTATION_REF_NAME.into(), "latest".into())].into()));
        let index = ImageIndexBuilder::default().schema_version(SCHEMA_VERSION).manifests([descriptor]).build()?;
        let layout = OciLayoutBuilder::default().image_layout_version("1.0.0").build()?;
        let texts = [("oci-layout", sorted_json(&layout)?), ("index.json", sorted_json(&index)?)];
        write_atomic_with(path, |file| {
            let mut tar = tar::Builder::new(BufWriter::with_capacity(1 << 20, file));
            for (name, text) in texts {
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
