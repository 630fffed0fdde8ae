"""A real sshd on a loopback port, and an `ssh` for which the hosts gpu01, gpu02... are all that sshd."""

import contextlib
import os
import pwd
import shlex
import shutil
import socket
import subprocess
from pathlib import Path

import psutil
import pytest

from tests.rigs.waiting import wait_for

PRIVILEGE_SEPARATION = Path("/run/sshd")


class Sshd:
    """`environment` puts the `ssh` on PATH.

    Hosts named down* refuse connections, and locked* the key. To many* ssh offers too many wrong keys, and
    the key of new* is not known.
    """

    def __init__(self, folder, program):
        self._folder, self._program = folder, program
        self._process = None
        self._closed = socket.socket()  # bound, so that nobody else listens there
        self._closed.bind(("127.0.0.1", 0))
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        for key in ("host", "user", "stranger", "other"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
        (folder / "known_hosts").write_text(f"test {(folder / 'host.pub').read_text()}")
        self._write_configuration()
        ssh = folder / "ssh"
        ssh.write_text(
            f'#!/bin/sh\nexec {shlex.join([shutil.which("ssh"), "-F", f"{folder}/client"])} "$@"\n'
        )
        ssh.chmod(0o755)
        self.environment = {"PATH": f"{folder}:{os.environ['PATH']}"}

    def _write_configuration(self):
        folder = self._folder
        server = f"""
            ListenAddress 127.0.0.1:{self._port}
            HostKey {folder}/host
            AuthorizedKeysFile {folder}/user.pub
            PidFile none
            StrictModes no
            MaxAuthTries 2
            PasswordAuthentication no
            KbdInteractiveAuthentication no
        """
        client = f"""
            Host down*
                Port {self._closed.getsockname()[1]}
            Host locked*
                IdentityFile {folder}/stranger
            Host many*
                IdentityFile {folder}/stranger
                IdentityFile {folder}/other
            Host new*
                HostKeyAlias new
            Host * !locked*
                IdentityFile {folder}/user
            Host *
                HostName 127.0.0.1
                Port {self._port}
                HostKeyAlias test
                UserKnownHostsFile {folder}/known_hosts
                IdentitiesOnly yes
                IdentityAgent none
        """
        (folder / "server").write_text(server)
        (folder / "client").write_text(client)

    def start(self):
        log = self._folder / "log"
        log.write_text("")
        self._process = subprocess.Popen([self._program, "-D", "-f", self._folder / "server", "-E", log])
        wait_for(lambda: "listening" in log.read_text() or self._process.poll() is not None)
        assert self._process.poll() is None, log.read_text()

    def agents(self):
        """The perfmons that run under this sshd."""
        found = []
        for process in psutil.Process(self._process.pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                if "agent" in process.cmdline():
                    found.append(process)
        return found

    def refusals(self):
        """How many connections have ended without a login."""
        return (self._folder / "log").read_text().count("authenticating user")

    def stop(self):
        """Stop listening, and cut every connection."""
        if self._process.poll() is None:
            for process in psutil.Process(self._process.pid).children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    if process.name().startswith("sshd"):
                        process.kill()
            self._process.kill()
            self._process.wait()

    def close(self):
        self.stop()
        self._closed.close()


@contextlib.contextmanager
def loopback_sshd(folder):
    """Skips the test where there is no OpenSSH."""
    program = shutil.which("sshd") or shutil.which("sshd", path="/usr/sbin")
    if not (program and shutil.which("ssh")):
        pytest.skip("needs OpenSSH's sshd and ssh")
    if pwd.getpwuid(os.getuid()).pw_shell.endswith(("/nologin", "/false")):
        pytest.skip("needs an account that may log in")
    if not os.getuid():
        PRIVILEGE_SEPARATION.mkdir(mode=0o755, exist_ok=True)  # root's sshd needs it; its service makes it
    sshd = Sshd(folder, program)
    sshd.start()
    try:
        yield sshd
    finally:
        sshd.close()
