//! Caches, bundles, images and modules, against the servers and tools that fleets run.

use std::net::{TcpListener, TcpStream};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::support::archive::AWKWARD;
use crate::support::site::{Running, Site, TEST_DIR, USERS, assert_holds, assert_lacks};
use crate::support::wait_for;
use crate::{SMALL, site, site_with_empty_store};

const NVCC: &str = "cuda-12.9:cuobjdump";
const KERNEL: &str = "nvcc -arch=sm_90 -c cmake/reduce.cu && cuobjdump -lelf reduce.o";

/// A server that is ended when dropped.
struct Daemon(Running);

impl Daemon {
    fn start(site: &Site, command: &str, port: u16) -> Self {
        let daemon = Self(site.spawn(&format!("exec {command} > $SITE/log-{port} 2>&1")));
        wait_for(command, || TcpStream::connect(("127.0.0.1", port)).is_ok());
        daemon
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = killpg(Pid::from_raw(self.0.child.id().cast_signed()), Signal::SIGKILL);
        let _ = self.0.child.wait();
    }
}

fn free_ports<const N: usize>() -> [u16; N] {
    [(); N].map(|()| TcpListener::bind("127.0.0.1:0").unwrap()).map(|listener| listener.local_addr().unwrap().port())
}

/// One store builds a task and pushes to `to`; an empty one, with no origins, then needs only `from`.
fn check_cache(producer: &Site, consumer: &mut Site, to: &str, from: &str) {
    let project = format!(
        "[profiles.default]\nspec = '{SMALL}'\n[tasks.t]\ninputs = ['sum.cu']\noutputs = ['out']\nrun = 'echo ran; wc sum.cu > out'\n"
    );
    producer.write("gpustore.toml", &project);
    assert_eq!(producer.ok("gpustore build --task t"), "ran");
    let key = producer.ok(&format!("gpustore key; gpustore push --to {to}"));

    consumer.write("gpustore.toml", project);
    consumer.set("GPUSTORE_MIRROR", "/nowhere").use_cache(from, &key);
    assert_eq!(consumer.ok("gpustore build --task t; gpustore build -- true; gpustore verify"), "");
    assert_eq!((consumer.read("out"), consumer.objects()), (producer.read("out"), producer.objects()));
}

#[test]
fn a_cache_in_s3_serves_an_empty_store() {
    let [mut producer, mut consumer] = USERS.map(|user| site_with_empty_store(user, &[SMALL]));
    let [s3, ports @ ..] = free_ports::<8>();
    for site in [&mut producer, &mut consumer] {
        site.set("AWS_ENDPOINT", format!("http://127.0.0.1:{s3}")).set("AWS_ALLOW_HTTP", "true");
        site.set("AWS_ACCESS_KEY_ID", "test").set("AWS_SECRET_ACCESS_KEY", "test");
    }
    let names = [
        "s3.port.grpc",
        "master.port",
        "master.port.grpc",
        "volume.port",
        "volume.port.grpc",
        "filer.port",
        "filer.port.grpc",
    ];
    let ports: Vec<String> = names.iter().zip(ports).map(|(name, port)| format!("-{name}={port}")).collect();
    let options = "-ip=127.0.0.1 -ip.bind=127.0.0.1 -dir=$SITE/mirror -master.volumeSizeLimitMB=256 -master.telemetry=false -s3.port.iceberg=0";
    let weed = TEST_DIR.join("tools/bin/weed");
    let _server = Daemon::start(
        &producer,
        &format!("{} server -s3 -s3.port={s3} {options} {}", weed.display(), ports.join(" ")),
        s3,
    );
    let make_bucket = "curl -fsS -X PUT --aws-sigv4 aws:amz:us-east-1:s3 --user test:test $AWS_ENDPOINT/team";
    wait_for("the bucket", || producer.spawn(make_bucket).output().status.success());
    check_cache(&producer, &mut consumer, "s3://team/cache", "s3://team/cache");
}

#[test]
fn a_cache_behind_nginx_serves_an_empty_store() {
    let [producer, mut consumer] = USERS.map(|user| site_with_empty_store(user, &[SMALL]));
    let [port] = free_ports();
    let folders =
        "client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;";
    let server = format!("server {{ listen 127.0.0.1:{port}; root cache; }}");
    producer
        .write("nginx.conf", format!("daemon off; pid pid; events {{}} http {{ access_log off; {folders} {server} }}"));
    let _server = Daemon::start(&producer, "/usr/sbin/nginx -p $PWD -e stderr -c nginx.conf", port);
    check_cache(&producer, &mut consumer, "cache", &format!("http://127.0.0.1:{port}"));
}

