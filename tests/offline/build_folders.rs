//! A folder that make has built in does not go on with another toolchain. The real suite has CMake, Meson and ninja.

use crate::support::site::Site;

fn with_two_kits(site: Site) -> Site {
    site.kit_with_compiler("1");
    site.kit_with_compiler("2");
    site.write("src/Makefile", "../out: ; nvcc -o ../out\nclean: ; rm ../out\n");
    site
}

#[test]
fn make_stops_until_the_other_toolchains_outputs_are_gone() {
    let views = Site::for_each_sandbox().map(|site| (site, "build")).chain([(Site::with_base(), "run")]);
    for (site, command) in views {
        let site = with_two_kits(site);
        let make = |spec: &str, goal: &str| format!("gpustore -q {command} {spec} -- make -sC src {goal}");
        site.ok(&make("kit-1", ""));
        site.ok(&make("kit-1+hello", ""));
        site.fails(&make("kit-1 --arch 8.0", ""), &["delete ../out", "for 8.0"]);
        let said = site.fails(&make("kit-2", ""), &["make clean", "built with kit-1@local"]);
        assert_eq!(said.lines().filter(|line| !line.contains("confined, not sealed")).count(), 1);
        assert_eq!(site.ok(&format!("{}; {}; cat out", make("kit-2", "clean"), make("kit-2", ""))), "2");
        assert_eq!(site.ok(&format!("{}; {}; cat out", make("kit-1", "-B"), make("kit-1", ""))), "1");
    }
}

#[test]
fn a_sealed_build_does_not_keep_what_was_built_over_the_host() {
    let site = with_two_kits(Site::with_base());
    site.fails("gpustore run kit-1 -- make -C src; gpustore build kit-1 -- make -C src", &["(sealed)"]);
    site.ok("rm out; gpustore build kit-1 -- make -C src; gpustore run kit-1 -- make -C src");
}

#[test]
fn a_command_stays_at_its_path_when_a_tool_is_added() {
    for site in Site::for_each_sandbox() {
        site.tool("another", "1");
        let path = site.ok("gpustore build hello -- bash -c 'type -P hello'");
        assert_eq!(site.ok(&format!("gpustore gc; gpustore build another+hello -- {path}")), "hello 1");
    }
}
