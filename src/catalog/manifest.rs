//! The manifest format; `docs/manifests.md` describes it for authors.
//!
//! A manifest has *releases*, which pin archives, and *rules*, which say what to do with them.
//! Every rule whose `when` matches a release applies to it, later rules over earlier ones.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::source::{Layout, Origin, Source};
use crate::common::formats::{ManifestFormat, Versioned};
use crate::common::is_default;
use crate::common::names::{Name, RelPath, Variable};
use crate::host::Platform;
use crate::spec::arch::{Arch, Archs, Style};
use crate::spec::version::{Range, Version};

/// One manifest file. Files that give the same name describe one package.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Manifest {
    /// The format's version.
    pub format: ManifestFormat,
    /// The package's name in specs.
    pub name: Name,
    /// One line for `search`.
    pub summary: Option<String>,
    /// Where the package goes in a profile.
    pub role: Option<Role>,
    /// Whether the oldest release that fits is the best, as with a sysroot.
    #[serde(default)]
    pub oldest_first: bool,
    /// The package that already has this one, and so stands in when no version is asked for.
    pub part_of: Option<Name>,
    /// How to recognise a copy that was installed by other means.
    pub detect: Option<Detect>,
    /// The rules.
    #[serde(default, rename = "rule")]
    pub rules: Vec<Rule>,
    /// The releases.
    #[serde(default, rename = "release")]
    pub releases: Vec<Release>,
}

impl Versioned for Manifest {
    type Format = ManifestFormat;
}

/// How to recognise a package's files, and read its version from them.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Detect {
    /// Files under its root, of which one holds the version.
    pub files: Vec<RelPath>,
    /// A regular expression whose groups are the version's fields.
    pub version: String,
    /// For each toolkit, a regular expression that finds in an archive's name the version it was built for.
    #[serde(default)]
    pub built_for: BTreeMap<Name, String>,
}

/// Where a package goes in a profile.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// The toolkit root's main package. A profile has at most one.
    Toolkit,
    /// Merged into the toolkit root.
    #[default]
    Library,
    /// The host compiler. A profile has at most one.
    Compiler,
    /// The C library that the compiler links against and sealed builds run on.
    Sysroot,
    /// A prefix of its own, of which only commands show.
    Tool,
    /// Driver libraries, which are used only where the host's are older. Its version is the driver's.
    Driver,
    /// The shell and utilities of sandboxed builds.
    Base,
}

/// One version of a package, as one origin packaged it for one platform.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Release {
    /// Its version.
    pub version: Version,
    /// Who packaged it; `local` if not given.
    #[serde(default = "Release::local")]
    pub edition: Name,
    /// Its platform; every platform if not given.
    pub platform: Option<Platform>,
    /// What tells this variant from others of the same version.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fits: Fits,
    /// Its archives. A key `name/part` is a second selection from the archive `name`.
    #[serde(default)]
    pub sources: BTreeMap<RelPath, Source>,
    /// What `--slim` links against in place of libraries whose packager ships no stub.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stubs: Vec<Stub>,
}

/// What a linker needs to know of a shared library.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stub {
    /// The name that programs load it by.
    pub soname: Name,
    /// The version of its symbols, if they have one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: Option<Name>,
    /// The names of its functions, separated by spaces.
    pub functions: String,
}

impl Release {
    fn local() -> Name {
        "local".parse().expect("the name is valid")
    }

    /// A release with no sources yet; `local` if no origin packaged it.
    pub fn new(version: Version, origin: Option<Origin>, platform: Platform) -> Self {
        Self {
            version,
            edition: origin.map_or_else(Self::local, |origin| origin.name().parse().expect("the name is valid")),
            platform: Some(platform),
            fits: Fits::default(),
            sources: BTreeMap::new(),
            stubs: Vec::new(),
        }
    }
}

/// Settings for the releases that `when` matches.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rule {
    /// Which releases it applies to.
    pub when: When,
    /// What they work with.
    pub fits: Fits,
    /// Which archives and files make them up.
    pub pick: Pick,
    /// What they add to a profile.
    pub setup: Setup,
    /// How `gpustore import` finds their archives.
    pub import: Import,
}

/// Conditions on a release, all of which must hold.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct When {
    version: Option<Range>,
    edition: Option<Name>,
    platform: Option<Platform>,
    /// Conditions that must not all hold.
    unless: Option<Box<Self>>,
}

impl When {
    /// Whether the conditions hold for `release` on `platform`.
    pub fn matches(&self, release: &Release, platform: Platform) -> bool {
        self.version.as_ref().is_none_or(|range| range.contains(&release.version))
            && self.edition.as_ref().is_none_or(|edition| edition.eq_ignore_ascii_case(&release.edition))
            && self.platform.is_none_or(|only| only == platform)
            && self.unless.as_ref().is_none_or(|unless| !unless.matches(release, platform))
    }
}

