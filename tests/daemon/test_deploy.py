import json
import os
import re
import subprocess
import sys
import zipfile

import jsonschema
import pytest
from ruamel.yaml import YAML

from firewatchd.commissioning.doctor.accelerator_checks import SERVICE_GROUPS
from firewatchd.outputs.schemas import SCHEMA_MODELS, build_schema
from tests.support.daemon import ROOT, run_firewatchd


def test_unit_passes_systemd_analyze():
    unit = ROOT / "deploy/systemd/firewatchd.service"
    result = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert not re.search(r"firewatchd\.service", result.stderr)


def test_units_gpu_groups_exist_and_are_those_that_doctor_tries():
    unit = (ROOT / "deploy/systemd/firewatchd.service").read_text()
    groups = re.search(r"^SupplementaryGroups=(.*)", unit, re.MULTILINE)[1].split()
    sysusers = (ROOT / "deploy/systemd/firewatchd.sysusers.conf").read_text()
    assert groups == re.findall(r"^g (\w+)", sysusers, re.MULTILINE) == list(SERVICE_GROUPS)


def write_wheel(directory, name, module, requirements=()):
    """Writes a wheel whose one module holds the distribution's name."""
    stem = f"{name.replace('-', '_')}-1.0"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n"
    metadata += "".join(f"Requires-Dist: {each}\n" for each in requirements)
    files = {
        f"{module}.py": f"print({name!r})",
        f"{stem}.dist-info/METADATA": metadata,
        f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{stem}.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(directory / f"{stem}-py3-none-any.whl", "w") as wheel:
        for path, content in files.items():
            wheel.writestr(path, content)


def test_upgrade_keeps_the_gpu_build_and_installs_new_dependencies(tmp_path):
    prefix = tmp_path / "environment"
    environment = {"PATH": os.environ["PATH"], "PREFIX": str(prefix), "PYTHON": sys.executable}
    environment |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path)}

    def install_and_import(module_names, *options):
        command = [ROOT / "deploy/install.sh", "--no-service", "--package", "firewatchd", *options]
        subprocess.run(command, env=environment, check=True)
        command = [prefix / "bin/python", "-I", "-c", f"import {module_names}"]
        return subprocess.check_output(command, text=True).split()

    for name, module in [("onnxruntime", "onnxruntime"), ("onnxruntime-gpu", "onnxruntime")]:
        write_wheel(tmp_path, name, module)
    write_wheel(tmp_path, "added", "added")
    write_wheel(tmp_path, "firewatchd", "firewatchd", ["onnxruntime>=1", "x; extra == 'train'"])
    assert install_and_import("onnxruntime", "--gpu") == ["onnxruntime-gpu"]
    write_wheel(tmp_path, "firewatchd", "firewatchd", ["onnxruntime>=1", "added"])
    assert install_and_import("onnxruntime, added") == ["onnxruntime-gpu", "added"]


@pytest.mark.parametrize("name", SCHEMA_MODELS)
def test_published_schemas_are_current(name):
    """Regenerate one with: firewatchd schema NAME > schemas/NAME.schema.json"""
    published = json.loads((ROOT / f"schemas/{name}.schema.json").read_text())
    jsonschema.Draft202012Validator.check_schema(published)
    assert published == build_schema(name)


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/**/*.yaml")), ids=lambda p: p.name)
def test_examples_are_valid(path):
    is_camera = path.parent.name == "cameras.d"
    jsonschema.validate(
        YAML(typ="safe").load(path), build_schema("camera" if is_camera else "config")
    )
    if not is_camera:
        result = run_firewatchd("check", "-c", path, "--show")
        assert json.loads(result.stdout)["node"] == "plant-a"
        assert "p@ss" not in result.stdout
