"""The quick form of the calibration suite. `make calibrate` runs it in full."""

import pytest

from calibration.scenario import ERROR_TOLERANCE, Scenario, Trial, error_ratio, rates
from calibration.scenarios import GROUPS

SCENARIOS = {f"{group}: {each.name}": each for group, module in GROUPS.items() for each in module.SCENARIOS}


@pytest.mark.parametrize("name", [name for name, scenario in SCENARIOS.items() if scenario.quick])
def test_standard_errors_match_the_spread_of_the_estimates(name):
    ratio = error_ratio(SCENARIOS[name].run(range(SCENARIOS[name].quick)))
    assert abs(ratio - 1) < ERROR_TOLERANCE
    assert abs(0.9 * ratio - 1) > ERROR_TOLERANCE, "errors that were 10% too small would pass too"


@pytest.mark.parametrize("name", [name for name, scenario in SCENARIOS.items() if not scenario.quick])
def test_a_scenario_runs(name):
    scenario = SCENARIOS[name]
    assert any(trial and trial.alarms for replicate in range(5) for trial in scenario.run([replicate]))


@pytest.mark.parametrize(
    ("alarms", "options", "passes"),
    [
        (5, {}, True),
        (8, {}, False),
        (8, {"conservative": ["test"]}, False),
        (8, {"too_small": ["test"]}, True),
        (2, {}, False),
        (2, {"conservative": ["test"]}, True),
    ],
)
def test_a_rate_passes_only_within_its_bounds(alarms, options, passes):
    trials = [Trial({"test": i < alarms}) for i in range(100)]
    assert [rate.passed for rate in rates(Scenario("", print, **options), trials)] == [passes]
