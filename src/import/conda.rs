//! Pins conda-forge packages, solving for their dependencies once so that installing never has to.

use std::path::PathBuf;

use anyhow::{Context, Result};
use rattler_conda_types::{
    Channel, GenericVirtualPackage, MatchSpec, Matches, ParseStrictness, RepoData, RepoDataRecord,
};
use rattler_solve::{ChannelPriority, SolverImpl, SolverTask};

use super::Draft;
use crate::catalog::manifest::Import;
use crate::catalog::source::{Location, Origin, Sha256, Source};
use crate::common::globs;
use crate::fetch::Fetcher;
use crate::host::Platform;
use crate::spec::version::Version;

const CHANNEL: &str = "conda-forge";
/// What the solver may assume of every machine. The driver is checked at activation instead.
const ASSUMED: [(&str, &str); 4] = [("__unix", "0"), ("__linux", "4.18"), ("__glibc", "2.28"), ("__cuda", "99")];

/// The channel's packages for one platform.
pub struct Index(Vec<RepoDataRecord>);

impl Index {
    /// Reads the given `repodata.json` files, or with none, fetches the channel's.
    pub fn load(files: &[PathBuf], platform: Platform, fetcher: &Fetcher) -> Result<Self> {
        let mut texts = files.iter().map(fs_err::read).collect::<Result<Vec<_>, _>>()?;
        for subdir in [platform.conda(), "noarch"].into_iter().filter(|_| files.is_empty()) {
            let location = Location::Origin(Origin::Conda, format!("{CHANNEL}/{subdir}/repodata.json.zst").parse()?);
            texts.push(zstd::decode_all(fetcher.read_index(&location)?.as_slice())?);
        }
        // The solver wants an address, which goes no further than this.
        let channel = Channel::from_url(url::Url::parse("file:///conda-forge")?);
        let mut records = Vec::new();
        for text in texts {
            let data: RepoData = serde_json::from_slice(&text).context("cannot read the channel's index")?;
            records.extend(data.into_repo_data_records(&channel));
        }
        Ok(Self(records))
    }

    fn solve(&self, specs: &[String], constraints: &[String]) -> Result<Vec<RepoDataRecord>> {
        let assumed = ASSUMED.map(|(name, version)| {
            anyhow::Ok(GenericVirtualPackage {
                name: name.parse()?,
                version: version.parse()?,
                build_string: "0".parse()?,
            })
        });
        let task = SolverTask {
            specs: specs.iter().map(|spec| match_spec(spec)).collect::<Result<_>>()?,
            constraints: constraints.iter().map(|spec| match_spec(spec)).collect::<Result<_>>()?,
            virtual_packages: assumed.into_iter().collect::<Result<_>>()?,
            channel_priority: ChannelPriority::Disabled,
            ..SolverTask::from_iter([&self.0])
        };
        Ok(rattler_solve::resolvo::Solver.solve(task)?.records)
    }

    fn newest(&self, spec: &str) -> Result<&RepoDataRecord> {
        let wanted = match_spec(spec)?;
        let matching = self
            .0
            .iter()
            .map(|record| (record, &record.package_record))
            .filter(|(_, package)| wanted.matches(*package));
        let newest = matching
            .max_by_key(|(record, package)| (&package.version, package.build_number, record.identifier.to_string()));
        Ok(newest.with_context(|| format!("{CHANNEL} has no `{spec}`"))?.0)
    }

    /// The newest version of `name`.
    pub fn newest_version(&self, name: &str) -> Result<Version> {
        self.newest(name)?.package_record.version.to_string().parse()
    }

    /// Pins what the draft's rules ask for, within `constraints`. A package with no rules is solved by its own name.
    pub fn pin(&self, draft: &mut Draft, constraints: &[String]) -> Result<()> {
        let mut import = draft.rule.as_ref().map(|rule| rule.import.clone()).unwrap_or_default();
        let is_own_edition = Origin::named(&draft.release.edition) == Some(Origin::Conda);
        if import.solve.is_empty() && is_own_edition {
            import.solve.push(format!("{} {}.*", draft.name, draft.release.version));
        }
        let Import { mut solve, solve_optional, single, omit, .. } = import;
        let archives = draft.archives();
        let mut solution =
            self.solve(&solve, constraints).with_context(|| format!("cannot solve for {}", draft.name))?;
        // A release has the components that fit it, which differ from one version to the next.
        for spec in solve_optional.iter().chain(archives.iter().filter(|_| is_own_edition)) {
            if !solution.iter().any(|record| record.package_record.name.as_normalized() == spec) {
                solve.push(spec.clone());
                match self.solve(&solve, constraints) {
                    Ok(larger) => solution = larger,
                    Err(_) => drop(solve.pop()),
                }
            }
        }
        let (omit, main) = (globs(&omit)?, solve.first().and_then(|spec| spec.split(' ').next()));
        for record in &solution {
            let (name, version) =
                (record.package_record.name.as_normalized(), record.package_record.version.to_string());
            if is_own_edition && Some(name) == main && version.len() > draft.release.version.to_string().len() {
                draft.release.version = version.parse()?;
            }
            if (archives.is_empty() || archives.contains(name)) && !omit.is_match(name) {
                draft.release.sources.insert(name.parse()?, source(record)?);
            }
        }
        for (key, spec) in single {
            draft.release.sources.insert(key, source(self.newest(&spec)?)?);
        }
        Ok(())
    }
}

fn match_spec(text: &str) -> Result<MatchSpec> {
    MatchSpec::from_str(text, ParseStrictness::Lenient).with_context(|| format!("`{text}` is not a conda spec"))
}

fn source(record: &RepoDataRecord) -> Result<Source> {
    let (package, file) = (&record.package_record, &record.identifier);
    Ok(Source {
        version: Some(package.version.to_string()),
        from: Location::Origin(Origin::Conda, format!("{CHANNEL}/{}/{file}", package.subdir).parse()?),
        size: package.size,
        sha256: Sha256(package.sha256.with_context(|| format!("the index has no SHA-256 for `{file}`"))?.into()),
        ranges: Vec::new(),
    })
}
