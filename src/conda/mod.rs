//! Solves for packages of conda-forge.

mod index;

use anyhow::{Context, Result, anyhow};
use rattler_conda_types::{GenericVirtualPackage, MatchSpec, ParseStrictness, RepoDataRecord};
use rattler_solve::{ChannelPriority, SolverImpl, SolverTask};

use crate::catalog::source::{Location, Origin, Sha256, Source};
use crate::common::error::{Hint, nearest, refuse};
use crate::common::{commas, globs};
use crate::resolve::conda::{Question, Solution};
use crate::spec::Term;
pub use index::{CHANNEL, Index};

/// What the solver may assume of every machine.
const EVERY_MACHINE: [&str; 3] = ["__unix 0", "__linux 4.18", "__glibc 2.28"];
/// The solver's whole account of a conflict can fill pages.
const MAX_LINES: usize = 8;
const MAX_WIDTH: usize = 150;

/// Reads a spec as conda writes them.
pub fn match_spec(text: &str) -> Result<MatchSpec> {
    MatchSpec::from_str(text, ParseStrictness::Lenient).with_context(|| format!("`{text}` is not a conda spec"))
}

/// The name of the package that a spec is about.
pub fn name_in(spec: &str) -> &str {
    spec.split([' ', '=', '<', '>', '!', '~', '[']).next().unwrap_or(spec)
}

/// Where `record`'s archive is, and its digest.
pub fn source(record: &RepoDataRecord) -> Result<Source> {
    let package = &record.package_record;
    let file = &record.identifier;
    Ok(Source {
        version: Some(package.version.to_string()),
        from: Location::Origin(Origin::Conda, format!("{CHANNEL}/{}/{file}", package.subdir).parse()?),
        size: package.size,
        sha256: Sha256(package.sha256.with_context(|| format!("the index has no SHA-256 for `{file}`"))?.into()),
        ranges: Vec::new(),
    })
}

/// One problem for the solver.
#[derive(Clone, Copy, Default)]
pub struct Task<'a> {
    /// What must be in the solution.
    pub specs: &'a [String],
    /// What must hold of whatever is in it.
    pub constraints: &'a [String],
    /// Further virtual packages, as `NAME VERSION`.
    pub assumed: &'a [String],
    /// The archives to keep where they fit.
    pub previous: Option<&'a Solution>,
}

impl Task<'_> {
    /// The best of `records` that do it.
    pub fn solve(&self, records: &[RepoDataRecord]) -> Result<Vec<RepoDataRecord>> {
        let virtual_package = |text: &str| {
            let (name, version) = text.split_once(' ').with_context(|| format!("`{text}` has no version"))?;
            anyhow::Ok(GenericVirtualPackage {
                name: name.parse()?,
                version: version.parse()?,
                build_string: "0".parse()?,
            })
        };
        let was_chosen = |record: &&RepoDataRecord| {
            let before = self.previous.and_then(|previous| previous.get(record.package_record.name.as_normalized()));
            before.is_some_and(|source| source.file_name() == record.identifier.to_string())
        };
        let assumed = EVERY_MACHINE.into_iter().chain(self.assumed.iter().map(String::as_str));
        let task = SolverTask {
            specs: self.specs.iter().map(|spec| match_spec(spec)).collect::<Result<_>>()?,
            constraints: self.constraints.iter().map(|spec| match_spec(spec)).collect::<Result<_>>()?,
            virtual_packages: assumed.map(virtual_package).collect::<Result<_>>()?,
            locked_packages: records.iter().filter(was_chosen).collect(),
            channel_priority: ChannelPriority::Disabled,
            ..SolverTask::from_iter([records])
        };
        Ok(rattler_solve::resolvo::Solver.solve(task)?.records)
    }
}

/// A term's components are words in the name of the build, as in `hdf5@conda:mpi_openmpi`.
fn spec_of(term: &Term) -> String {
    let version = term.version.as_ref().map_or("*".into(), |version| format!("{version}.*"));
    let build: String = term.components.iter().flat_map(|word| [word, "*"]).collect();
    format!("{} {version} *{build}", term.name)
}

fn check_exists(term: &Term, records: &[RepoDataRecord], index: &Index) -> Result<()> {
    let own: Vec<_> =
        records.iter().map(|it| &it.package_record).filter(|it| *it.name.as_normalized() == *term.name).collect();
    if own.is_empty() {
        let message = anyhow!("{CHANNEL} has no package `{}`", term.name);
        return Err(match nearest(&term.name, index.names()) {
            Some(near) => message.hint(format!("did you mean `{near}@conda`?")),
            None => message,
        });
    }
    let wanted = match_spec(&spec_of(term))?;
    if !own.iter().any(|record| rattler_conda_types::Matches::matches(&wanted, *record)) {
        let versions: std::collections::BTreeSet<_> = own.iter().map(|record| record.version.version()).collect();
        refuse!("{CHANNEL} has no `{term}`"; "its newest versions are {}", commas(versions.iter().rev().take(MAX_LINES)));
    }
    Ok(())
}

/// Names the fewest terms that still conflict, and gives the start of the solver's account of those.
fn explain(question: &Question, task: Task, records: &[RepoDataRecord], mut error: anyhow::Error) -> anyhow::Error {
    let mut terms: Vec<&Term> = question.terms.iter().collect();
    for term in &question.terms {
        let fewer: Vec<&Term> = terms.iter().copied().filter(|other| *other != term).collect();
        let specs: Vec<String> = fewer.iter().map(|term| spec_of(term)).collect();
        if let Err(smaller) = (Task { specs: &specs, ..task }).solve(records) {
            terms = fewer;
            error = smaller;
        }
    }
    let account = error.to_string();
    let lines = account.lines().take(MAX_LINES).map(|line| line.chars().take(MAX_WIDTH).collect::<String>());
    let beside = if question.constraints.is_empty() {
        String::new()
    } else {
        format!(" with {}", commas(&question.constraints))
    };
    anyhow!(lines.collect::<Vec<_>>().join("\n"))
        .context(format!("no builds of {} fit together{beside}", commas(terms)))
        .hint("leave a version out, or name another")
}

/// Answers `question` from `index`, with as many of the archives `previous` as still fit.
pub fn answer(index: &Index, question: &Question, previous: &Solution) -> Result<Solution> {
    let left_out = globs(question.left_out())?;
    let records = index.closure(question.terms.iter().map(|term| &*term.name), |name| left_out.is_match(name))?;
    question.terms.iter().try_for_each(|term| check_exists(term, &records, index))?;
    let specs: Vec<String> = question.terms.iter().map(spec_of).collect();
    let task = Task {
        specs: &specs,
        constraints: &question.constraints,
        assumed: &question.assumed,
        previous: Some(previous),
    };
    let mut solution = Solution::new();
    for record in task.solve(&records).map_err(|error| explain(question, task, &records, error))? {
        let name = record.package_record.name.as_normalized();
        if !left_out.is_match(name) {
            solution.insert(name.parse()?, source(&record)?);
        }
    }
    Ok(solution)
}
