import re
from pathlib import Path

import survsweep

POSIX_ONLY = re.compile(
    r"\b(?:import|from) (?:fcntl|pwd|grp|resource|termios|select)\b"
    r"|\bos\.(?:fork|killpg|setsid|getsid|gete?uid|uname|nice|mkfifo|sched_\w+|chown|O_DIRECTORY|O_NOFOLLOW)\b"
    r"|\bsignal\.(?:SIGKILL|SIGHUP|SIGPIPE|SIGUSR\d|SIGALRM|alarm|pthread_sigmask)\b"
    r"|\b(?:pass_fds|preexec_fn|multiprocessing\.connection)\b|/dev/null"
)


def test_the_package_uses_no_posix_only_call():
    files = list(Path(survsweep.__file__).parent.rglob("*.py"))
    assert files
    assert {file.name: calls for file in files if (calls := POSIX_ONLY.findall(file.read_text("utf-8")))} == {}
