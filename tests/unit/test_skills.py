"""SKILL.md as people save it, and the files under skills/ that agents may read."""

import pytest
import yaml

from agents.core.errors import ConfigurationError
from agents.project.skills import load_skills

SKILL = "---\nname: release\ndescription: How we ship.\n---\nTag it first.\n"


@pytest.fixture
def load_files(tmp_path):
    """Write `files` under skills/, and load that directory."""

    def write_and_load(files):
        for name, content in files.items():
            (path := tmp_path / "skills" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_skills(tmp_path / "skills")

    return write_and_load


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + SKILL,
        "\n \n" + SKILL,
        SKILL.replace("\n", "\r\n"),
        SKILL.replace("\n", "\r"),
        SKILL.replace("---\n", "--- \t\n"),
        SKILL.replace(": ", ":"),
        SKILL.replace(": ", " :\t"),
        SKILL.replace("description: ", "Description:\xa0"),
        SKILL.replace("How we", "How\n  we"),
        SKILL.replace("How we ship.", '"How we ship."'),
        SKILL.replace("How we ship.", ">\n  How we\n  ship."),
    ],
)
def test_variant_loads_like_the_clean_file(load_files, text):
    skills = load_files({"release/SKILL.md": text})
    assert (skills.files, skills.warnings) == ({"/release/SKILL.md": SKILL}, [])


@pytest.mark.parametrize("file_name", ["skill.md", "Skill.MD", "SKILL.md.txt"])
def test_file_name_variant_is_loaded(load_files, file_name):
    assert load_files({f"release/{file_name}": SKILL}).files == {"/release/SKILL.md": SKILL}


@pytest.mark.parametrize("description", ["Use when: we ship", "For #incidents only", "[Beta] ships", "yes"])
def test_unquoted_description_is_taken_literally_and_name_defaults_to_the_directory(load_files, description):
    text = f"---\ndescription: {description}\nallowed-tools: [ls, grep]\n---"
    front_matter = load_files({"release/SKILL.md": text}).files["/release/SKILL.md"].split("---")[1]
    expected = {"name": "release", "description": description, "allowed-tools": ["ls", "grep"]}
    assert yaml.safe_load(front_matter) == expected


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("# Release\nTag it first.", "must start with a line `---`"),
        ("---\nname: release\n---\n", "needs a line `description"),
        ('\n---\nname: release\ndescription: "Ship" it\n---\n', "line 4: invalid YAML"),
        ("---\nHow we ship.\n---\n", "must be `field: value`"),
        (SKILL.encode("utf-16"), "Save it as UTF-8"),
        (SKILL.encode("utf-16-le"), "Save it as UTF-8"),
    ],
)
def test_invalid_skill_error_names_the_file_and_the_cause(load_files, content, expected_message):
    with pytest.raises(ConfigurationError, match=f"skills/release/SKILL.md.*{expected_message}"):
        load_files({"release/SKILL.md": content})


def test_duplicate_skill_name_is_an_error(load_files):
    with pytest.raises(ConfigurationError, match="both named 'release'"):
        load_files({"copy/SKILL.md": SKILL, "release/SKILL.md": SKILL})


def test_misplaced_skills_are_named(load_files):
    skills = load_files({"README.md": "Ours.", "release.md": SKILL, "ops/release/SKILL.md": SKILL})
    assert [warning.split()[0] for warning in skills.warnings] == ["skills/ops", "skills/release.md"]


def test_linked_skill_loads_and_links_to_other_files_are_hidden(load_files, tmp_path):
    (skill_directory := tmp_path / ".agents" / "release").mkdir(parents=True)
    (skill_directory / "SKILL.md").write_text(SKILL)
    for path in (skill_directory / ".env", tmp_path / "private.txt"):
        path.write_text("hunter2")
    for name, target in {"a": ".env", "b": tmp_path / "private.txt", "c": ".", "d": "missing"}.items():
        (skill_directory / name).symlink_to(target)
    (tmp_path / "skills").mkdir()
    (tmp_path / "skills" / "release").symlink_to(skill_directory)
    skills = load_files({})
    assert skills.files == {"/release/SKILL.md": SKILL}
    assert len(skills.warnings) == 4
