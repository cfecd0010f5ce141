"""Writes settings.md from the settings' declaration: ``python docs/settings.py``."""

from pathlib import Path

from meshbandit._config import AGENT_FLAGS, EVERY, ExperimentSettings, Setting, flag, settings_of
from meshbandit_coordinator._settings import MeshSettings, SimulationSettings

HEAD = """# Settings

<!-- Written by docs/settings.py from the settings' declarations. -->

Each is a flag of `run`, `coordinator`, `check` and `simulate`, unless it names fewer, and a key
of a [scenario file](formats.md#scenario-files). A setting that nothing would use is an error.
A time may be a number of seconds, or have a unit: `90s`, `15m`, `12h` or `7d`.
"""

GROUPS = {
    ExperimentSettings: """
## An experiment

Each experiment on a live mesh has these for itself, and `experiment start` takes them all.
""",
    MeshSettings: """
## The mesh

These say what the sites are, how they are linked, and where their rewards come from.
""",
    SimulationSettings: """
## A simulation

`sweep` takes the same flags as `simulate`.
""",
}

AGENT = """
## An agent's flags

These belong to `meshbandit agent` and `meshbandit-agent`. `meshbandit.join` takes the marked ones
as keywords, with underscores.

| flag | meaning | default | in `join` |
| --- | --- | --- | --- |
"""


def row(setting: Setting, last: str) -> str:
    usage = " ".join(filter(None, [flag(setting.name), setting.value]))
    usage += f"`, `{flag(f'no_{setting.name}')}" if setting.has_no else ""
    return f"| `{usage}` | {setting.text} | {setting.default_text} | {last} |\n"


def page() -> str:
    text = HEAD
    for group, introduction in GROUPS.items():
        text += f"{introduction}\n| flag | meaning | default | only in |\n{'| --- ' * 4}|\n"
        for each in settings_of(group).values():
            text += row(each, "" if each.commands == EVERY else ", ".join(each.commands))
    rows = (row(each, "yes" if each.in_join else "") for each in AGENT_FLAGS.values())
    return text + AGENT + "".join(rows)


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(page(), encoding="utf-8")
