"""Every job, by its name: `group/job`."""

from dataclasses import replace

from benchmarks.jobs import bayes, categorical, effects, files, glm, large, multilevel, paired, sweep

JOBS = {
    name: replace(job, name=name)
    for group in (glm, categorical, multilevel, bayes, paired, effects, files, large, sweep)
    for job in group.JOBS
    for name in [f"{group.__name__.rpartition('.')[2]}/{job.name}"]
}
