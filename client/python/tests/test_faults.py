"""NumPy's warnings and errors for integers that have no right value."""

import inspect
import warnings

import numpy as np
import pytest

import tensord as td

LOWEST = np.iinfo(np.int64).min
FAULTS = [
    lambda xp: xp.astype(xp.asarray([1.0, np.nan]), xp.int32),
    lambda xp: xp.astype(xp.asarray([1e300]) * 2, xp.int64) + 1,
    lambda xp: xp.asarray(np.array([np.inf]), dtype=xp.int64),
    lambda xp: xp.asarray([1, 2]) // 0,
    lambda xp: xp.sum(7 % xp.asarray([1, 0])),
    lambda xp: xp.asarray([LOWEST]) // -1,
]


def caught(function, action="default"):
    with warnings.catch_warnings(record=True) as found:
        warnings.simplefilter(action)
        function()
    return [(w.category, str(w.message)) for w in found]


@pytest.mark.parametrize("fault", FAULTS)
def test_the_warning_is_numpys(s, fault):
    expected = caught(lambda: fault(np))
    assert len(expected) == 1
    assert caught(lambda: np.asarray(fault(td))) == expected
    assert caught(lambda: s.update(x=fault(td))) == expected
    assert caught(lambda: fault(td), "always") == expected


@pytest.mark.parametrize("fault", FAULTS)
def test_errstate_and_filters_count_where_the_op_is_called(s, fault):
    with np.errstate(all="ignore"):
        quiet = fault(td)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        filtered = fault(td)
    assert caught(lambda: td.evaluate(quiet, filtered)) == []
    with np.errstate(all="raise"), pytest.raises(FloatingPointError):
        fault(td)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with pytest.raises(RuntimeWarning):
            fault(td)


def test_good_numbers_cause_no_warning(s):
    x = td.asarray([1.5, -2.5])
    assert caught(lambda: td.evaluate(7 // td.astype(x, td.int8), x // 0, x / 0)) == []


def test_a_warning_names_the_line_of_the_op(s):
    with warnings.catch_warnings(record=True) as found:
        warnings.simplefilter("default")
        x, line = td.arange(2) // 0, inspect.currentframe().f_lineno
        td.evaluate(x)
    assert [(w.filename, w.lineno) for w in found] == [(__file__, line)]


def test_a_fault_that_raises_changes_nothing(s):
    def divide_in_a_transaction():
        with s.transaction():
            s["y"], s["x"] = 1, s["x"] // 0

    s["x"], x = [4], td.asarray([4])
    with np.errstate(divide="raise"):
        for divide in (divide_in_a_transaction, lambda: x.__ifloordiv__(0)):
            with pytest.raises(td.NumericalError):
                divide()
    assert (list(s), s["x"].tolist(), x.tolist()) == (["x"], [4], [4])


def test_a_call_of_a_program_warns(s):
    s.define("f", lambda x: 1 // x, np.ones(1, int))
    with pytest.warns(RuntimeWarning, match="divide by zero encountered in the program 'f'"):
        s.call("f", [0])


def test_a_negative_power_of_an_integer_raises(s):
    with pytest.raises(ValueError, match="negative"):
        np.asarray(td.asarray([2]) ** td.asarray([-1]))


@pytest.mark.parametrize("axis", [0, 1])
def test_any_warns_of_an_element_after_the_one_that_decides_it(s, axis):
    divisors = np.ones((50, 3000), np.int32)
    divisors[-1, -1] = 0
    expected = caught(lambda: np.any(7 // divisors, axis))
    assert caught(lambda: td.any(7 // td.asarray(divisors), axis).tolist()) == expected != []
