import subprocess

from survsweep.core.root import protect_root

COHORT_FILE, SWEEP_FILE = "cohorts/0123456789abcdef/cohort.json", "studies/gbm/sweep.json"


def create_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def list_untracked(directory):
    subprocess.run(["git", "init", "-q", directory], check=True)
    command = ["git", "-C", directory, "ls-files", "--others", "--exclude-standard"]
    return set(subprocess.check_output(command, text=True).split())


def get_mode(path):
    return path.stat().st_mode & 0o777


def test_a_new_root_is_private_and_ignored_until_a_team_shares_it(tmp_path):
    root = tmp_path / "project" / "runs"
    with protect_root(root):
        assert get_mode(root) == 0o700
        create_files(root, COHORT_FILE, SWEEP_FILE, "mlflow.db")
    assert not list_untracked(tmp_path)
    for directory in (root, root / "studies"):
        directory.chmod(0o770)
    with protect_root(root):
        assert get_mode(root) == get_mode(root / "studies") == 0o770


def test_an_existing_root_has_only_its_data_directories_protected(tmp_path):
    create_files(root := tmp_path / "mlruns", "README.md", COHORT_FILE, SWEEP_FILE, "artifacts/gbm/report.html")
    root.chmod(0o755)
    with protect_root(root):
        assert [get_mode(root / name) for name in (".", "cohorts", "studies", "artifacts")] == [0o755, *[0o700] * 3]
    assert list_untracked(tmp_path) == {"mlruns/README.md"}


def test_a_user_created_cohorts_directory_is_unchanged(tmp_path):
    create_files(tmp_path, "cohorts/gbm/clinical.csv")
    (tmp_path / "cohorts").chmod(0o755)
    with protect_root(tmp_path):
        create_files(tmp_path, COHORT_FILE)
    assert get_mode(tmp_path / "cohorts") == 0o755
    assert get_mode((tmp_path / COHORT_FILE).parent) == 0o700
    assert list_untracked(tmp_path) == {"cohorts/gbm/clinical.csv"}
