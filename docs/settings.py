"""Writes settings.md from the settings' declaration: ``python docs/settings.py``."""

from collections.abc import Iterable
from pathlib import Path
from statistics import mode

from meshbandit._config import AGENT_FLAGS, EVERY, ExperimentSettings, Setting, flag, settings_of
from meshbandit_coordinator._settings import MeshSettings, SimulationSettings

HEAD = """# Settings

<!-- Written by docs/settings.py from the settings' declarations. -->

Each is a flag of `run`, `coordinator`, `check` and `simulate`, unless fewer are named, and a key
of a [scenario file](formats.md#scenario-files). A setting that nothing would use is an error.
A time may be a number of seconds, or have a unit: `90s`, `15m`, `12h` or `7d`.
"""

# In the order of the page: each heading, and what follows it.
SECTIONS = {
    "## An experiment": "On a live mesh each experiment has its own, from `experiment start`.",
    "### Serving": "`experiment start` takes these too.",
    "## The mesh": "",
    "### Reading a table": "An agent takes these too.",
    "### Measuring": "An agent takes these too.",
    "### Running": "",
    "## A simulation": "`sweep` takes every flag that `simulate` does.",
}

AGENT = """
## An agent's flags

`meshbandit agent` and `meshbandit-agent` take the flags for [reading a table](#reading-a-table) and
[measuring](#measuring), and these:

{command_only}
They take the next ones too, and so does `meshbandit.join`, as keywords with underscores:

{in_join}"""


def is_shared(setting: Setting) -> bool:
    """Whether the mesh and an agent's command declare it alike, so that one row serves both."""
    mesh, agent = settings_of(MeshSettings).get(setting.name), AGENT_FLAGS.get(setting.name)
    if mesh is None or agent is None or agent.in_join:
        return False
    return (mesh.text, mesh.default_text) == (agent.text, agent.default_text)


def section_of(group: type, setting: Setting) -> str:
    if group is SimulationSettings:
        return "## A simulation"
    if group is ExperimentSettings:
        return "### Serving" if setting.heading == "Live" else "## An experiment"
    if is_shared(setting):
        return "### Reading a table" if setting.commands == EVERY else "### Measuring"
    return "## The mesh" if setting.commands == EVERY else "### Running"


def only_in(commands: tuple[str, ...]) -> str:
    return "Only in " + ", ".join(f"`{command}`" for command in commands) + "."


def table(settings: Iterable[Setting], usual: tuple[str, ...] | None = None) -> str:
    """A row names its commands if they are not the ``usual`` ones."""
    text = "| flag | meaning |\n| --- | --- |\n"
    for each in settings:
        usage = " ".join(filter(None, [flag(each.name), each.value]))
        usage += f"`, `{flag(f'no_{each.name}')}" if each.has_no else ""
        default = f" Default: `{each.default_text}`." if each.default_text else ""
        commands = f" {only_in(each.commands)}" if usual and each.commands != usual else ""
        text += f"| `{usage}` | {each.text}{default}{commands} |\n"
    return text


def page() -> str:
    sections: dict[str, list[Setting]] = {heading: [] for heading in SECTIONS}
    for group in ExperimentSettings, MeshSettings, SimulationSettings:
        for each in settings_of(group).values():
            sections[section_of(group, each)].append(each)
    text = HEAD
    for heading, settings in sections.items():
        usual = mode(each.commands for each in settings)
        introduction = f"{'' if usual == EVERY else only_in(usual)} {SECTIONS[heading]}".strip()
        text += "\n" + "\n\n".join(filter(None, [heading, introduction, table(settings, usual)]))
    own = [each for each in AGENT_FLAGS.values() if not is_shared(each)]
    return text + AGENT.format(
        command_only=table(each for each in own if not each.in_join),
        in_join=table(each for each in own if each.in_join),
    )


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(page(), encoding="utf-8")