/// Settings that later rules add to or replace.
pub trait Overlay {
    /// Lays `other` over `self`.
    fn overlay(&mut self, other: &Self);
}

impl<T: Clone> Overlay for Option<T> {
    fn overlay(&mut self, other: &Self) {
        if other.is_some() {
            self.clone_from(other);
        }
    }
}

impl<T: Clone + PartialEq> Overlay for Vec<T> {
    /// Repeats are dropped, so that a user's copy of an embedded manifest does not apply its patches twice.
    fn overlay(&mut self, other: &Self) {
        let new: Vec<T> = other.iter().filter(|item| !self.contains(item)).cloned().collect();
        self.extend(new);
    }
}

impl<T: Clone + Ord> Overlay for BTreeSet<T> {
    fn overlay(&mut self, other: &Self) {
        self.extend(other.iter().cloned());
    }
}

impl<K: Clone + Ord, V: Clone> Overlay for BTreeMap<K, V> {
    fn overlay(&mut self, other: &Self) {
        self.extend(other.clone());
    }
}

/// Declares a table of settings: all optional, left out of locks when empty, and merged field by field.
macro_rules! settings {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
        pub struct $name {
            $($(#[$field_doc])* #[serde(skip_serializing_if = "is_default")] pub $field: $type,)*
        }

        impl Overlay for $name {
            fn overlay(&mut self, other: &Self) {
                $(self.$field.overlay(&other.$field);)*
            }
        }
    };
}

settings! {
    /// What a release works with.
    Fits {
        /// Packages that it brings into the profile.
        requires: BTreeMap<Name, Range>,
        /// Versions it allows of packages that are there anyway.
        accepts: BTreeMap<Name, Range>,
        /// Packages that it brings in unless the spec names one in the same role.
        prefers: BTreeMap<Name, Range>,
        /// Packages that cannot be beside it.
        excludes: BTreeSet<Name>,
        /// Components of other packages that it needs.
        uses: BTreeMap<Name, BTreeSet<Name>>,
        /// The only architectures it supports; an empty list means any.
        archs: Option<Archs>,
        /// The only architectures that some of its components have kernels for.
        component_archs: BTreeMap<Name, Archs>,
        /// The oldest NVIDIA architecture it supports.
        oldest_arch: Option<Arch>,
        /// The drivers that run it.
        driver: Option<DriverNeeds>,
    }
}

impl Fits {
    /// Spells the packages that it names as specs do.
    pub fn lower_case(&mut self) {
        fn keys<V>(map: &mut BTreeMap<Name, V>) {
            *map = std::mem::take(map).into_iter().map(|(name, value)| (name.lower_case(), value)).collect();
        }
        [&mut self.requires, &mut self.accepts, &mut self.prefers].into_iter().for_each(keys);
        keys(&mut self.uses);
        self.excludes = self.excludes.iter().map(Name::lower_case).collect();
    }
}

/// The NVIDIA drivers that a toolkit's programs run on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DriverNeeds {
    /// The oldest driver that runs its machine code.
    pub floor: Version,
    /// The oldest driver that also compiles its PTX.
    pub paired: Version,
}

settings! {
    /// Which archives and files make up a release.
    Pick {
        /// Sources by component. `core` is always installed; with no components, every source is.
        components: BTreeMap<Name, Vec<RelPath>>,
        /// The components of a term that lists none.
        default: BTreeSet<Name>,
        /// Sources that stand in for a whole group of others when all of those are wanted.
        covers: BTreeMap<RelPath, Vec<RelPath>>,
        /// Patterns of sources that `--slim` leaves out.
        runtime: Vec<String>,
        /// The layout of every source.
        layout: Layout,
        /// Changes to it for single sources.
        layouts: BTreeMap<RelPath, Layout>,
    }
}

