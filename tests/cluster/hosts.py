"""Test hosts: network, mount, PID and UTS namespaces on a private bridge with no route out."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from devtools.processes import ROOT, require_namespaces, run, wait_for

ADDRESSES = {"laptop": "10.77.0.1", "head": "10.77.0.2", "worker": "10.77.0.3"}
SHARED, HOME = "/mnt/shared", "/mnt/home"
BOOT = """
set -e
hostname {name}
ip link set lo up
mount --bind {root}/mnt /mnt
mount --bind {shared} {SHARED}
mount --bind {root}/hosts /etc/hosts
mount --bind {root}/passwd /etc/passwd
mount --bind {root}/online /sys/devices/system/cpu/online
mount -t tmpfs tmpfs /dev/shm
mount -t tmpfs tmpfs /run
mkdir /run/sshd
for kept in {kept}; do mkdir -p /mnt$kept; mount --bind $kept /mnt$kept; done
mount --rbind /mnt/tmp /tmp
/usr/sbin/sshd -f {HOME}/sshd_config
echo ready
while :; do sleep 1000 & wait; done
"""
SSHD = f"""
HostKey {HOME}/key
AuthorizedKeysFile {HOME}/key.pub
PermitRootLogin prohibit-password
StrictModes no
UsePAM no
"""


@contextmanager
def hosts_on_a_bridge(folder, names):
    require_namespaces()
    if not (shutil.which("rsync") and shutil.which("sshd", path="/usr/sbin")):
        assert not os.environ.get("CI")
        pytest.skip("needs sshd and rsync")
    (folder / "shared").mkdir()
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key")
    hosts = []
    try:
        for name in names:
            hosts.append(Host(name, folder))
            hosts[-1].join(hosts[0])
        yield hosts
    finally:
        for host in hosts:
            host.power_off()


class Host:
    """It has one CPU, and its own HOME, /tmp and /dev/shm."""

    def __init__(self, name, folder):
        self.name, self.home = name, folder / name / "mnt" / "home"
        root = folder / name
        for path in (self.home, root / "mnt" / "shared", root / "mnt" / "tmp"):
            path.mkdir(parents=True)
        # Debian maps a host's own name to 127.0.1.1. With no default route, the head can't.
        own = ADDRESSES[name] if name == "head" else "127.0.1.1"
        (root / "hosts").write_text(f"127.0.0.1 localhost\n{own} {name}\n")
        accounts = f"root:*:0:0::{HOME}:/bin/bash\nsshd:*:100:65534::/run/sshd:/bin/false\n"
        (root / "passwd").write_text(accounts)
        (root / "online").write_text("0\n")
        (self.home / "sshd_config").write_text(SSHD)
        # Else Ray counts the CPUs of our control group.
        (self.home / ".bashrc").write_text("export RAY_USE_MULTIPROCESSING_CPU_COUNT=1\n")
        (self.home / ".bash_profile").write_text(f"export PATH={sys.base_prefix}/bin:$PATH\n")
        run("cp", "-p", folder / "key", folder / "key.pub", self.home)
        needed = {ROOT, Path(sys.prefix), Path(sys.base_prefix)}
        kept = sorted(str(path) for path in needed if path.is_relative_to("/tmp"))
        boot = BOOT.format(
            name=name,
            root=root,
            shared=folder / "shared",
            kept=shlex.join(kept),
            SHARED=SHARED,
            HOME=HOME,
        )
        namespaces = [
            "--net",
            "--mount",
            "--pid",
            "--uts",
            "--fork",
            "--mount-proc",
            "--kill-child",
        ]
        self.process = subprocess.Popen(
            ["unshare", *namespaces, "bash", "-c", boot], stdout=subprocess.PIPE, text=True
        )
        assert self.process.stdout.readline() == "ready\n"
        [init] = psutil.Process(self.process.pid).children()
        self.pid = init.pid

    def shell(self, script):
        """A command line that runs the script on this host, with none of our variables."""
        enter = ["nsenter", "--target", self.pid, "--net", "--mount", "--pid", "--uts"]
        path = f"PATH={Path(sys.executable).parent}:{os.environ['PATH']}"
        return [
            *enter,
            "env",
            "-i",
            f"HOME={HOME}",
            path,
            "bash",
            "-ec",
            f"cd; . ~/.bashrc; {script}",
        ]

    def run(self, script, **options):
        return run(*self.shell(script), stdin=subprocess.DEVNULL, **options)

    def join(self, switch):
        if self is switch:
            self.run(
                f"ip link add lan type bridge; ip address add {ADDRESSES[self.name]}/24 dev lan"
            )
        else:
            pair = (
                f"{self.name} netns {switch.pid} type veth peer name {self.name}0 netns {self.pid}"
            )
            run("unshare", "--net", "ip", "link", "add", *pair.split())
            switch.run(f"ip link set {self.name} master lan up")
            self.run(f"ip address add {ADDRESSES[self.name]}/24 dev {self.name}0")
        self.run(f"ip link set {'lan' if self is switch else self.name + '0'} up")
        assert "default" not in self.run("ip route").stdout

    def borrow_packages(self):
        """An environment that already has the dependencies, so that pip installs only raysbr."""
        self.run(f"{sys.executable} -m venv --without-pip raysbr/venv")
        [packages] = self.home.glob("raysbr/venv/lib/*/site-packages")
        (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
        ray = self.home / "raysbr/venv/bin/ray"
        ray.write_text(
            f"#!{HOME}/raysbr/venv/bin/python\nfrom ray.scripts.scripts import main\nmain()\n"
        )
        ray.chmod(0o755)

    def power_off(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()
        wait_for(
            lambda: not psutil.pid_exists(self.pid) or psutil.Process(self.pid).status() == "zombie"
        )
