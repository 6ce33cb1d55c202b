"""Files of settings."""

import pytest

from primacy.data.config_files import parse_value, read_settings
from primacy.errors import InputError


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("no", False),
        ("On", True),
        ("y", "y"),
        ("N", "N"),
        ("123e456", "123e456"),
        ("1e-3", "1e-3"),
        ("1.0e-3", 0.001),
        ("20_000", 20_000),
        ("[openai:gpt, a]", ["openai:gpt", "a"]),
        ("{text: 1}", {"text": 1}),
        ("", None),
    ],
)
def test_a_value_means_what_it_does_in_yaml_1_1_unless_it_could_be_a_name(written, value):
    assert parse_value(written, "--set") == value


def test_a_key_may_override_a_merged_one():
    assert parse_value("- &a {x: 1, z: 2}\n- {<<: *a, x: 3}", "--set")[1] == {"x": 3, "z": 2}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("url: http://me:hunter2@a\nurl: http://me:hunter2@b", "line 2, cannot be read: url is given twice"),
        ("a: &a {x: 1}\nb:\n  <<: *a\n  z: 1\n  z: 2", "line 5, cannot be read: z is given twice"),
        ("n0: &n0 x\n" + "".join(f"n{n + 1}: &n{n + 1} [{f'*n{n}, ' * 10}]\n" for n in range(9)), "1,000,000 values"),
        ("a: &a [*a]", "1,000,000 values"),
        ("a: " + "[" * 2000, "cannot be read"),
        ("a: !!python/name:os.getcwd", "line 1, cannot be read"),
    ],
    ids=["repeated", "repeated beside a merge", "aliases", "a cycle", "deep", "a tag"],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, message):
    (path := tmp_path / "settings.yaml").write_text(content)
    with pytest.raises(InputError, match=message) as refusal:
        read_settings(path)
    assert "hunter2" not in str(refusal.value)
