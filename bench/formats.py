"""Archives whose blocks can be decoded on every core."""

from rig import Rig, heading, row

SOURCE = "cuda-12.9@conda:cuobjdump"


def run(rig: Rig) -> None:
    rig.clear()
    rig.sources(SOURCE)
    rig.sh(f"tar -cf {rig.served}/sample.tar -C $(gpustore install {SOURCE})/toolkit bin nvvm include")
    heading("Unpacking a tar file of compilers, with a sync", "gpustore", "tar with", "Ratio")
    for ending, tool in [("xz", "xz -T0 -2"), ("bz2", "lbzip2")]:
        archive, manifests = rig.served / f"sample.tar.{ending}", rig.served / ending
        rig.sh(f"{tool} < {rig.served}/sample.tar > {archive}; gpustore adopt {archive} --as sample-1 -o {manifests}")
        scripts = [f"GPUSTORE_MANIFESTS={manifests} gpustore install sample", f"tar -I '{tool}' -xf {archive}; sync -f ."]
        ours, theirs = rig.compare(scripts, rig.clear)
        row(f"tar.{ending}", ours, f"`{tool.removesuffix(' -2')}`: {theirs}", f"{theirs.seconds / ours.seconds:.2f}x")
