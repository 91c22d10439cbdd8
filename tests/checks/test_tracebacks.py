import pytest

from unstated.checks.tracebacks import error_text, last_error

FRAME = 'Traceback (most recent call last):\n  File "a.py", line 1, in <module>\n    import b\n'


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ("ValueError: bad\n", "ValueError: bad"),
        ("ImportError: \n\n*****\nKeras 3 is not supported.\nMore.\n", "ImportError: Keras 3 is not supported."),
        ("ValueError:\nexit status 1\n", "ValueError:"),
    ],
)
def test_the_last_error_has_its_message(ending, expected):
    assert last_error(FRAME + ending) == expected
    assert error_text(FRAME + ending).split() == ending.split()