settings! {
    /// What a release adds to a profile besides its archives' files.
    Setup {
        /// A vendor's licence, to name at the first install.
        licence: Option<String>,
        /// A limit to tell the user of at install.
        note: Option<String>,
        /// Commands in its prefix's `bin` to put on `PATH`.
        commands: BTreeSet<Name>,
        /// Variables to set.
        env: BTreeMap<Variable, String>,
        /// Entries to put first in list variables.
        paths: BTreeMap<Variable, Vec<String>>,
        /// Variables to set unless the user has.
        defaults: BTreeMap<Variable, String>,
        /// Flags to put first in variables that hold flags.
        flags: BTreeMap<Variable, String>,
        /// Variables to unset.
        clear: BTreeSet<Variable>,
        /// Further variables for where the compiler uses the host's C library. They outrank the others.
        with_host_libc: Variant,
        /// The same, for where it uses the pinned sysroot.
        with_sysroot: Variant,
        /// Variables that name an environment of the user's own, whose commands outrank this package's.
        yields_to: BTreeSet<Variable>,
        /// Variables that get the architecture list.
        arch_env: BTreeMap<Variable, Style>,
        /// For some of those, the only architectures that its reader knows. Each gets the nearest that runs on it.
        known_archs: BTreeMap<Variable, Archs>,
        /// The list to use when none is given and there is no GPU to look at.
        default_archs: Option<Archs>,
        /// Files to write into its prefix. Those that start with `#!` are executable.
        files: BTreeMap<RelPath, String>,
        /// Links to make in its prefix, and the paths in the prefix that they lead to.
        links: BTreeMap<RelPath, RelPath>,
        /// Edits to files in its prefix.
        patches: Vec<Patch>,
        /// Libraries to make, against which programs link as if to an older release.
        floors: Vec<Floor>,
        /// Libraries in its prefix to fit to an older glibc, where they run on the host's.
        older_glibc: Option<OlderGlibc>,
        /// Patterns of other packages' files that it takes the place of.
        replaces: Vec<String>,
        /// Absolute paths that lead to its prefix in a sealed build, written without the first `/`.
        sealed_at: BTreeSet<RelPath>,
        /// The host's own program that it stands for, in place of archives.
        host_program: Option<Name>,
        /// A bash script that builds it from its sources, in a sandbox, into `$out`.
        build: Option<String>,
        /// The tool whose prefix it goes into.
        joins: Option<Name>,
        /// Variables for container runtimes, set in images only.
        image_env: BTreeMap<Variable, String>,
        /// Labels of images.
        image_labels: BTreeMap<String, String>,
    }
}

settings! {
    /// Variables that hold in only some views.
    Variant {
        /// Variables to set.
        env: BTreeMap<Variable, String>,
        /// Entries to put first in list variables.
        paths: BTreeMap<Variable, Vec<String>>,
    }
}

/// A library to link against that asks no more of the run-time library than an older release has, wherever it can.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Floor {
    /// The run-time library.
    pub library: RelPath,
    /// The older release of it.
    pub old: RelPath,
    /// The library to make.
    pub into: RelPath,
    /// A pattern of its static archive, of which a copy with `.a` for the ending of `into` gets the newer functions.
    /// Without one, the linker must find them elsewhere.
    #[serde(default, skip_serializing_if = "is_default")]
    pub archive: Option<String>,
    /// Parts of the names of those variables in the archive of which a second copy does no harm, such as caches.
    #[serde(default, skip_serializing_if = "is_default")]
    pub harmless: Vec<String>,
}

/// How to make libraries load on an older glibc than they were linked against.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct OlderGlibc {
    /// A pattern of the libraries.
    pub files: String,
    /// The oldest glibc that is to load them. A symbol of a later version is asked for with no version.
    pub version: Version,
    /// The starts of such symbols' names without which they name an older function that will do.
    pub drop_prefixes: Vec<String>,
}

impl Setup {
    /// Whether it has a key that format 1 of the lock lacks.
    pub fn needs_lock_format_2(&self) -> bool {
        let new_keys = Self {
            with_host_libc: self.with_host_libc.clone(),
            with_sysroot: self.with_sysroot.clone(),
            yields_to: self.yields_to.clone(),
            known_archs: self.known_archs.clone(),
            floors: self.floors.clone(),
            older_glibc: self.older_glibc.clone(),
            ..Self::default()
        };
        !is_default(&new_keys) || self.arch_env.values().any(|style| *style == Style::Oldest)
    }
}

/// An edit, made in the profile's copy of a file. The store object keeps the vendor's bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Patch {
    /// A pattern of the files to edit.
    pub files: String,
    /// A regular expression, each match of which is replaced.
    pub find: String,
    /// The new text, taken literally.
    pub replace: String,
    /// Whether it is fine for nothing to match.
    #[serde(default, skip_serializing_if = "is_default")]
    pub optional: bool,
}

settings! {
    /// How `gpustore import` finds a release's archives.
    Import {
        /// Conda specs to solve. Without components, everything in the solution is pinned.
        solve: Vec<String>,
        /// Conda specs to add to the solve where the channel has them.
        solve_optional: Vec<String>,
        /// Conda specs whose newest match is pinned, under the key, without its dependencies.
        single: BTreeMap<RelPath, String>,
        /// Packages of the solution not to pin.
        omit: Vec<String>,
        /// Conda constraints that select other packages' builds for this one.
        constrains: Vec<String>,
        /// Sources of which to pin only the byte ranges that their layouts keep.
        ranges: Vec<RelPath>,
        /// For each source, a pattern of the libraries in it to pin stubs of.
        stubs: BTreeMap<RelPath, String>,
        /// NVIDIA's name for the product.
        product: Option<Name>,
    }
}
