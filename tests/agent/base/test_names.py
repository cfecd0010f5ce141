"""The one rule for the names of sites, arms and experiments."""

import pytest

from meshbandit._base import InputError, checked_name


@pytest.mark.parametrize(
    "name",
    [
        "007",
        "10\u00a0% off",
        "東京\u3000本店",
        "می\u200cخواهم",  # Persian needs the non-joiner.
        "👩\u200d🔬",
        "\u200fחיפה",
        '../a/b?c=1, "d"',
        "x" * 200,
    ],
)
def test_an_ordinary_name_passes_as_it_is(name):
    assert checked_name(name, "arm") == name


def test_both_forms_of_an_accent_give_one_name_of_one_length():
    assert checked_name("u\u0308" * 200, "site") == "\u00fc" * 200


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("", "the arm has no name"),
        ("\u00a0\u200b", "the arm has no name"),
        ("x" * 201, "is longer than 200 characters"),
        (" red", "has a space at its start or end"),
        ("red\u00a0", "has a space at its start or end"),
        ("a\nb", "a line break or a control character (U+000A)"),
        ("a\x1b[2J", "(U+001B)"),
        ("a\u2028b", "(U+2028)"),
        ("a\u202eb", "(U+202E)"),
        ("a\ud83d", "(U+D83D)"),
    ],
)
def test_a_refusal_names_its_cause_and_is_safe_to_show(name, cause):
    with pytest.raises(InputError) as refusal:
        checked_name(name, "arm")
    assert cause in str(refusal.value)
    assert str(refusal.value).isprintable()
