#!/usr/bin/env bash
# Installs a copy of the working tree in three ways, deletes the copy, and uses each installation from elsewhere.
# Run it as: ./dev run tests/install/check.sh
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
source=$scratch/checkout
# Nothing of the build in the checkout may help.
unset PYTHONPATH WAFERLOOM_SHARE
PATH=${PATH//"$root/build/bin:"/}

step() { printf '==> %s\n' "$*"; }
fail() {
  printf 'FAILED: %s\n' "$*" >&2
  exit 1
}
quietly() { "$@" >"$scratch/log" 2>&1 || { cat "$scratch/log" >&2 && fail "$*"; }; }
printed() { grep -qF -- "$1" "$scratch/log" || { cat "$scratch/log" >&2 && fail "that output lacks '$1'"; }; }
# refuses TEXT COMMAND...
refuses() {
  ! "${@:2}" >"$scratch/log" 2>&1 || fail "it should have failed: ${*:2}"
  printed "$1"
}

# Trains in a new folder. From 5.55, the loss of guessing among 256 bytes, it must fall below 4.
trains_demo() {
  cd "$(mktemp -d "$scratch/café run.XXXX")"
  quietly "$1" config pull demo
  quietly "${@:2}" --max_steps 50 --eval_steps 2
  grep -qE 'Train Device=CSX, Step=50, Loss=[0-3]\.' "$scratch/log" || { cat "$scratch/log" && fail "it did not learn"; }
  [[ -s model_dir/report/index.html ]] || fail "there is no page"
  quietly "$1" report model_dir
  printed "4,096"
}

check_python_install() {
  local bin=$1/bin
  trains_demo "$bin/waferloom" "$bin/waferloom" fit demo.yaml
  trains_demo "$bin/waferloom" "$bin/python" -c 'import waferloom; waferloom.main()' --params demo.yaml
  local package
  package=$("$bin/python" -c 'import waferloom; print(waferloom.__path__[0])')
  [[ $package == "$1"/* ]] || fail "Python found the package in $package"
  quietly "$bin/waferloom" fit "$package/share/waferloom/examples/models/gpt2.yaml" --compile_only \
    --wafer "$package/share/waferloom/wafers/wse2.yaml"
  quietly "$bin/waferloom" --version
  printed "waferloom $("$bin/python" -c 'from importlib.metadata import version; print(version("waferloom"))')"
  PYTHONPATH=$scratch/old refuses "this Python has 2.1.0" "$bin/waferloom" --version
  PYTHONPATH=$scratch/old refuses "this Python has 2.1.0" "$bin/python" -c "import waferloom"
}

step "Copying the working tree"
mkdir "$source"
(cd "$root" && git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T -) | tar -x -C "$source"
git -C "$source" init --quiet
git -C "$source" add --all
git -C "$source" -c user.name=check -c user.email= commit --quiet --message "The working tree"

pip=(-m pip --no-cache-dir --disable-pip-version-check)
offline=(--no-build-isolation --no-index)
step "Installing a wheel"
quietly python "${pip[@]}" wheel "${offline[@]}" --wheel-dir "$scratch/wheels" "$source"
python -m venv --system-site-packages --without-pip "$scratch/from-wheel"
quietly "$scratch/from-wheel/bin/python" "${pip[@]}" install --no-index "$scratch"/wheels/waferloom-*.whl

step "Installing from a git URL"
python -m venv --system-site-packages --without-pip "$scratch/from-git"
quietly "$scratch/from-git/bin/python" "${pip[@]}" install "${offline[@]}" "git+file://$source"

step "Installing with CMake"
quietly cmake -S "$source" -B "$source/build" -G Ninja -DBUILD_TESTING=OFF
quietly cmake --build "$source/build"
quietly cmake --install "$source/build" --prefix "$scratch/first-prefix"
mv "$scratch/first-prefix" "$scratch/prefix"
rm -rf "$source"

# What pip and CMake would see of another release of PyTorch.
mkdir -p "$scratch"/old/{torch,torch-2.1.0.dist-info}
echo '__version__ = "2.1.0"' >"$scratch/old/torch/__init__.py"
printf 'Metadata-Version: 2.1\nName: torch\nVersion: 2.1.0\n' >"$scratch/old/torch-2.1.0.dist-info/METADATA"
touch "$scratch/old/TorchConfig.cmake"
echo 'set(PACKAGE_VERSION 2.1.0)' >"$scratch/old/TorchConfigVersion.cmake"

step "Using the wheel"
check_python_install "$scratch/from-wheel"
step "Using the install from git"
check_python_install "$scratch/from-git"

step "Using the CMake package"
trains_demo "$scratch/prefix/bin/waferloom" "$scratch/prefix/bin/waferloom" fit demo.yaml
cp -r "$root/tests/install/consumer" .
cp "$scratch/prefix/share/waferloom/examples/custom_model.cpp" consumer
quietly cmake -S consumer -B built -G Ninja -DCMAKE_PREFIX_PATH="$scratch/prefix"
quietly cmake --build built
quietly built/custom-model own_run
[[ -s own_run/report/train.json ]] || fail "the outside project wrote no report"
refuses "has 2.1.0" cmake -S consumer -B mismatched -G Ninja -DCMAKE_PREFIX_PATH="$scratch/prefix" -DTorch_DIR="$scratch/old"
step "All three installations work"
