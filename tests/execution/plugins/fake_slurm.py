"""Stands in for sbatch, squeue and scancel. Its state is the JSON file beside the executable; it runs no job."""

import json
import re
import shlex
import sys
from pathlib import Path

POLICY_ERROR = (
    "sbatch: error: Batch job submission failed: "
    "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)"
)


def parse_options(arguments):
    return dict(argument[2:].partition("=")[::2] for argument in arguments if argument.startswith("--"))


def run_sbatch(state, arguments):
    script = Path(arguments[0]).read_text()
    options = parse_options(shlex.split(" ".join(re.findall("^#SBATCH (.*)", script, re.MULTILINE))))
    last_index, max_running = map(int, re.findall(r"\d+", options.get("array", "0-0%1"))[1:])
    error = state["errors"].pop(0) if state["errors"] else None
    if last_index >= state["max_array_size"]:
        return "sbatch: error: Batch job submission failed: Invalid job array specification"
    if len(state["tasks"]) + last_index >= state["max_submit_jobs"]:
        return f"sbatch: error: QOSMaxSubmitJobPerUserLimit\n{POLICY_ERROR}"
    if error and not state["submits_despite_error"]:
        return error
    state["submissions"].append(options | {"script": script})
    array_id, cluster = len(state["submissions"]), options.get("clusters", "").split(",")[-1]
    task = {"name": options["job-name"], "cluster": cluster, "array": array_id, "max_running": max_running}
    task_ids = [f"{array_id}_{index}" for index in range(last_index + 1)] if "array" in options else [str(array_id)]
    state["tasks"] |= dict.fromkeys(task_ids, task)
    print(f"Submitted batch job {array_id}", f"on cluster {cluster}" if cluster else "")
    return error


def select_tasks(state, arguments):
    options, task_ids = parse_options(arguments), [argument for argument in arguments if argument[0].isdigit()]
    return [
        task_id
        for task_id, task in state["tasks"].items()
        if task["cluster"] == options.get("clusters", "")
        and task["name"] == options.get("name", task["name"])
        and task_id in (task_ids or [task_id])
    ]


def run_squeue(state, arguments):
    if cluster := parse_options(arguments).get("clusters"):
        print("CLUSTER:", cluster)
    print(*select_tasks(state, arguments), sep="\n")


def run_scancel(state, arguments):
    for task_id in select_tasks(state, arguments):
        del state["tasks"][task_id]


if __name__ == "__main__":
    executable = Path(sys.argv[0])
    state = json.loads(executable.with_name("state.json").read_text())
    error = globals()[f"run_{executable.name}"](state, sys.argv[1:])
    executable.with_name("state.json").write_text(json.dumps(state))
    sys.exit(error)
