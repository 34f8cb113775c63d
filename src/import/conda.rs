//! Pins conda-forge packages, solving for their dependencies once so that installing never has to.

use anyhow::{Context, Result};
use rattler_conda_types::{Matches, RepoDataRecord};

use super::Draft;
use crate::catalog::manifest::Import;
use crate::catalog::source::Origin;
use crate::common::globs;
use crate::conda::{CHANNEL, Index, Task, match_spec, name_in, source};
use crate::spec::version::Version;

impl Index<'_> {
    fn solve(&self, specs: &[String], constraints: &[String]) -> Result<Vec<RepoDataRecord>> {
        let records = self.closure(specs.iter().map(|spec| name_in(spec)), |_| false)?;
        // The driver is checked at activation instead.
        Task { specs, constraints, assumed: &["__cuda 99".into()], previous: None }.solve(&records)
    }

    fn newest(&self, spec: &str) -> Result<RepoDataRecord> {
        let wanted = match_spec(spec)?;
        let matching = self.records(name_in(spec))?.into_iter().filter(|record| wanted.matches(&record.package_record));
        let newest = matching.max_by_key(|it| (it.package_record.version.clone(), it.package_record.build_number));
        newest.with_context(|| format!("{CHANNEL} has no `{spec}`"))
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
        let omit = globs(&omit)?;
        let main = solve.first().map(|spec| name_in(spec));
        for record in &solution {
            let name = record.package_record.name.as_normalized();
            let version = record.package_record.version.to_string();
            if is_own_edition && Some(name) == main && version.len() > draft.release.version.to_string().len() {
                draft.release.version = version.parse()?;
            }
            if (archives.is_empty() || archives.contains(name)) && !omit.is_match(name) {
                draft.release.sources.insert(name.parse()?, source(record)?);
            }
        }
        for (key, spec) in single {
            draft.release.sources.insert(key, source(&self.newest(&spec)?)?);
        }
        Ok(())
    }
}
