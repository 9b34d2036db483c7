"""The images of a test run. The engine's own store is the cache."""

import hashlib
import json
import os
import subprocess
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parents[2]
REGISTRY, TAG, EARLIER = "localhost", "e2e", "earlier"


def _name(target, tag=TAG):
    return f"{REGISTRY}/loopkeeper-{target}:{tag}"


SESSION_HOST, CONTROL, OTHER_TMUX = _CURRENT = [_name(target) for target in ("session-host", "control", "other-tmux")]
BASE, PAUSE = _name("base"), _name("pause")


def _run(*argv, **env):
    done = subprocess.run(list(map(str, argv)), env=os.environ | env, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, f"{argv} failed:\n{done.stdout[-4000:]}{done.stderr[-4000:]}"
    return done.stdout.strip()


def _build(engine, earlier, *options, base=""):
    """Gives their names. `earlier` is the source of a release, whose images get the tag EARLIER."""
    _run("make", "images", f"REGISTRY={REGISTRY}", f"TAG={TAG}", ENGINE=engine, BASE=base)
    _run(engine, "build", *options, "--tag", OTHER_TMUX, Path(__file__).parent)
    if not earlier:
        return _CURRENT
    _run("make", "-C", earlier, "images", f"REGISTRY={REGISTRY}", f"TAG={EARLIER}", ENGINE=engine, BASE=base)
    return [*_CURRENT, _name("session-host", EARLIER), _name("control", EARLIER)]


def build_with_docker(earlier):
    return _build("docker", earlier)


def build_archive(archive, earlier):
    """All images in one file for containerd. Needs no registry, only the machine's Debian mirror."""
    with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
        scratch = Path(scratch)
        stored = _run("buildah", "images", "--format", "{{.Name}}:{{.Tag}}").split()
        if BASE not in stored:
            _debian(scratch / "debian.tar")
        if PAUSE not in stored:
            _pause(scratch / "pause")
        names = _build(
            "buildah", earlier, "--layers", "--isolation", "chroot", "--build-arg", f"BASE={BASE}", base=BASE
        )
        _export([*names, PAUSE], scratch, archive)


def _export(names, scratch, archive):
    """An OCI archive. Buildah's own would compress every layer, which takes as long as building it."""

    def push(name):
        directory = Path(tempfile.mkdtemp(dir=scratch))
        _run("buildah", "push", "--disable-compression", "--format", "oci", name, f"dir:{directory}")
        return directory

    with ThreadPoolExecutor(2) as pool:
        directories = list(pool.map(push, names))
    blobs, manifests = {}, []
    for name, directory in zip(names, directories, strict=True):
        manifest = (directory / "manifest.json").read_bytes()
        digest = hashlib.sha256(manifest).hexdigest()
        blobs |= {path.name: path for path in directory.glob("?" * len(digest))} | {digest: directory / "manifest.json"}
        manifests.append(
            {
                "mediaType": "application/vnd.oci.image.manifest.v1+json",
                "digest": f"sha256:{digest}",
                "size": len(manifest),
                "annotations": {"io.containerd.image.name": name},
            }
        )
    (scratch / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": manifests}))
    (scratch / "oci-layout").write_text(json.dumps({"imageLayoutVersion": "1.0.0"}))
    with tarfile.open(archive, "w", copybufsize=2**20) as tar:
        for name in ("oci-layout", "index.json"):
            tar.add(scratch / name, name)
        for digest, path in blobs.items():
            tar.add(path, f"blobs/sha256/{digest}")


def _debian(tar):
    own_sources = Path("/etc/apt/sources.list.d/debian.sources")
    is_bookworm = own_sources.exists() and "bookworm" in own_sources.read_text()
    _run("mmdebstrap", "--variant=apt", "bookworm", tar, *([own_sources] if is_bookworm else []))
    _from_scratch(BASE, tar, "--env", "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")


def _pause(program):
    """What holds a pod's namespaces open."""
    source = program.with_suffix(".c")
    source.write_text("#include <unistd.h>\nint main(void) { for (;;) pause(); }\n")
    _run("gcc", "-static", "-o", program, source)
    _from_scratch(PAUSE, program, "--entrypoint", '["/pause"]')


def _from_scratch(name, content, *config):
    container = _run("buildah", "from", "scratch")
    try:
        _run("buildah", "add", container, content, "/")
        _run("buildah", "config", *config, container)
        _run("buildah", "commit", container, name)
    finally:
        _run("buildah", "rm", container)
