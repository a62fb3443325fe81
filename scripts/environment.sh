# shellcheck shell=bash
# Sourced by every script. Sets $root, $build and $venv; FLASHSTORE_BUILD moves the last two. Answers
# --help with the comment at the top of the script.

if [[ ${1:-} == -h || ${1:-} == --help ]]; then
    sed -n '2,/^[^#]/s/^# \?//p' "$0"
    exit
fi

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$(realpath -m "${FLASHSTORE_BUILD:-$root/build}")
venv=$build/venv
# shellcheck disable=SC2034 # for the scripts
criu_folder=$build/lib/flashstore/criu

# Prints the Python that scripts/setup provides for.
chosen_python() {
    if [[ -x $venv/bin/python ]]; then echo "$venv/bin/python"; else command -v python3; fi
}

has_gpu() {
    [[ $(nvidia-smi -L 2>/dev/null) == GPU* ]]
}

has_nvcc() {
    [[ -n ${CUDACXX:-} || -x /usr/local/cuda/bin/nvcc ]] || command -v nvcc >/dev/null
}
