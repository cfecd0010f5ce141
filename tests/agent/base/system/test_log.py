from meshbandit._base.system import Throttle


def test_a_warning_is_held_back_only_by_one_of_its_own_kind():
    throttle = Throttle()
    assert [throttle.line("key", text) for text in ("a", "b")] == ["a", None]
    assert [throttle.line(None, text) for text in ("c", "d", "c")] == ["c", "d", None]
