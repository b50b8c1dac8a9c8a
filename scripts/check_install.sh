#!/usr/bin/env bash
# Install simkit, read-only, into a clean environment outside the checkout, and use it there.
#     scripts/check_install.sh [PYTHON [wheel|git [EXTRAS]]]
# The source is the last commit. EXTRAS is a list such as ml,cluster.
set -euo pipefail
python=${1:-python3} source=${2:-wheel} extras=${3:+[$3]}
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'chmod -R u+w "$scratch"; rm -rf "$scratch"' EXIT

"$python" -m venv "$scratch/env"
cd "$scratch"
if [ "$source" = wheel ]; then
    git clone --quiet "$checkout" clone
    env/bin/pip wheel --quiet --no-deps ./clone
    rm -rf clone
    requirement=$(echo ./*.whl)$extras
else
    requirement="simkit-rings$extras @ git+file://localhost${checkout// /%20}"
fi
env/bin/pip install --quiet --no-compile --constraint "$checkout/constraints.txt" "$requirement"

chmod -R a-w env/lib/*/site-packages/{simkit,lammps_inputs}
launcher=(env -u NUMBA_CACHE_DIR PATH="$scratch/env/bin:/usr/bin:/bin" XDG_CACHE_HOME="$scratch/cache")
if [[ $EUID == 0 ]]; then # Root would write there all the same.
    launcher+=(setpriv --bounding-set=-dac_override --inh-caps=-dac_override)
fi
mkdir "a project" && cd "a project"
"${launcher[@]}" "$checkout/scripts/use_install.sh" "$extras"
test -d ../cache/numba
echo "installed and ran: $(../env/bin/python --version), from $source, extras ${extras:-none}"
