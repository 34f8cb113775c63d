"""Installs into an empty store."""

import shutil
from pathlib import Path

from rig import REFERENCE, ROOT, Cost, Rig, Source, heading, peer_installs, row

OTHERS = ["cuda-13.0@conda:cublas+cudnn-9.12@conda", "cuda-11.8@debian+cudnn-8@conda", "rocm-6.4@debian", "ninja"]
# Each takes out an archive's payload and names the command that decodes it.
DECODERS = {
    ".conda": ("unzip -p {} 'pkg-*'", "zstd -t"),
    ".bz2": ("cat {}", "lbzip2 -t"),
    ".deb": ("ar p {} data.tar.xz", "xz -t"),
}
LINK = f"nvcc {ROOT}/tests/fixtures/version.cu -lcudnn -lcublas -Wno-deprecated-gpu-targets"
PEER_LINK = f"{LINK} -ccbin x86_64-conda-linux-gnu-g++ -I$PREFIX/include -L$PREFIX/lib -L$PREFIX/targets/x86_64-linux/lib"


def limit(rig: Rig, spec: str, sources: list[Source]) -> Cost:
    """What single-purpose tools, side by side on all cores, take to decode, hash and write as much, with no network."""
    rig.clear()
    size = int(rig.sh(f"gpustore -q install {spec} >&2; cat store/files/* | wc -c"))
    decoding, hashing = [], ["cd store/files; ls | xargs b3sum --num-threads 1"]
    for number, source in enumerate(sorted(sources, key=lambda it: -it["transfer_size"])):
        path = rig.mirror / source["origin"] / source["path"]
        extract, decode = DECODERS[path.suffix]
        rig.sh(f"{extract.format(path)} | head -c {source['transfer_size']} > {number}.payload")
        # A payload that is cut to the size of its pinned ranges ends early.
        decoding.append(f"{decode} < {number}.payload || {str(source['transfer_size'] < source['size']).lower()}")
        hashing.append(f"sha256sum {number}.payload" if source["size"] < 1e6 else f"openssl sha256 {number}.payload")
    (rig.work / "jobs").write_text("\0".join(decoding + hashing))
    write = f"dd if=/dev/zero of=zeros bs=4M count={size >> 22} oflag=direct conv=fsync"
    return rig.compare([f"{write} & xargs -0 -n 1 -P $(nproc) sh -c < jobs; wait"], lambda: rig.sh("rm -f zeros"))[0]


def report(case: str, ours: Cost, peers: list[Cost], bound: Cost | None = None) -> None:
    best = min(peers, key=lambda cost: cost.seconds)
    row(case, ours, *peers, f"{best.seconds / ours.seconds:.1f}x", bound or "", f"{ours.peak_mb:.0f} / {best.peak_mb:.0f}", f"{ours.sent_mb:.0f} / {best.sent_mb:.0f}")


def run(rig: Rig) -> None:
    heading("Empty store", "gpustore", "pixi", "micromamba", "Ratio", "Limit", "Peak MB, ours / peer", "MB sent, ours / peer")
    sources = rig.sources(REFERENCE)
    project = rig.peer_project("reference", sources, rig.fast)
    pixi, mamba = peer_installs(project)
    ours = f"gpustore install {REFERENCE}"
    key = rig.sh(f"gpustore key; gpustore push {REFERENCE} --to {rig.served}/cache")
    (rig.served / "gpustore").mkdir()
    (rig.served / "gpustore/config.toml").write_text(f"caches = ['http://{rig.fast}/cache']\ntrusted-keys = ['{key}']\n")
    plain, cached, *peers = rig.compare([ours, f"XDG_CONFIG_HOME={rig.served} {ours}", pixi, mamba], rig.clear)
    report("Reference set", plain, peers, limit(rig, REFERENCE, sources))
    report("The same, with peers also syncing", plain, rig.compare([f"{pixi}; sync -f .", f"{mamba}; sync -f ."], rig.clear))
    report("The same, from a gpustore cache", cached, peers)
    shutil.rmtree(rig.served / "cache")

    slowly = [f"GPUSTORE_MIRROR=http://{rig.slow}/mirror {ours}", *peer_installs(rig.peer_project("slow", sources, rig.slow))]
    limited, *peers = rig.compare(slowly, rig.clear)
    report("The same, at 25 MB/s a connection", limited, peers)

    def linking(install: str, prefix: Path) -> str:
        # The link comes in a conda package that gpustore has no use for.
        return f"{install}; PREFIX={prefix}; ln -sfn $PREFIX/nvvm $PREFIX/targets/x86_64-linux/nvvm; PATH=$PREFIX/bin:$PATH {PEER_LINK}"

    links = [linking(pixi, rig.work / "pixi-project/.pixi/envs/default"), linking(mamba, rig.work / "mamba-project")]
    slim, *peers = rig.compare([f"gpustore run {REFERENCE} --slim -- {LINK}", *links], rig.clear)
    report("To a linked program, `--slim`", slim, peers)

    for number, spec in enumerate(OTHERS):
        sources = rig.sources(spec)
        cost, *peers = rig.compare([f"gpustore install {spec}", *peer_installs(rig.peer_project(f"other{number}", sources, rig.fast))], rig.clear)
        note = "" if all(it["origin"] == "conda" for it in sources) else " (peers: its conda packages only)"
        report(f"`{spec}`{note}", cost, peers, limit(rig, spec, sources))
