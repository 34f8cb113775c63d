"""The server, the three tools' folders, and the clocks."""

import json
import os
import shlex
import shutil
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

ROOT = Path(__file__).resolve().parent.parent
REFERENCE = "cuda-12.9@conda:cublas+cudnn-9.10@conda"
SO_MAX_PACING_RATE = 47
Source = dict[str, Any]


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mb: float
    sent_mb: float

    def __str__(self) -> str:
        return duration(self.seconds)


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 1 else f"{1000 * seconds:.{1 if seconds < 0.1 else 0}f} ms"


def heading(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


class Rig:
    """Everything that a tool writes goes under `work`, which `clear` empties."""

    def __init__(self, folder: Path, mirror: Path, runs: int) -> None:
        self.mirror, self.runs, self.work, self.served = mirror, runs, folder / "work", folder / "served"
        # The kernel paces each connection of the slow one. nginx's own limit would let short requests through unslowed.
        listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(2)]
        listeners[1].setsockopt(socket.SOL_SOCKET, SO_MAX_PACING_RATE, 25_000_000)
        self.fast, self.slow = (f"127.0.0.1:{it.getsockname()[1]}" for it in listeners)
        for listener in listeners:
            listener.setblocking(False)
        self.log, self.peak = folder / "sent.log", folder / "peak"
        self.env = {
            "PATH": f"{Path(os.environ['GPUSTORE']).parent}:{os.environ['PATH']}",
            "HOME": f"{self.work}/home",
            "GPUSTORE_HOME": f"{self.work}/store",
            "GPUSTORE_MIRROR": f"http://{self.fast}/mirror",
            "PIXI_CACHE_DIR": f"{self.work}/pixi-cache",
            "MAMBA_ROOT_PREFIX": f"{self.work}/mamba",
        }
        # Under root, nginx's worker is another user.
        folder.chmod(0o755)
        self.served.mkdir()
        (self.served / "mirror").symlink_to(mirror)
        temporary = " ".join(f"{kind}_temp_path t;" for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"])
        (folder / "nginx.conf").write_text(
            f"daemon off; error_log stderr error; pid pid; events {{}} http {{ sendfile on; log_not_found off; root served; {temporary}"
            f"log_format bytes $bytes_sent; access_log {self.log} bytes;"
            f"server {{ listen {self.fast}; }} server {{ listen {self.slow}; }} }}"
        )
        inherited = [it.fileno() for it in listeners]
        env = os.environ | {"NGINX": "".join(f"{number};" for number in inherited)}
        self.nginx = subprocess.Popen(["nginx", "-p", folder, "-e", "start.log", "-c", "nginx.conf"], pass_fds=inherited, env=env)
        self.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.nginx.terminate()
        self.clear()

    def clear(self) -> None:
        if self.work.exists():
            subprocess.run(["chmod", "-R", "u+w", self.work], check=True)
            shutil.rmtree(self.work)
        (self.work / "home").mkdir(parents=True)

    def sh(self, script: str) -> str:
        done = subprocess.run(["bash", "-ec", script], cwd=self.work, env=self.env, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise SystemExit(f"{script}\n{done.stdout}{done.stderr}")
        return done.stdout.strip()

    def sources(self, spec: str) -> list[Source]:
        """Fills the mirror, and lists the archives that installing `spec` takes."""
        subprocess.run([ROOT / ".ci/mirror", self.mirror, spec], check=True)
        packages = json.loads(self.sh(f"gpustore info {spec} --json"))["editions"][0]["packages"]
        # Without a compiler, only sealed builds use the sysroot.
        unused = ["base"] if any(it["role"] == "compiler" for it in packages) else ["base", "sysroot"]
        return list({it["path"]: it for package in packages if package["role"] not in unused for it in package["sources"]}.values())

    def mirror_lock(self, path: str) -> None:
        """Fills the mirror with the archives of a lock of pixi's."""
        subprocess.run([ROOT / ".ci/mirror", self.mirror, self.work / path], check=True)

    def time(self, script: str) -> Cost:
        """Runs `script` once, starting with nothing left for the disk to write."""
        os.sync()
        self.log.write_text("")
        with tempfile.TemporaryFile() as said:
            start = time.perf_counter()
            # A child of this process would count this process's memory as its own.
            command = ["time", "-f", "%M", "-o", str(self.peak), "bash", "-ec", script]
            process = subprocess.run(command, cwd=self.work, env=self.env, stdout=said, stderr=said, check=False)
            seconds = time.perf_counter() - start
            if process.returncode != 0:
                said.seek(0)
                raise SystemExit(f"{script}\n{said.read().decode()}")
        return Cost(seconds, int(self.peak.read_text()) / 1000, sum(map(int, self.log.read_text().split())) / 1e6)

    def compare(self, scripts: Sequence[str], prepare: Callable[[], object]) -> list[Cost]:
        """The median run of each script, taking turns, with `prepare` before each."""
        costs: list[list[Cost]] = [[] for _ in scripts]
        for _ in range(self.runs):
            for script, own in zip(scripts, costs):
                prepare()
                own.append(self.time(script))
        return [sorted(own, key=lambda cost: cost.seconds)[len(own) // 2] for own in costs]

    def quick(self, command: str, folder: str = ".", prepare: str = ":", before: str = "") -> float:
        """The median seconds of a short command, started without a shell."""
        options = f"-N --warmup 2 --min-runs 10 --max-runs 300 --prepare {shlex.quote(f'sh -c {shlex.quote(prepare)}')}"
        self.sh(f"cd {folder}; {before}\nhyperfine {options} --export-json {self.work}/times.json {shlex.quote(command)}")
        return float(statistics.median(json.loads((self.work / "times.json").read_text())["results"][0]["times"]))

    def starts_and_ends(self, commands: Sequence[str], folder: str) -> list[tuple[float, float]]:
        """The median seconds until each command first writes, and until it ends. They take turns, since times drift."""

        def once(words: list[str]) -> tuple[float, float]:
            start = time.perf_counter()
            with subprocess.Popen(words, cwd=self.work / folder, env=self.env, stdout=subprocess.PIPE) as process:
                assert process.stdout and process.stdout.read(1), f"{words[0]} wrote nothing"
                written = time.perf_counter()
            return written - start, time.perf_counter() - start

        split = [shlex.split(it) for it in commands]
        rounds = [[once([shutil.which(program, path=self.env["PATH"]) or program, *rest]) for program, *rest in split] for _ in range(300)]
        return [(statistics.median(it[0] for it in own), statistics.median(it[1] for it in own)) for own in zip(*rounds)]

    def peer_project(self, name: str, sources: list[Source], server: str) -> Path:
        """A channel of just these conda packages, a locked pixi project of them, and micromamba's list of them."""
        channel, project = self.served / name, self.served / f"{name}-project"
        records: dict[str, dict[str, dict[str, Any]]] = {it: {"packages": {}, "packages.conda": {}} for it in ["linux-64", "noarch"]}
        names, urls = [], []
        for subdir in records:
            (channel / subdir).mkdir(parents=True)
        # The old libraries that gpustore links against would overwrite a peer's own.
        for source in (it for it in sources if it["origin"] == "conda" and "-floor-" not in it["object"]):
            _, subdir, file = source["path"].split("/")
            package, version, build = file.removesuffix(".conda").removesuffix(".tar.bz2").rsplit("-", 2)
            record = {"name": package, "version": version, "build": build, "build_number": 0, "subdir": subdir, "depends": []}
            records[subdir]["packages.conda" if file.endswith(".conda") else "packages"][file] = record | {it: source[it] for it in ["sha256", "size"]}
            (channel / subdir / file).symlink_to(self.mirror / "conda" / source["path"])
            names.append(package)
            urls.append(f"http://{server}/{name}/{subdir}/{file}#{source['sha256']}")
        for subdir, index in records.items():
            (channel / subdir / "repodata.json").write_text(json.dumps(index | {"info": {"subdir": subdir}}))
        project.mkdir()
        (project / "explicit.txt").write_text("\n".join(["@EXPLICIT", *urls, ""]))
        workspace = f'[workspace]\nname = "bench"\nchannels = ["http://{server}/{name}"]\nplatforms = ["linux-64"]\n'
        (project / "pixi.toml").write_text(workspace + "[dependencies]\n" + "".join(f'"{it}" = "*"\n' for it in names))
        self.sh(f"cd {project}; pixi lock")
        return project


def peer_installs(project: Path, into: str = "project") -> list[str]:
    """The scripts with which pixi and micromamba install a project from `peer_project`."""
    return [
        f"cp -r {project} pixi-{into}; cd pixi-{into}; pixi install --frozen",
        f"micromamba create --quiet --yes --prefix $PWD/mamba-{into} --file {project}/explicit.txt",
    ]
