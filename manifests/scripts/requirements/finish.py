import pathlib, re, sys

# Each command starts with this build's Python, or, if that path is awkward, with three lines that run it.
for command in pathlib.Path("bin").glob("*"):
    start = rb"^#!(.*python.*|/bin/sh\n'''exec' .*\n' ''')"
    command.write_bytes(re.sub(start, b"#!/usr/bin/env python3", command.read_bytes()))

# They rank just above Python's own packages, and a virtual environment sees neither.
site = pathlib.Path("lib/python%d.%d/site-packages" % sys.version_info[:2])
site.mkdir(parents=True)
steps = ["own = sys.base_prefix + '/lib/requirements'", "sys.path.insert(sys.path.index(sitedir), own)", "site.addsitedir(own)"]
(site / "0-requirements.pth").write_text("; ".join(["import site, sys", *steps]))
