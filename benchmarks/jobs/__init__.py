"""Every job, by its name: `group/job`. Each module of this package is a group, and lists its own in `JOBS`."""

from dataclasses import replace
from importlib import import_module
from pkgutil import iter_modules

JOBS = {
    name: replace(job, name=name)
    for group in iter_modules(__path__)
    for job in import_module(f"{__name__}.{group.name}").JOBS
    for name in [f"{group.name}/{job.name}"]
}
