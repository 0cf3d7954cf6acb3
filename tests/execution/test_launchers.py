"""Slurm and Ray are real here, and listen on this machine's loopback address only."""

import getpass
import os
import secrets
import shutil
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, closing, nullcontext, suppress
from importlib.util import find_spec

import psutil
import pytest
from process_helpers import find_free_port, wait_until
from sweep_helpers import QUICK_SAESURV, SMALL_COHORT, run_sweep_in_process

from survsweep.api import queries, sweeps
from survsweep.config.locations import CONFIG_DIRECTORY
from survsweep.core.errors import InputError
from survsweep.execution.launchers.base import LAUNCHERS, create_launcher
from survsweep.execution.launchers.ray import restrict_ray_to_localhost
from survsweep.execution.run import lock_sweep

pytestmark = pytest.mark.usefixtures("mlflow_disabled")

NETWORKS = [*SMALL_COHORT, *QUICK_SAESURV, "search.trials=2", "evaluation.splits=2", "evaluation.final=false"]
NETWORKS += ["evaluation.yardstick=null"]
SLURM_CONF = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={directory}/munge
StateSaveLocation={directory}
SlurmdSpoolDir={directory}
SlurmctldPidFile={directory}/slurmctld.pid
SlurmdPidFile={directory}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=low Nodes=ALL Default=YES PriorityTier=1
PartitionName=high Nodes=ALL PriorityTier=2
"""


def collect_outcome(results):
    assert not results.is_partial, queries.get_sweep_status(results.sweep).failures
    return [table.drop(columns="seconds").to_csv() for table in (results.trials(), results.scores())]


def capture_output(*command):
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()


def has_exited(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture(scope="module")
def expected_outcome(tmp_path_factory):
    return collect_outcome(run_sweep_in_process(tmp_path_factory.mktemp("reference"), *NETWORKS))


@pytest.fixture(scope="module")
def slurm(tmp_path_factory, needs):
    path = f"{os.environ['PATH']}:/usr/sbin"
    daemons = [shutil.which(name, path=path) for name in ("munged", "slurmctld", "slurmd")]
    needs(all(daemons) and find_spec("submitit"), "slurm-wlm, munge and submitit")
    host = socket.gethostname()
    # The daemons listen on the address of the host's name.
    addresses = {line.split()[0] for line in capture_output("getent", "-s", "files", "ahostsv4", host).splitlines()}
    needs(addresses == {"127.0.0.1"}, "a host name that stands for 127.0.0.1")
    directory = tmp_path_factory.mktemp("slurm")
    ports = find_free_port(), find_free_port()
    conf = SLURM_CONF.format(host=host.split(".")[0], ports=ports, user=getpass.getuser(), directory=directory)
    (directory / "slurm.conf").write_text(conf)
    (directory / "key").touch(0o600)
    (directory / "key").write_bytes(secrets.token_bytes(128))
    munge = [f"--{name}-file={directory / name}" for name in ("key", "pid", "seed")]
    with pytest.MonkeyPatch.context() as patch, ExitStack() as running:
        patch.setenv("SLURM_CONF", str(directory / "slurm.conf"))
        patch.setenv("HOME", str(directory))

        def start_daemon(*command):
            daemon = running.enter_context(psutil.Popen(command, cwd=directory))
            running.callback(daemon.terminate)
            return daemon

        start_daemon(daemons[0], "--foreground", "--force", f"--socket={directory}/munge", *munge)
        wait_until((directory / "munge").exists)
        started = [start_daemon(daemon, "-D") for daemon in daemons[1:]]
        wait_until(lambda: capture_output("sinfo", "--noheader", "--format=%t") == "idle", 60)
        assert {connection.laddr.ip for daemon in started for connection in daemon.net_connections()} == {"127.0.0.1"}
        yield
        wait_until(lambda: not read_queue())


def read_queue():
    return dict(
        line.split() for line in capture_output("squeue", "--noheader", "--array", "--format=%i %T").splitlines()
    )


@pytest.fixture(scope="module")
def ray_installed(needs):
    needs(find_spec("ray"), "ray")


@pytest.fixture(scope="class")
def ray_settings(ray_installed):
    from ray.cluster_utils import Cluster

    node = {"node_ip_address": "127.0.0.1", "include_dashboard": False}
    with restrict_ray_to_localhost():
        cluster = Cluster(enable_token_auth=False, shutdown_at_exit=False)
        try:
            cluster.add_node(num_cpus=0, **node)  # so every job runs on the second node
            cluster.add_node(num_cpus=2, **node)
            yield [f"launcher.address={cluster.address}"]
        finally:
            cluster.shutdown()


@pytest.fixture(scope="class")
def slurm_settings(slurm):
    return []


@pytest.fixture(scope="class")
def local_settings():
    return []


@pytest.fixture(scope="class", params=LAUNCHERS)
def launcher_settings(request):
    """A new launcher needs a fixture `<kind>_settings` that starts its backend."""
    return [f"launcher={request.param}", "workers=2", *request.getfixturevalue(f"{request.param}_settings")]


class TestLauncherContract:
    def test_results_equal_those_of_one_process(self, launcher_settings, expected_outcome, tmp_path):
        results = sweeps.sweep([f"root={tmp_path / 'é, 5%j'}", *NETWORKS, *launcher_settings])
        assert collect_outcome(results) == expected_outcome

    def test_a_killed_replica_loses_nothing(self, launcher_settings, faulty_sweeps):
        settings, messages = [*faulty_sweeps.write_recipe("kill_replica"), "search.parallel_trials=2"], []
        results = sweeps.sweep([*settings, *launcher_settings], faulty_sweeps.recipe, tell=messages.append)
        assert len({pid for pid, *_ in faulty_sweeps.read_fits("kill_replica")}) == 2
        assert not any("lost its worker" in message for message in messages)
        faulty_sweeps.disable_fault_injection()
        root = faulty_sweeps.log_directory / "reference"
        expected = run_sweep_in_process(root, "search.parallel_trials=2", recipe=faulty_sweeps.recipe)
        assert collect_outcome(results) == collect_outcome(expected)

    def test_a_stopped_job_is_reported_and_closing_twice_is_safe(self, launcher_settings, faulty_sweeps):
        settings = [*faulty_sweeps.write_recipe("hang"), *launcher_settings]
        spec = sweeps.plan(settings, faulty_sweeps.recipe).spec
        with closing(create_launcher(spec)) as launcher, lock_sweep(spec, print) as sweep:
            launcher.submit_jobs(sweep.jobs)
            assert launcher.wait_for_jobs(0) == {}
            launcher._stop_jobs(sweep.jobs)
            wait_until(lambda: list(launcher.wait_for_jobs(0.1)) == sweep.jobs, 60)
            launcher.close()


def test_every_launcher_kind_is_registered():
    assert {path.stem for path in (CONFIG_DIRECTORY / "launcher").glob("*.yaml")} == LAUNCHERS.keys()


def test_a_local_ray_uses_only_loopback_and_survives_a_lost_worker(ray_installed, faulty_sweeps, monkeypatch):
    settings, processes = faulty_sweeps.write_recipe("die_once"), {}

    def inspect_state():
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                processes[child.pid] = child.as_dict(["cmdline", "net_connections"])

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7")
    before = {child.pid for child in psutil.Process().children(recursive=True)}
    results = sweeps.sweep(
        [*settings, "launcher=ray"], faulty_sweeps.recipe, watch=lambda sweep: nullcontext(inspect_state)
    )
    assert (faulty_sweeps.log_directory / "visible_gpus").read_text() == ""
    assert collect_outcome(results) == collect_outcome(
        run_sweep_in_process(faulty_sweeps.log_directory / "reference", recipe=faulty_sweeps.recipe)
    )
    started_processes = [attributes for pid, attributes in processes.items() if pid not in before]
    sockets = [connection for attributes in started_processes for connection in attributes["net_connections"] or ()]
    assert {
        end.ip.removeprefix("::ffff:") for connection in sockets for end in (connection.laddr, connection.raddr) if end
    } == {"127.0.0.1"}
    assert not any(
        word.endswith("dashboard.py") for attributes in started_processes for word in attributes["cmdline"] or ()
    )
    assert all(has_exited(pid) for pid, *_ in faulty_sweeps.read_fits("die_once") if int(pid) != os.getpid())


def test_a_slurm_job_survives_preemption_and_scancel_and_ends_with_its_sweep(slurm, faulty_sweeps):
    settings = [
        *faulty_sweeps.write_recipe("hang"),
        "launcher=slurm",
        "launcher.options.comment=test",
        "launcher.setup=['cd /']",
    ]
    sweep = faulty_sweeps.start_sweep(*settings)
    wait_until(lambda: len(faulty_sweeps.read_fits("hang")) == 4)
    (job,) = read_queue()
    assert capture_output("squeue", "--noheader", "--format=%k") == "test"
    urgent_job_id = capture_output(
        "sbatch", "--parsable", "-p", "high", "-c", "2", "--mem=1", "-o", "/dev/null", "--wrap", "true"
    )
    wait_until(lambda: read_queue() == {job: "PENDING"})
    assert urgent_job_id
    time.sleep(1.1)  # a node refuses to restart a job within the whole second in which it stopped it
    capture_output("scontrol", "update", f"JobId={job}", "StartTime=now")  # Slurm would wait for two minutes
    wait_until(lambda: len(faulty_sweeps.read_fits("hang")) == 5)
    first, *_, interrupted, repeated = faulty_sweeps.read_fits("hang")
    assert repeated[0] != first[0]
    assert repeated[1:] == interrupted[1:] != first[1:]
    assert read_queue() == {job: "RUNNING"}

    capture_output("scancel", job)  # as its time limit would
    wait_until(lambda: len(faulty_sweeps.read_fits("hang")) == 6)
    sweep.kill()
    (orphan,) = read_queue()
    sweep = faulty_sweeps.start_sweep(*settings)
    wait_until(lambda: len(faulty_sweeps.read_fits("hang")) == 7)
    assert orphan not in read_queue()

    sweep.terminate()
    assert sweep.wait() == 128 + signal.SIGTERM
    wait_until(lambda: not read_queue() and has_exited(faulty_sweeps.read_fits("hang")[-1][0]), 20)


def test_a_slurm_refusal_names_its_cause(slurm, faulty_sweeps, monkeypatch):
    monkeypatch.setattr("survsweep.execution.launchers.slurm._MAX_DELAY_SECONDS", 0)
    with pytest.raises(InputError, match="nvalid partition"):
        sweeps.sweep(
            [*faulty_sweeps.write_recipe("nothing"), "launcher=slurm", "launcher.partition=absent"],
            faulty_sweeps.recipe,
        )


def test_a_key_of_another_launcher_is_refused():
    with pytest.raises(InputError, match="partition needs launcher=slurm"):
        sweeps.plan(["launcher.partition=long"])
