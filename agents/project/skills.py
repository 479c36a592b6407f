"""Lists the files under `skills/` that agents may read, and validates each SKILL.md."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from deepagents.middleware.skills import MAX_SKILL_DESCRIPTION_LENGTH, MAX_SKILL_FILE_SIZE

from agents.core.errors import ConfigurationError
from agents.project.text_files import read_project_text

_SKILL_FILE_NAME = re.compile(r"skills?\.md(\.txt)?", re.IGNORECASE)
_FRONT_MATTER = re.compile(r"(\s*+)---[^\S\n]*\n(.*?)^---[^\S\n]*$\n?", re.DOTALL | re.MULTILINE)
# A top-level field with an unquoted value, and its continuation lines. The excluded fields are not prose.
_UNQUOTED_FIELD = re.compile(
    r"^(?!allowed-tools|metadata|name: )([\w-]+)[ \t]*:[^\S\n]*+(?![\n\"'|>#])(.+(?:\n+[ \t]+.+)*)",
    re.MULTILINE,
)


@dataclass
class Skills:
    files: dict[str, Path | str] = field(default_factory=dict)  # see `SkillFiles`
    warnings: list[str] = field(default_factory=list)


def load_skills(directory: Path) -> Skills:
    """Raise `ConfigurationError` if a SKILL.md is invalid."""
    skills = Skills()
    if not directory.exists(follow_symlinks=False):
        return skills
    locations_by_name: dict[str, str] = {}
    for entry in _list_visible_entries(directory):
        # A skill may be a link to a directory elsewhere, which is how skill installers share one.
        roots = [directory.resolve(), *([entry.resolve()] if entry.is_dir() else [])]
        paths = list(_walk_files(entry, roots, skills.warnings, ancestors=roots[:1]))
        skills.files |= {f"/{path.relative_to(directory)}": path.resolve() for path in paths}
        for path in paths:
            location = f"skills/{path.relative_to(directory)}"
            if path.parent == entry and _SKILL_FILE_NAME.fullmatch(path.name):
                name, text = _normalize_skill(path, location, skills.warnings)
                if (other_location := locations_by_name.setdefault(name, location)) != location:
                    raise ConfigurationError(f"{other_location} and {location} are both named {name!r}.")
                del skills.files[f"/{entry.name}/{path.name}"]
                skills.files[f"/{entry.name}/SKILL.md"] = text
        if f"/{entry.name}/SKILL.md" not in skills.files and entry.stem.lower() != "readme":
            skills.warnings.append(
                f"skills/{entry.name} is not listed as a skill. Each skill is a file skills/<name>/SKILL.md."
            )
    return skills


def _list_visible_entries(directory: Path) -> list[Path]:
    try:
        return sorted(entry for entry in directory.iterdir() if not entry.name.startswith("."))
    except OSError as error:
        raise ConfigurationError(f"{directory} cannot be listed: {error.strerror}.") from None


def _walk_files(path: Path, roots: list[Path], warnings: list[str], ancestors: list[Path]) -> Iterator[Path]:
    """Skip dotfiles, and links that lead to a dotfile, out of `roots` or to one of `ancestors`."""
    target = path.resolve()
    is_visible = any(
        target.is_relative_to(root) and not any(part[0] == "." for part in target.relative_to(root).parts)
        for root in roots
    )
    if not is_visible or target in ancestors or not target.exists():
        warnings.append(f"{path} is hidden: it links to a dotfile, a parent, or nothing in skills/. Copy it.")
    elif target.is_dir():
        for entry in _list_visible_entries(path):
            yield from _walk_files(entry, roots, warnings, [*ancestors, target])
    elif target.is_file():
        yield path


def _normalize_skill(path: Path, location: str, warnings: list[str]) -> tuple[str, str]:
    """Return the skill's name, and its text with front matter that Deep Agents accepts."""
    if path.stat().st_size > MAX_SKILL_FILE_SIZE // 2:
        raise ConfigurationError(f"{location} is over {MAX_SKILL_FILE_SIZE // 2**21} MiB. Split it.")
    text = read_project_text(path, location)
    if not (match := _FRONT_MATTER.match(text)):
        raise ConfigurationError(
            f"{location} must start with a line `---`, a line `description: ...`, and another line `---`."
        )
    fields = _parse_front_matter(match[2], location, first_line_number=match[1].count("\n") + 2)
    description = fields.get("description")
    if not isinstance(description, str) or not description.strip():
        raise ConfigurationError(
            f"{location} needs a line `description: ...` that says when to use the skill."
        )
    if len(description) > MAX_SKILL_DESCRIPTION_LENGTH:
        warnings.append(f"{location}: its description is cut to {MAX_SKILL_DESCRIPTION_LENGTH} characters.")
    name = str(fields.get("name") or "").strip() or path.parent.name
    fields |= {"name": name, "description": description.strip()[:MAX_SKILL_DESCRIPTION_LENGTH]}
    front_matter = yaml.safe_dump(fields, allow_unicode=True, sort_keys=False, width=2**30)
    return name, f"---\n{front_matter}---\n{text[match.end() :]}"


def _parse_front_matter(source: str, location: str, first_line_number: int) -> dict[str, Any]:
    """Take unquoted prose literally: YAML rejects `Use when: we ship`, and cuts `For #incidents` short."""

    def quote_value(match: re.Match[str]) -> str:
        value = json.dumps(" ".join(match[2].split()), ensure_ascii=False)
        return f"{match[1]}: {value}" + "\n" * match[2].count("\n")  # so that line numbers stay right

    try:
        fields = yaml.safe_load(_UNQUOTED_FIELD.sub(quote_value, source)) or {}
    except yaml.MarkedYAMLError as error:
        line_number = first_line_number + (error.problem_mark.line if error.problem_mark else 0)
        raise ConfigurationError(f"{location}, line {line_number}: invalid YAML ({error.problem}).") from None
    except (yaml.YAMLError, ValueError) as error:  # a control character, or an impossible date
        raise ConfigurationError(f"{location}: invalid YAML ({str(error).splitlines()[0]}).") from None
    if not isinstance(fields, dict):
        raise ConfigurationError(f"{location}: each line between the `---` lines must be `field: value`.")
    return {str(name).lower(): value for name, value in fields.items()}
