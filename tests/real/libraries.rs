//! Libraries from conda-forge, Fortran and autotools.

use crate::support::site::{assert_holds, assert_lacks};
use crate::{SANDBOXES, site};

const HPC: &str = "cuda-12.9:cuobjdump+gfortran+cmake+ninja+openmpi@conda+hdf5@conda";
const BUILD: &str = "sh -ec 'cmake -GNinja -B out >&2; ninja -C out >&2'";
const RUN: &str = "mpirun --oversubscribe -n 2 out/ranks";

#[test]
fn an_mpi_program_is_the_same_from_two_stores_and_its_lock_needs_no_index() {
    let site = site(&[HPC]);
    site.ok(&format!("cd hpc; gpustore init {HPC}; cp -r . ../again; gpustore build -- {BUILD}"));
    assert_eq!(site.ok(&format!("cd hpc; gpustore build -- {RUN}")), "total 3");
    site.ok(&format!(
        "cp -rs ${{GPUSTORE_MIRROR#file://}}/conda ../mirror; rm ../mirror/conda/*/*/repodata*
         cd again; GPUSTORE_MIRROR=$SITE/mirror GPUSTORE_HOME=$SITE/store gpustore build --locked -- {BUILD}
         cmp out/ranks ../hpc/out/ranks"
    ));
}

#[test]
fn it_builds_confined_and_over_the_host_where_the_hosts_programs_keep_their_libraries() {
    let site = site(&[HPC]);
    site.ok(&format!("cd hpc; GPUSTORE_SANDBOX=landlock gpustore build {HPC} -- {BUILD}; rm -r out"));
    assert_eq!(site.ok(&format!("cd hpc; gpustore run {HPC} -- {BUILD}; gpustore run {HPC} -- {RUN}")), "total 3");
    assert_holds(&site.ok(&format!("gpustore run {HPC} -- ldd hpc/out/ranks | grep libmpi")), &["conda-forge"]);
    assert_lacks(&site.ok(&format!("gpustore run {HPC} -- ldd /usr/bin/curl")), &["conda-forge"]);
}

#[test]
fn autotools_find_a_library_through_pkg_config_and_python_its_packages() {
    let spec = "gcc-15+autotools+pkg-config+make+python-3.12+zlib@conda+six@conda";
    let site = site(&[spec]);
    site.write(
        "configure.ac",
        "AC_INIT([a], [1])\nAM_INIT_AUTOMAKE([foreign])\nLT_INIT\nPKG_CHECK_MODULES([Z], [zlib])\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n",
    );
    site.write("Makefile.am", "lib_LTLIBRARIES = liba.la\nliba_la_SOURCES = a.c\nliba_la_LIBADD = $(Z_LIBS)\n");
    site.write("a.c", "#include <zlib.h>\nconst char *version(void) { return zlibVersion(); }\n");
    for (at, command) in SANDBOXES
        .map(|kind| format!("GPUSTORE_SANDBOX={kind} gpustore build"))
        .iter()
        .chain([&"gpustore run".into()])
        .enumerate()
    {
        let script = "autoreconf -i; ./configure; make; test -e .libs/liba.so; python -c \"import six\"";
        site.ok(&format!(
            "mkdir {at}; cp configure.ac Makefile.am a.c {at}; cd {at}; {command} {spec} -- sh -ec '{script}'"
        ));
    }
}
