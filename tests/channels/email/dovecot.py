"""A real Dovecot on 127.0.0.1, run from a config of its own and without root's rights."""

import grp
import imaplib
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import trustme

from tests.fakes.tool_calls import lacking

PROGRAM = Path("/usr/sbin/dovecot")
PASSWORD = "pw-of-the-mailbox"
CONFIG = """
base_dir = {home}/run
state_dir = {home}/state
log_path = {home}/log
listen = 127.0.0.1
protocols = imap
default_internal_user = {user}
default_login_user = {user}
default_internal_group = {group}
first_valid_uid = 1
ssl_cert = <{home}/server.pem
ssl_key = <{home}/server.pem
auth_failure_delay = 0
mail_location = maildir:{home}/mail/%u
mail_fsync = never
passdb {{
  driver = static
  args = password={password}
}}
userdb {{
  driver = static
  args = uid={user} gid={group} home={home}/mail/%u
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {port}
  }}
  inet_listener imaps {{
    port = {tls_port}
  }}
}}
"""


@dataclass
class Dovecot:
    """Any user name has a mailbox, which is made at its first login."""

    port: int
    tls_port: int
    ca_file: Path

    @contextmanager
    def session(self, user):
        with imaplib.IMAP4("127.0.0.1", self.port, timeout=60) as imap:
            imap.login(user, PASSWORD)
            yield imap


@contextmanager
def running():
    if not Path("/usr/lib/dovecot/imap").exists():
        lacking("Dovecot is missing; scripts/test installs it")
    account = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
    # Not under pytest's folder, which only its owner may enter, and whose path is too long for a socket.
    with tempfile.TemporaryDirectory(prefix="dovecot") as name:
        home, authority = Path(name), trustme.CA()
        authority.cert_pem.write_to_path(home / "ca.pem")
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(home / "server.pem")
        port, tls_port = _free_ports()
        names = {"user": account.pw_name, "group": grp.getgrgid(account.pw_gid).gr_name, "password": PASSWORD}
        (home / "dovecot.conf").write_text(CONFIG.format(home=home, port=port, tls_port=tls_port, **names))
        for path in (home, *home.iterdir()):
            shutil.chown(path, account.pw_uid, account.pw_gid)
        rights = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []} if os.geteuid() == 0 else {}
        with subprocess.Popen([PROGRAM, "-F", "-c", home / "dovecot.conf"], cwd=home, **rights) as process:
            try:
                _wait_for(port, process)
                yield Dovecot(port, tls_port, home / "ca.pem")
            finally:
                process.terminate()


def _free_ports():
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        return one.getsockname()[1], other.getsockname()[1]


def _wait_for(port, process):
    while True:
        assert process.poll() is None, "Dovecot ended while it was starting"
        try:
            return socket.create_connection(("127.0.0.1", port)).close()
        except ConnectionRefusedError:
            time.sleep(0.05)
