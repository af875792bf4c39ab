"""A real validator accepts the schema, and agrees with the trainer about configs."""

import json
import re
import subprocess
import sys

import jsonschema
import pytest
from conftest import ROOT


@pytest.fixture(scope="module")
def validator(binaries):
    schema = json.loads(subprocess.check_output([binaries / "kindling", "schema"]))
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


@pytest.mark.parametrize("path", sorted((ROOT / "configs").glob("*.json")), ids=lambda path: path.name)
def test_bundled_config_is_valid(validator, path):
    validator.validate(json.loads(re.sub(r"^\s*//.*$", "", path.read_text(), flags=re.MULTILINE)))


def test_resolved_config_is_valid(validator, train):
    run = train({"data": "synthetic", "model": "mlp", "schedule": "plateau", "train": {"iterations": 1}})
    validator.validate(json.loads((run / "config.json").read_text()))


@pytest.mark.parametrize(
    "change", [{"sead": 1}, {"seed": -1}, {"optimizer": {"type": "sgd", "betas": [0, 0]}}, {"data": "npy"}], ids=str
)
def test_faulty_config_is_invalid(validator, change):
    assert not validator.is_valid({"data": "synthetic", "model": "mlp", **change})


def test_the_reference_page_is_that_of_the_schema(binaries):
    schema = subprocess.check_output([binaries / "kindling", "schema"])
    page = subprocess.check_output([sys.executable, ROOT / "scripts" / "config_page.py"], input=schema)
    assert page == (ROOT / "docs" / "config.md").read_bytes()
