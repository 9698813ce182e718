"""TEMPORARY."""

from linkfit.model.parameter_table import Name, name_index, spelled
from linkfit.model.parameter_table import ParameterTable as Layout
from linkfit.model.parameter_table import TermBlock as Stretch

__all__ = ["Layout", "Name", "Stretch", "name_index", "spelled"]
