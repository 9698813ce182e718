"""A traced function as a flat list of steps, which NumPy, CuPy and the compiled interpreter all run."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from linkfit.numerics.expressions import OPERATIONS, Expr, Value, in_order
from linkfit.numerics.types import Array

OPCODES = {name: code for code, name in enumerate(OPERATIONS)}
_SERIES_NUMBERS = 200


class Step(NamedTuple):
    """One operation of a tape, with the registers of its result and its arguments."""

    operation: str
    result: int
    arguments: tuple[int, ...]


class Program(NamedTuple):
    """A tape as arrays, for the compiled interpreter. A step is (opcode, result, three arguments)."""

    setup: Array  # steps whose result is the same in every row, run once
    body: Array
    constants: Array
    inputs: int  # registers hold the inputs, then the constants, then the rest
    registers: int
    outputs: Array


class Tape:
    """The steps from some inputs to some outputs, with repeated work done once."""

    def __init__(self, inputs: Sequence[Expr], outputs: Sequence[Value]):
        nodes = in_order(outputs, lambda node: node.arguments[:1] if node.partials else node.arguments)
        leaves = [*outputs, *(argument for node in nodes if not node.partials for argument in node.arguments)]
        numbers = dict.fromkeys(leaf for leaf in leaves if not isinstance(leaf, Expr))
        place = {value: i for i, value in enumerate([*inputs, *numbers])}
        self.inputs = len(inputs)
        self.constants = [np.float64(number) for number in numbers]
        first = len(place)
        known: dict[tuple[str, tuple[int, ...]], int] = {}
        for node in nodes:
            if node.partials:
                place[node] = place[node.arguments[0]]
            elif node.arguments:
                arguments = [place[argument] for argument in node.arguments]
                if node.operation in ("add", "multiply"):
                    arguments.sort()
                place[node] = known.setdefault((node.operation, tuple(arguments)), first + len(known))
        self._steps = [Step(operation, result, arguments) for (operation, arguments), result in known.items()]
        self._outputs = [place[output] for output in outputs]
        needed = {*self._outputs, *(argument for step in self._steps for argument in step.arguments)}
        self.reads = [i in needed for i in range(self.inputs)]
        self._programs: dict[tuple[bool, ...], Program] = {}
        self.steps, self.outputs, self.registers = self._allocate(keep=set())

    @property
    def numbers_per_row(self) -> int:
        """About how many numbers NumPy holds for each row. A series spreads the row over all of its terms."""
        return self.registers + _SERIES_NUMBERS * sum(step.operation == "jump_series" for step in self.steps)

    @np.errstate(all="ignore")
    def __call__(self, *inputs: Value) -> list[Value]:
        """Run on arrays and NumPy scalars, with broadcasting. An idle branch may overflow, so nothing warns."""
        return self.run(list(inputs))

    def run(self, values: list[Value]) -> list[Value]:
        """Given the inputs, in a list that is then used for the registers."""
        values += self.constants
        values += [None] * (self.registers - len(values))
        for operation, result, at in self.steps:
            if len(at) == 2:
                values[result] = OPERATIONS[operation](values[at[0]], values[at[1]])
            elif len(at) == 1:
                values[result] = OPERATIONS[operation](values[at[0]])
            else:
                values[result] = OPERATIONS[operation](values[at[0]], values[at[1]], values[at[2]])
        return [values[output] for output in self.outputs]

    def program(self, uniform: Sequence[bool] = ()) -> Program:
        """The tape for the compiled interpreter, given which inputs are the same in every row."""
        key = tuple(uniform)
        if key not in self._programs:
            same = {i for i, flag in enumerate(key) if flag}
            same.update(range(self.inputs, self.inputs + len(self.constants)))
            for step in self._steps:
                if same.issuperset(step.arguments):
                    same.add(step.result)
            steps, outputs, registers = self._allocate(keep=same)
            table = [(OPCODES[step.operation], step.result, *(step.arguments * 3)[:3]) for step in steps]
            coded = np.array(table, np.int64).reshape(-1, 5)
            once = np.array([step.result in same for step in self._steps], bool)
            constants = np.array(self.constants, np.float64)
            self._programs[key] = Program(
                coded[once], coded[~once], constants, self.inputs, registers, np.array(outputs, np.int64)
            )
        return self._programs[key]

    def _allocate(self, keep: set[int]) -> tuple[list[Step], list[int], int]:
        """Give each result a register, reusing those of dead values so that a block of rows stays in cache."""
        count = self.inputs + len(self.constants)
        register = {i: i for i in range(count)}
        lasting = keep | set(self._outputs) | set(register)
        last_use = {argument: step.result for step in self._steps for argument in step.arguments}
        spare: list[int] = []
        steps = []
        for operation, result, arguments in self._steps:
            if spare and result not in keep:
                register[result] = spare.pop()
            else:
                register[result], count = count, count + 1
            steps.append(Step(operation, register[result], tuple(register[a] for a in arguments)))
            spare += [register[a] for a in set(arguments) if last_use[a] == result and a not in lasting]
        return steps, [register[output] for output in self._outputs], count
