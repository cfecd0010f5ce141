"""A user's own policy is the code that runs, wherever it was defined and whoever runs it."""

import subprocess
import sys
import threading

import pytest

from meshbandit import InputError
from meshbandit_lab import simulate

ALWAYS = """
import numpy as np
from meshbandit.policies import Policy
{head}

class Always(Policy):
    fields = {{"x": (0, 1)}}
    def plan(self):
        return np.full((*self.context.shape, 1), ARM)
    def message(self, rewards):
        return None
    def merge(self, inbox):
        pass
    def estimates(self):
        return np.zeros((*self.context.shape, self.context.arms))
"""
TINY = {"agents": 2, "horizon": 5, "trials": 2}


def write(path, head):
    path.parent.mkdir(exist_ok=True)
    path.write_text(ALWAYS.format(head=head))
    return f"{path}:Always"


def arms_pulled(policy, workers=1):
    results = simulate(policy=policy, workers=workers, **TINY)
    return [int(each.pulls.sum(axis=(0, 1)).argmax()) for each in results.values()]


def class_of(head):
    exec(ALWAYS.format(head=head), namespace := {"__name__": "cell"})
    return namespace["Always"]


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("name", ["mine.py", "random.py", "v1.2-final.py"])
def test_files_of_the_same_name_each_run_their_own_code(tmp_path, name, workers):
    specs = [write(tmp_path / str(arm) / name, f"ARM = {arm}") for arm in (1, 2)]
    assert arms_pulled(specs, workers) == [1, 2]
    assert hasattr(sys.modules["random"], "randint")


@pytest.mark.parametrize("workers", [1, 2])
def test_so_do_the_modules_beside_them(tmp_path, workers):
    specs = [write(tmp_path / str(arm) / "a.py", "from beside import ARM") for arm in (3, 4)]
    for arm in (3, 4):
        (tmp_path / str(arm) / "beside.py").write_text(f"ARM = {arm}")
    assert arms_pulled(specs, workers) == [3, 4]


@pytest.mark.parametrize("workers", [1, 2])
def test_an_edited_file_runs_as_it_is_now(tmp_path, workers, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for arm in (5, 6):
        write(tmp_path / "edited.py", f"ARM = {arm}")
        assert arms_pulled("edited:Always", workers) == [arm]


def test_a_class_is_an_argument():
    first, second = class_of("ARM = 1"), class_of("ARM = 2")
    assert list(simulate(policy=[first, "drrb"], **TINY)) == ["Always", "drrb"]
    assert arms_pulled({"a": first, "b": second}, workers=2) == [1, 2]
    with pytest.raises(InputError, match="Always is given twice; give policy as a dict"):
        arms_pulled([first, second])


def test_a_class_that_cannot_be_pickled_runs_in_this_process_only():
    locked = class_of("ARM = 1")
    locked.lock = threading.Lock()
    assert arms_pulled(locked) == [1]
    with pytest.raises(InputError, match="cannot be sent to another process"):
        arms_pulled(locked, workers=2)


IN_MAIN = """
import dataclasses
from meshbandit_lab import simulate

@dataclasses.dataclass
class Settings:
    arm: int

class Chosen(Always):
    settings_type = Settings
    def plan(self):
        return np.full((*self.context.shape, 1), self.context.settings.arm)

policies = [Always, "__main__:Always", (Chosen, {"arm": 3})]
results = simulate(policy=policies, workers=2, agents=2, horizon=5, trials=2)
print([each.pulls[0, 0].argmax().item() for each in results.values()])
"""


def test_a_class_in_main_runs_on_several_workers():
    script = ALWAYS.format(head="ARM = 7") + IN_MAIN
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "[7, 7, 3]\n", done.stderr


class OnSuccess(class_of("ARM = 1")):
    """Speaks only in the rounds in which some site was rewarded."""

    def message(self, rewards):
        return {"x": rewards} if rewards.any() else None


def test_the_count_of_messages_does_not_depend_on_trials_or_workers():
    def messages(trials, workers):
        results = simulate(policy=OnSuccess, agents=2, horizon=30, trials=trials, workers=workers)
        return results["OnSuccess"].messages.tolist()

    together = messages(6, workers=1)
    assert together == messages(6, workers=2) and together[:1] == messages(1, workers=1)
    assert len(set(together)) > 1 and max(together) < 2 * 30
