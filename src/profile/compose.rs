//! Sorts a plan's packages into prefixes, and names them and the profile by their hashes.

use std::collections::BTreeMap;

use super::prefix::Composition;
use super::summary::{HostCompiler, Member, PrefixSummary, Summary, Variables};
use crate::catalog::manifest::{Overlay, Role};
use crate::common::fill;
use crate::common::formats::StoreFormat;
use crate::common::names::Id;
use crate::resolve::key::Inputs;
use crate::resolve::plan::{Object, Package, Plan};

/// One prefix, and the packages in it.
pub struct Prefix<'a> {
    /// Its name in the store.
    pub id: Id,
    /// The name of its folder of commands, if it has one.
    pub commands: Option<Id>,
    /// The role it plays.
    pub role: Role,
    /// Its packages, the main one first.
    pub packages: Vec<&'a Package>,
    /// The objects of each of them.
    pub contents: Vec<Vec<Id>>,
    /// How to build it.
    pub composition: Composition,
}

impl<'a> Prefix<'a> {
    /// `compiler` is the name of the compiler's prefix, which is a sibling of this one in every view.
    fn new(role: Role, packages: Vec<&'a Package>, compiler: &str, built: &BTreeMap<&str, Id>) -> Option<Self> {
        let objects = |package: &&Package| match package.setup.build {
            Some(_) => built.get(&*package.name).cloned().into_iter().collect(),
            None => package.objects.iter().map(Object::id).collect(),
        };
        let contents: Vec<Vec<Id>> = packages.iter().map(objects).collect();
        let mut composition = Composition::default();
        for (package, objects) in packages.iter().zip(&contents) {
            let others = packages.iter().filter(|other| other.name != package.name);
            let replaced: Vec<String> = others.flat_map(|other| other.setup.replaces.clone()).collect();
            composition.objects.extend(objects.iter().map(|id| (id.clone(), replaced.clone())));
            let filled = |text| fill(text, |name| (name == "compiler-folder").then(|| compiler.to_owned()));
            composition.files.extend(package.setup.files.iter().map(|(path, text)| (path.clone(), filled(text))));
            composition.links.overlay(&package.setup.links);
            composition.patches.overlay(&package.setup.patches);
            composition.stubs.overlay(&package.stubs);
            composition.floors.overlay(&package.setup.floors);
            composition.older_glibc.overlay(&package.setup.older_glibc);
            composition.terms.extend(package.given.conda.iter().flat_map(|it| &it.terms).map(|term| term.name.clone()));
        }
        let main = packages.first().filter(|_| !composition.objects.is_empty() || !composition.files.is_empty())?;
        let label = format!("{}-{}", main.name, main.version);
        let id = Id::of(&serde_json::json!({ "format": Id::SCHEME, "label": label, "recipe": composition }), &label);
        Some(Self { commands: super::commands::name(&id, role, &packages), id, role, packages, contents, composition })
    }
}

/// A package that is built from source.
pub struct Recipe<'a> {
    /// The package.
    pub package: &'a Package,
    /// What it is built with.
    pub tools: Plan,
    /// The profile that those make.
    profile: Id,
}

impl Recipe<'_> {
    /// Its script.
    pub fn script(&self) -> &str {
        self.package.setup.build.as_deref().unwrap_or_default()
    }

    /// The object that it makes.
    pub fn id(&self) -> Id {
        let Package { name, version, given, objects, .. } = self.package;
        let sources = objects.iter().map(Object::id).collect();
        Inputs::Recipe { run: self.script(), profile: &self.profile, sources, given }.key(&format!("{name}-{version}"))
    }
}

/// A plan, arranged for building.
pub struct Profile<'a> {
    /// The plan.
    pub plan: &'a Plan,
    /// Its prefixes, each after those it refers to.
    pub prefixes: Vec<Prefix<'a>>,
    /// Its packages that are built from source, each after those it needs.
    pub recipes: Vec<Recipe<'a>>,
    /// What activation needs.
    pub summary: Summary,
}

impl<'a> Profile<'a> {
    /// Arranges `plan`. This reads nothing from disk.
    pub fn new(plan: &'a Plan) -> Self {
        let from_source = plan.packages.iter().filter(|package| package.setup.build.is_some());
        let mut from_source: Vec<_> = from_source.map(|package| (package, plan.needed_by(package))).collect();
        from_source.sort_by_key(|(_, tools)| tools.packages.len());
        let mut built = BTreeMap::new();
        let mut recipes = Vec::new();
        for (package, tools) in from_source {
            let profile = Profile::arrange(&tools, &built).summary.id;
            let recipe = Recipe { package, tools, profile };
            built.insert(&*package.name, recipe.id());
            recipes.push(recipe);
        }
        Self { recipes, ..Self::arrange(plan, &built) }
    }

    fn arrange(plan: &'a Plan, built: &BTreeMap<&str, Id>) -> Self {
        let of = |roles: &[Role]| roles.iter().flat_map(|role| plan.in_role(*role)).collect::<Vec<_>>();
        // The sysroot serves the compiler and the base, and makes no prefix without one of them.
        let with_sysroot = |role| match plan.in_role(role).next() {
            Some(main) if main.setup.host_program.is_none() => of(&[role, Role::Sysroot]),
            _ => Vec::new(),
        };
        let (joining, own): (Vec<_>, Vec<_>) = of(&[Role::Tool, Role::Driver])
            .into_iter()
            .partition(|it| it.setup.joins.as_ref().is_some_and(|name| plan.package(name).is_some()));
        let with_joining = |mut packages: Vec<&'a Package>| {
            let main = packages.first().map(|package| &package.name);
            packages.extend(joining.iter().filter(|it| it.setup.joins.as_ref() == main));
            packages
        };
        let compiler = Prefix::new(Role::Compiler, with_joining(with_sysroot(Role::Compiler)), "none", built);
        let folder = compiler.as_ref().map_or("none".into(), |compiler| compiler.id.to_string());
        let prefix = |role, packages| Prefix::new(role, packages, &folder, built);
        let toolkit = prefix(Role::Toolkit, of(&[Role::Toolkit, Role::Library]));
        let tools = own.into_iter().map(|tool| prefix(tool.role, with_joining(vec![tool])));
        let base = prefix(Role::Base, with_sysroot(Role::Base));
        let prefixes: Vec<Prefix> = [compiler, toolkit].into_iter().chain(tools).chain([base]).flatten().collect();
        Self { summary: summarise(plan, &prefixes), plan, prefixes, recipes: Vec::new() }
    }
}

