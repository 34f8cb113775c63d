//! Sends an image to a registry.

use std::io::Read;

use anyhow::Result;
use docker_credential::DockerCredential;
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference, RegistryOperation};

use super::Image;
use crate::common::report;
use crate::fetch::Fetcher;

/// The bytes of one request.
const CHUNK: u64 = 16 << 20;

impl Image {
    /// Pushes the parts that the registry lacks, with the credentials that `docker login` saved.
    pub fn push(&self, reference: &Reference, plain_http: bool, fetcher: &Fetcher) -> Result<()> {
        let runtime = fetcher.runtime()?;
        let registry = reference.resolve_registry();
        let protocol = if plain_http { ClientProtocol::Http } else { ClientProtocol::Https };
        let client = Client::try_from(ClientConfig { protocol, ..ClientConfig::default() })?;
        let auth = match docker_credential::get_credential(registry) {
            Ok(DockerCredential::UsernamePassword(user, password)) => RegistryAuth::Basic(user, password),
            Ok(DockerCredential::IdentityToken(token)) => RegistryAuth::Bearer(token),
            Err(_) => RegistryAuth::Anonymous,
        };
        runtime.block_on(async {
            client.auth(reference, &auth, RegistryOperation::Push).await?;
            for blob in &self.parts {
                if client.blob_exists(reference, &blob.digest).await? {
                    report::detail(format_args!("The registry has {}", blob.digest));
                    continue;
                }
                let file = blob.file.reopen()?;
                let chunks = std::iter::from_fn(move || {
                    let mut bytes = Vec::new();
                    let count = (&file).take(CHUNK).read_to_end(&mut bytes);
                    count.map(|count| (count > 0).then(|| bytes.into())).map_err(Into::into).transpose()
                });
                client
                    .push_blob_stream(reference, futures_util::stream::iter(chunks), &blob.digest, Some(blob.size))
                    .await?;
            }
            client
                .push_manifest_raw(
                    reference,
                    fs_err::read(self.manifest.file.path())?,
                    oci_spec::image::MediaType::ImageManifest.to_string().parse()?,
                )
                .await?;
            Ok(())
        })
    }
}
