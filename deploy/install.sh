#!/bin/sh
# Installs or upgrades firewatchd and its systemd unit. A GPU build of ONNX Runtime is kept.
#
#   sudo deploy/install.sh [--gpu [WHEEL] | --cpu] [--package SPEC] [--no-service]
#
# --gpu         install onnxruntime-gpu with CUDA and cuDNN, or the given wheel
# --cpu         go back to the CPU build
# --package     what pip installs; by default, this checkout
# --no-service  install only the virtual environment
#
# PREFIX (/opt/firewatchd) and PYTHON (python3.14) select the environment and its interpreter.
set -eu

deploy_directory=$(cd "$(dirname "$0")" && pwd)
prefix=${PREFIX:-/opt/firewatchd}
package=$deploy_directory/..
runtime=
installs_service=yes

while [ $# -gt 0 ]; do
    case $1 in
    --gpu)
        runtime='onnxruntime-gpu[cuda,cudnn]'
        case ${2:--} in -*) ;; *) runtime=$2 && shift ;; esac
        ;;
    --cpu) runtime=onnxruntime ;;
    --package) package=${2:?--package needs a value} && shift ;;
    --no-service) installs_service=no ;;
    *) sed -n '2,11s/^# \{0,1\}//p' "$0" >&2 && exit 2 ;;
    esac
    shift
done

umask 022
[ -x "$prefix/bin/python" ] || "${PYTHON:-python3.14}" -m venv "$prefix"
python=$prefix/bin/python
if [ $installs_service = yes ]; then
    case $(readlink -f "$python") in /home/* | /root/*)
        echo "$python is in a home directory, which the service cannot read." >&2
        echo "Remove $prefix, and set PYTHON to an interpreter elsewhere." >&2
        exit 1
        ;;
    esac
fi

# The CPU and GPU builds own the same files, so only one may be installed.
if [ -n "$runtime" ]; then
    "$python" -m pip install --dry-run --quiet --no-deps "$runtime"
    "$python" -m pip uninstall --yes --quiet onnxruntime onnxruntime-gpu
    "$python" -m pip install "$runtime"
fi

# pip cannot skip one dependency, so the others are installed from the package's own list.
"$python" -m pip install --force-reinstall --no-deps "$package"
"$python" -I -c '
from importlib.metadata import distributions, requires
has_gpu_build = any(distributions(name="onnxruntime-gpu"))
for requirement in requires("firewatchd"):
    is_cpu_build = requirement.startswith("onnxruntime")
    if "extra ==" not in requirement and not (is_cpu_build and has_gpu_build):
        print(requirement)
' >"$prefix/requirements.txt"
"$python" -m pip install --no-warn-conflicts --requirement "$prefix/requirements.txt"

[ $installs_service = yes ] || exit 0
ln -sf "$prefix/bin/firewatchd" /usr/local/bin/firewatchd
install -D -m 644 "$deploy_directory/systemd/firewatchd.sysusers.conf" /etc/sysusers.d/firewatchd.conf
install -D -m 644 "$deploy_directory/systemd/firewatchd.service" /etc/systemd/system/firewatchd.service
systemd-sysusers
systemctl daemon-reload
systemctl try-restart firewatchd
