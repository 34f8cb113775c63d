"""Commands that find their packages already there."""

import os

from rig import REFERENCE, Rig, duration, heading, peer_installs, row

COMBINATION = "cuda-12.9@conda:cublas"


def run(rig: Rig) -> None:
    rig.clear()
    whole, part = (rig.peer_project(f"warm{number}", rig.sources(spec), rig.fast) for number, spec in enumerate([REFERENCE, COMBINATION]))
    rig.sh(f"mkdir ours; cd ours; gpustore init {REFERENCE}; gpustore install; gpustore install --sealed")
    for script in peer_installs(whole):
        rig.sh(script)
    os.sync()

    def report(case: str, ours: float, pixi: float, mamba: float) -> None:
        row(case, *map(duration, [ours, pixi, mamba]), f"{min(pixi, mamba) / ours:.1f}x")

    def peers(project: object) -> list[float]:
        prepare = f"rm -rf new; cp -r {project} new; sync"
        return [rig.quick(it, prepare=prepare) for it in ["pixi install --frozen --manifest-path new", "micromamba create -qy -p ./new/env -f new/explicit.txt"]]

    heading("Warm", "gpustore", "pixi", "micromamba", "Ratio")
    # Forgetting every project and answer makes the copy new to the store.
    forget = "rm -rf second store/projects store/memo; cp -r ours second; sync"
    report("A second project, same profile", rig.quick("env -C second gpustore install", prepare=forget), *peers(whole))
    report("A new combination of stored packages", rig.quick(f"gpustore install {COMBINATION}", prepare="cd ours; gpustore lock; rm -rf ../store/installed; gpustore gc; sync"), *peers(part))
    mamba = f"--prefix {rig.work}/mamba-project"
    report("`run -- true`", rig.quick("gpustore run -- true", "ours"), rig.quick("pixi run --frozen true", "pixi-project"), rig.quick(f"micromamba run {mamba} true"))
    activations = [rig.quick("pixi shell-hook --frozen", "pixi-project"), rig.quick(f"micromamba shell activate --shell bash {mamba}")]
    report("`env`", rig.quick("gpustore env", "ours"), *activations)
    report("The shell hook at a prompt", rig.quick("gpustore hook-env sh", "ours", before='eval "$(gpustore hook-env sh)"'), *activations)

    heading("Other", "gpustore", "Compared with")
    row("`run SPEC -- true`", duration(rig.quick(f"gpustore run {REFERENCE} -- true")), f"bare `true`: {duration(rig.quick('true'))}")
    sandboxes = rig.starts_and_ends(["gpustore build -- echo", f"{bubblewrap(rig)} /usr/bin/echo"], "ours")
    for case, sealed, wrapped in zip(["`build -- echo`, until it writes", "The same, until it has ended"], *sandboxes):
        row(case, duration(sealed), f"bubblewrap: {duration(wrapped)}")
    row("Resolving, as `info cuda+cudnn+magma+nccl`", duration(rig.quick("gpustore info cuda@conda+cudnn@conda+magma+nccl")), "")
    rig.sh("""cd ours; printf '[tasks.t]\\ninputs = ["src"]\\noutputs = ["out"]\\nrun = "ls src > out"' >> gpustore.toml
        for folder in src/{1..100}; do mkdir -p $folder; for file in {1..100}; do echo $folder $file > $folder/$file.c; done; done
        sleep 1; gpustore build --task t""")
    row("An unchanged task of 10,000 files", duration(rig.quick("gpustore build --task t", "ours")), "")


def bubblewrap(rig: Rig) -> str:
    """The same namespaces, mounts and links, as a sealed build lists them."""
    entries = rig.sh("cd ours; gpustore build -- ls /gpustore").split()
    links = rig.sh(r"cd ours; gpustore build -- find / -xdev -type l -not -path '/dev/*' -printf '--symlink %l %p\n'")
    binds = [f"--ro-bind {rig.work}/store/{'hooks' if it == 'hooks' else f'sealed/{it}'} /gpustore/{it}" for it in entries]
    system = f"--proc /proc --dev /dev --bind . /build --bind {rig.work}/home /tmp --bind {rig.work}/home /home/builder --chdir /build"
    return f"bwrap --unshare-all {system} {' '.join(binds)} {' '.join(links.split())}"
