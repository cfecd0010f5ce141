"""Writes settings.md from the settings' declaration: ``python docs/settings.py``."""

from itertools import groupby
from pathlib import Path

from meshbandit_coordinator._settings import EVERY, SETTINGS, Setting, flag
from meshbandit_deploy._cli import default_text

HEAD = """# Settings

<!-- Written by docs/settings.py from coordinator/meshbandit_coordinator/_settings/scenario.py. -->

Each is a flag of `run`, `coordinator`, `check` and `simulate`, unless it names fewer, and a key
of a [scenario file](formats.md#scenario-files). A setting that nothing would use is an error.
`agent` takes those that concern one site: see `meshbandit agent --help`.
"""


def row(setting: Setting) -> str:
    usage = " ".join(filter(None, [flag(setting.name), setting.value]))
    only = "" if setting.commands == EVERY else ", ".join(setting.commands)
    return f"| `{usage}` | {setting.text} | {default_text(setting)} | {only} |\n"


def page() -> str:
    text = HEAD
    for group, settings in groupby(SETTINGS.values(), lambda setting: setting.group):
        text += f"\n## {group}\n\n| flag | meaning | default | only in |\n{'| --- ' * 4}|\n"
        text += "".join(map(row, settings))
    return text


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(page(), encoding="utf-8")