#[test]
fn a_bundle_installs_and_builds_with_no_network() {
    let producer = site(&[NVCC]);
    let mut consumer = site_with_empty_store(USERS[1], &[NVCC]);
    let digest = producer.ok(&format!("gpustore bundle {NVCC} -o nvcc.bundle"));
    let script = format!(
        "gpustore unbundle {} --digest {digest}; gpustore build {NVCC} -- sh -c \"{KERNEL}\"",
        producer.path("nvcc.bundle").display()
    );
    consumer.set("GPUSTORE_MIRROR", "http://127.0.0.1:1");
    assert_holds(&consumer.ok(&format!("unshare --user --map-current-user --net sh -ec '{script}'")), &["sm_90.cubin"]);
}

#[test]
fn an_image_from_a_registry_compiles_a_kernel() {
    let site = site(&[&format!("{NVCC}+ninja")]);
    let [port] = free_ports();
    let other = site_with_empty_store(USERS[1], &[NVCC]);
    let elsewhere = other.spawn(&format!("gpustore export oci {NVCC} -o image.tar"));
    site.write(
        "registry.yml",
        format!(
            "version: 0.1\nstorage: {{ filesystem: {{ rootdirectory: {} }} }}\nhttp: {{ addr: '127.0.0.1:{port}' }}\n",
            site.path("registry").display()
        ),
    );
    let _registry = Daemon::start(&site, "docker-registry serve registry.yml", port);
    let image = format!("127.0.0.1:{port}/cuda");
    let digest = site.ok(&format!("gpustore export oci {NVCC} --push {image}:plain --plain-http"));
    assert_eq!(elsewhere.ok(), digest);
    let described = other.json("unshare --map-root-user skopeo --tmpdir $PWD inspect oci-archive:image.tar");
    assert_eq!([&described["Digest"], &described["Labels"]["com.nvidia.volumes.needed"]], [&digest, "nvidia_driver"]);
    assert_holds(&described["Env"].to_string(), &["NVIDIA_VISIBLE_DEVICES=all", "NVIDIA_REQUIRE_CUDA=cuda>=12.0"]);
    let said = site.says(&format!("gpustore -v export oci {NVCC}+ninja --push {image}:more --plain-http"));
    assert_eq!(said.matches("The registry has").count(), 3);

    site.ok(&format!("skopeo copy -q --src-tls-verify=false docker://{image}:plain oci:layout:it"));
    site.ok(
        "unshare --map-root-user umoci unpack --rootless --image layout:it bundle; cp -r cmake bundle/rootfs/build",
    );
    let mut config: serde_json::Value = serde_json::from_str(&site.read("bundle/config.json")).unwrap();
    config["process"]["terminal"] = false.into();
    config["process"]["args"] = serde_json::json!(["sh", "-c", KERNEL]);
    site.write("bundle/config.json", config.to_string());
    // crun needs no cgroups here, but refuses hosts that mount both versions of them.
    let run = "mount -t tmpfs none /sys/fs/cgroup; crun --root $PWD/state --cgroup-manager disabled run --bundle bundle kernel";
    assert_holds(&site.ok(&format!("unshare --map-root-user --mount sh -ec '{run}'")), &["sm_90.cubin"]);
}

#[test]
fn a_module_loads_nvcc_and_unloading_restores_the_environment() {
    // Debian's packages of the two conflict, so the second is only unpacked.
    let tcl =
        format!(r#"module() {{ eval "$(tclsh {}/tools/usr/lib/modulecmd.tcl bash "$@")"; }}"#, TEST_DIR.display());
    let systems = [(". /usr/share/lmod/lmod/init/bash", "12.9.lua"), (&tcl, "12.9")];
    let awkward = AWKWARD.replace('\n', " ");
    for (init, name) in systems {
        let mut site = site(&[NVCC]);
        site.write(
            "gpustore.toml",
            format!("[profiles.default]\nspec = '{NVCC}'\nenv.AWKWARD = {}\n", toml::Value::from(&*awkward)),
        );
        site.set("CUDA_HOME", "/old").set("ROCM_PATH", "/rocm").set("XLA_FLAGS", "--mine");
        let output = site.ok(&format!(
            "gpustore export modulefile -o modules/cuda/{name}; set +eu; {init}; module use $PWD/modules; set -e
             state() {{ env | grep -v -e ^_ -e ^LMOD -e ^LOADEDMODULES | sort; }}
             state > before; module load cuda; {KERNEL}; printenv AWKWARD TORCH_EXTENSIONS_DIR; echo \"[$ROCM_PATH]\"
             module unload cuda; state | diff before -"
        ));
        assert_holds(&output, &["sm_90.cubin", &awkward, "/home/.cache/gpustore/", "[]"]);
        assert_lacks(&site.ok("ls"), &["pwned"]);
        site.fails(
            r#"echo 'env.LINES = "a\nb"' >> gpustore.toml; gpustore export modulefile -o other"#,
            &["line break"],
        );
    }
}
