//! Packages that are built from source in the sandbox.

use crate::support::archive::file;
use crate::support::site::{assert_holds, assert_lacks};
use crate::{SANDBOXES, site};

const SPEC: &str = "cuda-12.9:cuobjdump";
const RULES: &str = r#"
[[rule]]
fits.requires.cuda = "12"
pick.layout.strip = 1
setup.build = '''
mkdir -p "$out/lib/pkgconfig"
nvcc -shared -Xcompiler -fPIC -arch="sm_$TCNN_CUDA_ARCHITECTURES" answer.cu -o "$out/lib/libanswer.so"
echo "prefix=$out" > "$out/lib/pkgconfig/answer.pc"
'''
"#;

#[test]
fn a_recipe_is_built_once_for_each_toolkit_and_architecture() {
    for kind in SANDBOXES {
        let mut site = site(&[SPEC]);
        // The source differs for each site, since the store is shared.
        let source = format!("// {}\n__global__ void kernel() {{}}\nint answer() {{ return 42; }}\n", site.get("SITE"));
        let pin = site
            .publish("answer.tar", &[file("answer-1/answer.cu", source)])
            .replace("nvidia:", &format!("file:{}/mirror/nvidia/", site.get("SITE")));
        site.set("GPUSTORE_SANDBOX", kind).declare("answer", "1", RULES, &pin);
        site.write("main.cpp", "int answer();\nint main() { return answer() - 42; }\n");
        let script = "nvcc main.cpp -lanswer; ./a.out; cuobjdump -lelf $CUDA_HOME/lib/libanswer.so; grep -Fx prefix=$CUDA_HOME $CUDA_HOME/lib/pkgconfig/answer.pc";
        let run = |arch: &str| site.ok(&format!("gpustore run {SPEC}+answer --arch {arch} -- sh -ec '{script}' 2>&1"));
        assert_holds(&run("8.0"), &["Building answer-1", "sm_80"]);
        assert_holds(&run("9.0"), &["Building answer-1", "sm_90"]);
        assert_lacks(&run("8.0"), &["Building", "sm_90"]);

        site.declare("answer", "1", &RULES.replace("mkdir", "cat /usr/include/stdio.h; mkdir"), &pin);
        site.fails(&format!("gpustore install {SPEC}+answer"), &["cannot build answer-1", "stdio.h"]);
    }
}
