"""Looking after a store, and how that grows with it."""

import hashlib
import io
import tarfile

from rig import REFERENCE, Rig, heading, row

# About three toolkits' worth.
USUAL_PROFILES, OBJECTS_EACH, FILES_EACH = 3, 50, 150


def add_profile(rig: Rig, number: int) -> None:
    """Installs a made-up package with a toolkit's number of objects and files, and makes a project of it."""
    project = rig.work / f"project{number}"
    (project / "manifests").mkdir(parents=True)
    lines = ["format = 1", "name = 'sample'", "[[release]]", f"version = '{number}'"]
    for part in range(OBJECTS_EACH):
        path = project / f"manifests/{part}.tar"
        with tarfile.open(path, "w") as archive:
            for file in range(FILES_EACH):
                member, text = tarfile.TarInfo(f"include/{part}/{file}.h"), f"{number} {part} {file}".encode()
                member.size = len(text)
                archive.addfile(member, io.BytesIO(text))
        lines.append(f"sources.part{part} = {{ from = 'file:{path.name}', sha256 = '{hashlib.sha256(path.read_bytes()).hexdigest()}' }}")
    (project / "manifests/sample.toml").write_text("\n".join(lines))
    rig.sh(f"cd {project}; gpustore init sample; gpustore install")


def run(rig: Rig) -> None:
    rig.clear()
    rig.sources(REFERENCE)
    # The second command brings the files into memory, for both.
    rig.sh(f"gpustore install {REFERENCE}; gpustore verify")
    ours, theirs = rig.compare(["gpustore verify", "cd store/files; ls | xargs b3sum"], lambda: None)
    heading("Reference set", "gpustore", "`b3sum`", "Share of its rate")
    row("`verify`", ours, theirs, f"{theirs.seconds / ours.seconds:.0%}")

    rig.clear()
    commands, costs = ["list", "du", "gc"], []
    for numbers in [range(USUAL_PROFILES), range(USUAL_PROFILES, 10 * USUAL_PROFILES)]:
        for number in numbers:
            add_profile(rig, number)
        costs.append(rig.compare([f"gpustore {command}" for command in commands], lambda: None))
    files = USUAL_PROFILES * OBJECTS_EACH * FILES_EACH
    heading("Growth", f"{files:,} files", f"{10 * files:,} files", "Time", "Memory")
    for command, usual, large in zip(commands, *costs):
        sizes = (f"{cost}, {cost.peak_mb:.0f} MB" for cost in [usual, large])
        row(f"`{command}`", *sizes, f"{large.seconds / usual.seconds:.1f}x", f"{large.peak_mb / usual.peak_mb:.1f}x")
