"""The commands about background jobs."""

import click

from ...agent.settings.home import data_folder
from ...tools.shell.jobs import Job, all_jobs, find_job, running_jobs, stop_job
from ..options import json_option
from ..terminal.listings import job_line
from ..terminal.progress import say
from ..terminal.text import as_json, visible


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def jobs(context: click.Context, json: bool) -> None:
    """List background jobs, read their logs and stop them."""
    if command := context.invoked_subcommand:
        context.default_map = {command: {"json": json}}
    else:
        _show(all_jobs(data_folder()), json, "No jobs.")


@jobs.command("log")
@click.argument("job_id", metavar="ID")
@json_option
def _log(job_id: str, json: bool) -> None:
    """Print what a job has written."""
    job = find_job(data_folder(), job_id)
    text, _ = job.output()
    if json:
        print(as_json({**job.as_json(), "output": text}))
    else:
        print(visible(text.replace("\r\n", "\n")), end="")


@jobs.command("stop")
@click.argument("job_id", metavar="[ID]", required=False)
@click.option("--all", "every", is_flag=True, help="Stop the jobs of every thread.")
@json_option
def _stop(job_id: str | None, every: bool, json: bool) -> None:
    """Stop a job, and all that it started."""
    if every == (job_id is not None):
        raise click.UsageError("Give either a job's id or --all.")
    chosen = running_jobs(data_folder()) if job_id is None else [find_job(data_folder(), job_id)]
    _show([stop_job(job) for job in chosen], json, "No job is running.")


def _show(listed: list[Job], json: bool, if_none: str) -> None:
    if json:
        print(as_json([job.as_json() for job in listed]))
    elif listed:
        print(*map(job_line, listed), sep="\n")
    else:
        say(if_none)
