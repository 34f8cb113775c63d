"""Adding libraries of conda-forge to a project whose toolkit is installed."""

import shlex

from rig import Rig, heading, row

TOOLKIT = "cuda-12.9:cuobjdump"
PEERS_TOOLKIT = ["cuda-nvcc=12.9", "cuda-cuobjdump=12.9", "gxx=13"]
LIBRARIES = [["openmpi", "hdf5", "libboost-devel"], ["fftw", "eigen", "yaml-cpp"]]


def run(rig: Rig) -> None:
    heading("Added to a warm toolkit", "gpustore", "pixi", "Ratio")
    channel = f"http://{rig.fast}/mirror/conda/conda-forge"
    for names in LIBRARIES:
        terms = "+".join(f"{name}@conda" for name in names)
        rig.sources(f"{TOOLKIT}+{terms}")
        rig.clear()
        rig.sh(f"pixi init --channel {channel} peer; cd peer; pixi add --no-install {shlex.join(PEERS_TOOLKIT)}; cp -r . ../start")
        rig.mirror_lock("peer/pixi.lock")
        rig.sh(f"cd peer; pixi add --no-install {shlex.join(names)}")
        rig.mirror_lock("peer/pixi.lock")
        project = rig.served / "solve-project"
        rig.sh(f"rm -rf {project}; mv start {project}")

        def prepare(project: object = project) -> None:
            rig.clear()
            rig.sh(f"mkdir ours; cd ours; gpustore init {TOOLKIT}; gpustore install")
            rig.sh(f"cp -r {project} peer; cd peer; pixi install; pixi search zlib")

        scripts = [f"cd ours; gpustore add {terms}; gpustore install", f"cd peer; pixi add {shlex.join(names)}"]
        ours, pixi = rig.compare(scripts, prepare)
        row(", ".join(names), ours, pixi, f"{pixi.seconds / ours.seconds:.1f}x")