fn summarise(plan: &Plan, prefixes: &[Prefix]) -> Summary {
    let member = |it: &Package| Member {
        name: it.name.clone(),
        version: it.version.clone(),
        edition: it.edition.clone(),
        role: it.role,
    };
    let prefix = |it: &Prefix| PrefixSummary {
        id: it.id.clone(),
        commands: it.commands.clone(),
        role: it.role,
        objects: it.composition.objects.keys().cloned().collect(),
        sealed_at: it.packages.iter().flat_map(|package| package.setup.sealed_at.clone()).collect(),
        yields_to: it.packages.iter().flat_map(|package| package.setup.yields_to.clone()).collect(),
    };
    let host_compiler =
        plan.in_role(Role::Compiler).find_map(|it| it.setup.host_program.clone()).map(|program| HostCompiler {
            accepted: plan.in_role(Role::Toolkit).find_map(|toolkit| toolkit.fits.accepts.get(&program).cloned()),
            program,
        });
    let packages: Vec<Member> = plan.packages.iter().map(member).collect();
    let variables = variables(plan, prefixes);
    let driver = [Role::Driver, Role::Toolkit]
        .into_iter()
        .flat_map(|role| plan.in_role(role))
        .find_map(|it| it.fits.driver.clone());
    let slim = plan.packages.iter().any(|package| package.slim);
    let commands: Vec<_> = plan.packages.iter().map(|package| &package.setup.commands).collect();
    let prefixes: Vec<PrefixSummary> = prefixes.iter().map(prefix).collect();
    // The folders of commands follow from the rest.
    let hashed: Vec<_> = prefixes.iter().map(|it| PrefixSummary { commands: None, ..it.clone() }).collect();
    let inputs = serde_json::json!({
        "format": Id::SCHEME, "platform": plan.platform, "packages": packages, "prefixes": hashed, "commands": commands,
        "variables": variables, "slim": slim, "driver": driver, "host-compiler": host_compiler,
    });
    Summary {
        format: StoreFormat::NEWEST,
        id: Id::of(&inputs, &label(plan)),
        packages,
        prefixes,
        variables,
        slim,
        driver,
        host_compiler,
    }
}

/// `cuda-11.8+cudnn-8.9`: the GPU packages, or the others if there are none.
fn label(plan: &Plan) -> String {
    let names = |roles: &[Role]| {
        let packages = roles.iter().flat_map(|role| plan.in_role(*role));
        packages.map(|package| format!("{}-{}", package.name, package.version.fields(2))).collect::<Vec<_>>().join("+")
    };
    let groups = [names(&[Role::Toolkit, Role::Library]), names(&[Role::Compiler, Role::Tool]), names(&[Role::Base])];
    groups.into_iter().find(|label| !label.is_empty()).unwrap_or_else(|| "profile".into())
}

fn variables(plan: &Plan, prefixes: &[Prefix]) -> Variables {
    let mut variables = Variables::default();
    for package in &plan.packages {
        let own = prefixes.iter().find(|prefix| prefix.packages.iter().any(|other| other.name == package.name));
        let in_role = |role| prefixes.iter().find(|prefix| prefix.role == role);
        let place = |text: &String| {
            fill(text, |name| {
                let prefix = match name {
                    "prefix" => own,
                    "toolkit" => in_role(Role::Toolkit),
                    "compiler" => in_role(Role::Compiler),
                    _ => None,
                };
                prefix.map(|prefix| format!("{{{{shelf}}}}/{}", prefix.id))
            })
        };
        // A value that names a prefix which this profile lacks is left out.
        let placed = |text| {
            Some(place(text))
                .filter(|it| !["{{prefix}}", "{{toolkit}}", "{{compiler}}"].iter().any(|name| it.contains(name)))
        };
        let setup = &package.setup;
        let maps = [
            (&mut variables.env, &setup.env),
            (&mut variables.defaults, &setup.defaults),
            (&mut variables.flags, &setup.flags),
            (&mut variables.with_host_libc.env, &setup.with_host_libc.env),
            (&mut variables.with_sysroot.env, &setup.with_sysroot.env),
        ];
        for (all, own) in maps {
            all.extend(own.iter().filter_map(|(name, value)| Some((name.clone(), placed(value)?))));
        }
        let lists = [
            (&mut variables.paths, &setup.paths),
            (&mut variables.with_host_libc.paths, &setup.with_host_libc.paths),
            (&mut variables.with_sysroot.paths, &setup.with_sysroot.paths),
        ];
        for (all, own) in lists {
            for (name, entries) in own {
                all.entry(name.clone()).or_default().extend(entries.iter().filter_map(placed));
            }
        }
        variables.known_archs.overlay(&setup.known_archs);
        variables.clear.overlay(&setup.clear);
        variables.arch_env.overlay(&setup.arch_env);
        if let Some(archs) = &setup.default_archs {
            variables.default_archs = archs.clone();
        }
    }
    variables
}
