"""Each public docstring has an example, which runs by itself and prints what it says."""

import doctest
import inspect

import pytest

import locallik_pm as ll
from locallik_pm.density import DensityFit
from locallik_pm.sklearn import LocalLikelihoodClassifier, LocalLikelihoodRegressor

TOP = [
    *(getattr(ll, name) for name in ll.__all__),
    DensityFit,
    LocalLikelihoodClassifier,
    LocalLikelihoodRegressor,
]
# Users only build these. Their other methods are the package's own, and docs/api.md omits them.
DECLARATIONS = (ll.Family, ll.Interval, ll.Integers)


def is_property(member):
    return isinstance(member, property)


def members(owner, kind):
    """Return the public members of one kind that a class has from this package."""
    if not inspect.isclass(owner) or issubclass(owner, DECLARATIONS):
        return []
    return [
        member
        for name, member in inspect.getmembers(owner, kind)
        if not name.startswith("_")
        and getattr(member, "fget", member).__module__.startswith(ll.__name__)
    ]


METHODS = [ll.Family.from_pymc, *(m for top in TOP for m in members(top, inspect.isfunction))]
PROPERTIES = [member.fget for top in TOP for member in members(top, is_property)]
DOCSTRINGS = {
    each.__qualname__: inspect.cleandoc(each.__doc__ or "")
    for each in [*TOP, *METHODS, *PROPERTIES]
}


@pytest.mark.parametrize("name", DOCSTRINGS)
def test_a_public_name_has_an_example_that_prints_what_it_says(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "Examples\n--------\n" in DOCSTRINGS[name]
    example = doctest.DocTestParser().get_doctest(DOCSTRINGS[name], {}, name, None, 0)
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE)
    report = []
    outcome = runner.run(example, out=report.append)
    assert outcome.attempted
    assert not outcome.failed, "".join(report)
