"""The compiled sweep over runs of rows that each have their own parameters and their own sums."""

from linkfit.design.compiled.sweep import Plan, sweep
from linkfit.numerics.compiled.jit import entry
from linkfit.numerics.types import Array


@entry
def sweep_segments(
    plan: Plan, parameters: Array, starts: Array, stops: Array, sums: Array, numbers: Array, addresses: Array
) -> None:
    for segment in range(len(starts)):
        sweep(plan, parameters[segment], starts[segment], stops[segment], sums[segment], numbers, addresses)
