import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import ROOT
from whisper_ane.bundle.manifest import parse_manifest
from whisper_ane.common.errors import ModelError

VERSION_1 = (ROOT / "tests/data/manifest-1.json").read_bytes()
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=4,
)


@pytest.mark.parametrize("version", [1, 2])
def test_an_earlier_format_opens_whole(version):
    text = (ROOT / f"tests/data/manifest-{version}.json").read_bytes()
    later = {"short_encoders": [], "merged_encoders": [], "divergences": {}, "wrong_units": []}
    migrated = later | json.loads(text) | {"format_version": 3}
    assert json.loads(parse_manifest(text).to_json()) == migrated


def test_a_later_format_asks_for_an_upgrade():
    with pytest.raises(ModelError, match="Upgrade"):
        parse_manifest(json.dumps({"format_version": 4}).encode())


@pytest.mark.parametrize(
    "name", ["../outside", "/etc/outside", "encoder-0.mlpackage/../../outside"]
)
def test_no_file_lies_outside_the_bundle(name):
    fields = json.loads(VERSION_1)
    fields["files"][name] = fields["files"]["decoder.ggml"]
    with pytest.raises(ModelError, match="damaged"):
        parse_manifest(json.dumps(fields).encode())


@settings(max_examples=400)
@given(st.data(), values)
def test_any_value_anywhere_gives_a_manifest_or_a_model_error(data, value):
    fields = node = json.loads(VERSION_1)
    while True:
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if not (isinstance(node[key], dict | list) and node[key] and data.draw(st.integers(0, 3))):
            break
        node = node[key]
    node[key] = value
    try:
        manifest = parse_manifest(json.dumps(fields).encode())
    except ModelError:
        return
    assert all(manifest.files_of(package) for package in manifest.packages)
    assert (
        manifest.description.special_tokens.timestamps.stop
        <= manifest.description.dimensions.n_vocab
    )
