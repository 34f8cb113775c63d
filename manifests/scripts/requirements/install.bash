uv pip install --quiet --no-cache --no-config --python python3 --require-hashes --only-binary :all: --link-mode hardlink --target "$out/lib/requirements" --requirements requirements.txt "$@"
cd "$out"
rm -f lib/requirements/.lock
[ ! -d lib/requirements/bin ] || mv lib/requirements/bin bin
