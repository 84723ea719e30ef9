#!/usr/bin/env bash
# Runs Python for Windows under Wine, in a venv that has lexci's light install and pytest:
#   tools/wine.sh -m pytest tests/windows
# The first call builds all that in .venv-windows, with the pip of .venv.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
home=$root/.venv-windows

for program in wine x86_64-w64-mingw32-ld micromamba; do
  command -v "$program" >/dev/null || {
    echo "$program is missing. This needs micromamba, and Debian's wine, wine64 and" \
      "binutils-mingw-w64-x86-64." >&2
    exit 1
  }
done

export WINEPREFIX=$home/wine WINEARCH=win64 WINEDEBUG=-all
# No dialogs, and Microsoft's own C runtime, which NumPy needs.
export WINEDLLOVERRIDES="mscoree,mshtml,winedbg.exe=;ucrtbase=n,b"
export WINEPATH="Z:$home/python;Z:$home/python/Library/bin"
python=$home/venv/Scripts/python.exe

install_python() {
  micromamba create --quiet --yes --prefix "$home/python" --platform win-64 \
    --channel conda-forge python=3.11
  rm -rf "$home/python/lib"  # it would hide Lib
  # pydantic-core needs one function of a library that Wine 8 lacks.
  printf 'LIBRARY bcryptprimitives\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n' \
    >"$home/bcrypt.def"
  x86_64-w64-mingw32-as -o "$home/empty.o" </dev/null
  x86_64-w64-mingw32-ld --shared --entry 0 -o "$home/python/bcryptprimitives.dll" \
    "$home/empty.o" "$home/bcrypt.def"
  wine wineboot --init
  wine winecfg -v win10
  wine "$home/python/python.exe" -m venv "Z:$home/venv"
}

install_packages() {
  # pip takes the markers from this machine, so it overlooks what only Windows needs: colorama.
  local wanted=(--requirement minion_stubs/requirements.txt --constraint constraints.txt
    cantools pyserial python-can pytest pytest-timeout hypothesis psutil hatchling editables colorama)
  .venv/bin/python -m pip download --quiet --dest "$home/wheels" --only-binary :all: \
    --platform win_amd64 --python-version 3.11.9 "${wanted[@]}"
  local pip=(wine "$python" -m pip --isolated --disable-pip-version-check install --quiet --no-index)
  "${pip[@]}" --find-links "Z:$home/wheels" "${wanted[@]}"
  "${pip[@]}" --no-deps --no-build-isolation --editable .
}

# Python cannot take a Unix file as a standard stream, so all three are pipes or empty.
wanted=$(cd "$root" && cat tools/wine.sh constraints.txt minion_stubs/requirements.txt | sha256sum)
if [ "$wanted" != "$(cat "$home/built" 2>/dev/null)" ]; then
  echo "Installing into .venv-windows; this takes a few minutes."
  rm -rf "$home" && mkdir "$home"
  : | (cd "$root" && install_python && install_packages) 2>&1 | cat
  echo "$wanted" >"$home/built"
fi
: | wine "$python" "$@" 2>&1 | cat
