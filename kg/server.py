"""A real Neo4j server of the user's own, on loopback and without Docker."""

from __future__ import annotations

import contextlib
import json
import os
import secrets
import socket
import subprocess
import time
from dataclasses import asdict, dataclass
from importlib.resources import files
from pathlib import Path
from urllib.parse import urlsplit

import platformdirs
import psutil

from toolscape.empowerment.errors import ToolscapeError

USERNAME = "neo4j"
_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
_DEFAULT_BOLT_PORT = 7687
_START_SECONDS = 300
_STOP_SECONDS = 120
_JVM_OPTIONS = (
    "--add-opens=java.base/java.nio=ALL-UNNAMED",
    "--add-opens=java.base/java.io=ALL-UNNAMED",
    "--add-opens=java.base/sun.nio.ch=ALL-UNNAMED",
    "-Dfile.encoding=UTF-8",
    # Bulk writes want throughput more than short pauses.
    "-XX:+UseParallelGC",
)


@dataclass(frozen=True)
class ServerStatus:
    """Where the server answers, or would once started. `pid` is None while it is stopped."""

    running: bool
    bolt: str
    browser: str
    username: str
    password_file: Path
    pid: int | None


@dataclass(frozen=True)
class _Launch:
    """The latest start, whose process may have ended since."""

    bolt_port: int = _DEFAULT_BOLT_PORT
    http_port: int = 7474
    pid: int | None = None


class LocalServer:
    """The Neo4j server whose data, settings, logs and password are kept in the folder `home`.

    That defaults to $TOOLSCAPE_NEO4J_HOME, or else to a place in the user's data folder.
    """

    def __init__(self, home: Path | None = None) -> None:
        default = platformdirs.user_data_path("toolscape") / "neo4j"
        chosen = home or os.environ.get("TOOLSCAPE_NEO4J_HOME") or default
        self.home = Path(chosen).expanduser().resolve()
        self._password_file = self.home / "password"
        self._launch_file = self.home / "launch.json"
        self._log = self.home / "logs" / "console.log"
        self._home_argument = f"--home-dir={self.home}"

    def start(self, bolt_port: int | None = None, http_port: int | None = None) -> ServerStatus:
        """Install and start the server unless it runs already, and wait until it answers.

        The ports default to those used last time, at first 7687 and 7474. The server outlives
        this process.
        """
        from filelock import FileLock

        try:
            self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
            with FileLock(self.home / "lock"):
                last = self._last_launch()
                bolt_port = last.bolt_port if bolt_port is None else bolt_port
                http_port = last.http_port if http_port is None else http_port
                process = self._process()
                if process is None:
                    process = self._launch(bolt_port, http_port)
                elif (bolt_port, http_port) != (last.bolt_port, last.http_port):
                    raise ToolscapeError(
                        f"Neo4j is already running on ports {last.bolt_port} and "
                        f"{last.http_port}. To move it, run `toolscape neo4j stop` first."
                    )
                self._wait_until_started(process)
        except OSError as error:
            raise ToolscapeError(
                f"Could not set up Neo4j in {self.home} ({error}). Mend that, or set "
                "TOOLSCAPE_NEO4J_HOME to another folder."
            ) from error
        return self.status()

    def stop(self) -> ServerStatus:
        """Stop the server if it runs, and wait until it has gone. Its data stays."""
        from filelock import FileLock

        if self.home.is_dir():
            with FileLock(self.home / "lock"):
                if process := self._process():
                    _end(process)
        return self.status()

    def status(self) -> ServerStatus:
        """Return whether the server runs and how to reach it, changing nothing."""
        launch = self._last_launch()
        process = self._process()
        return ServerStatus(
            running=process is not None,
            bolt=f"bolt://localhost:{launch.bolt_port}",
            browser=f"http://localhost:{launch.http_port}/browser/",
            username=USERNAME,
            password_file=self._password_file,
            pid=process.pid if process else None,
        )

    def _last_launch(self) -> _Launch:
        try:
            return _Launch(**json.loads(self._launch_file.read_bytes()))
        except (OSError, ValueError, TypeError):
            return _Launch()

    def _process(self) -> psutil.Process | None:
        """Return the server's process. A recorded pid may since have gone to another program."""
        pid = self._last_launch().pid
        if pid is None:
            return None
        try:
            process = psutil.Process(pid)
            return process if self._home_argument in process.cmdline() else None
        except psutil.Error:
            return None

    def _launch(self, bolt_port: int, http_port: int) -> psutil.Process:
        from jinja2 import Template

        from toolscape.kg.server_install import find_java, install_jars

        _check_ports(bolt_port, http_port)
        java = find_java()
        class_path = install_jars()
        conf = self.home / "conf"
        conf.mkdir(exist_ok=True)
        self._log.parent.mkdir(exist_ok=True)
        settings = Template(files("toolscape.kg").joinpath("server.conf").read_text("utf-8"))
        (conf / "neo4j.conf").write_text(
            settings.render(bolt_port=bolt_port, http_port=http_port), "utf-8"
        )
        environment = os.environ | {
            "CLASSPATH": os.pathsep.join(map(str, class_path)),
            "NEO4J_HOME": str(self.home),
            "NEO4J_CONF": str(conf),
        }
        self._ensure_password(java, environment)
        entry = ["org.neo4j.server.CommunityEntryPoint", "--console-mode", f"--config-dir={conf}"]
        with self._log.open("wb") as log:
            process = psutil.Popen(
                [java, *_JVM_OPTIONS, *entry, self._home_argument],
                cwd=self.home,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._launch_file.write_text(json.dumps(asdict(_Launch(bolt_port, http_port, process.pid))))
        return process

    def _ensure_password(self, java: Path, environment: dict[str, str]) -> None:
        """Generate a password, unless the system database, which holds the accounts, exists."""
        accounts = [self.home / "data" / part / "system" for part in ("databases", "transactions")]
        if accounts[0].exists():
            if not self._password_file.exists():
                raise ToolscapeError(
                    f"The password file {self._password_file} is missing. Restore it, or delete "
                    f"{accounts[0]} and {accounts[1]} to get a new password; your graphs stay."
                )
            return
        password = secrets.token_hex(16)
        self._password_file.unlink(missing_ok=True)
        self._password_file.touch(mode=0o600)
        self._password_file.write_text(password, "utf-8")
        # The tool reads `@FILE` arguments from the file, which keeps the password out of `ps`.
        command = ["dbms", "set-initial-password", f"@{self._password_file}"]
        result = subprocess.run(
            [java, "org.neo4j.cli.AdminTool", *command],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        if result.returncode:
            self._log.write_text(result.stdout.replace(password, "(password)"), "utf-8")
            raise self._failure("could not set its password")

    def _wait_until_started(self, process: psutil.Process) -> None:
        # The log, unlike an open port, cannot be another server's.
        deadline = time.monotonic() + _START_SECONDS
        while b"INFO  Started." not in self._log.read_bytes():
            if not _is_alive(process):
                raise self._failure("stopped while starting")
            if time.monotonic() > deadline:
                _end(process)
                raise self._failure(f"did not start within {_START_SECONDS} seconds")
            time.sleep(0.05)

    def _failure(self, what: str) -> ToolscapeError:
        lines = self._log.read_text("utf-8", errors="replace").strip().splitlines() or ["no output"]
        causes = [line for line in lines if line.startswith("Caused by: ")]
        errors = [line for line in lines if "ERROR" in line]
        return ToolscapeError(
            f"Neo4j {what} ({(causes or errors or lines)[-1].strip()[:300]}). Mend the cause "
            f"shown in {self._log}, then run `toolscape neo4j start` again."
        )


def local_password(uri: str) -> str | None:
    """Return the generated password if `uri` is the address of the user's running local server.

    Any other address gives None. So does a stopped server, whose port another program may hold.
    """
    try:
        address = urlsplit(uri)
        port = _DEFAULT_BOLT_PORT if address.port is None else address.port
    except ValueError:
        return None
    if address.scheme not in ("bolt", "neo4j") or address.hostname not in _LOOPBACK_HOSTS:
        return None
    status = LocalServer().status()
    if status.running and port == urlsplit(status.bolt).port and status.password_file.exists():
        return status.password_file.read_text("utf-8").strip()
    return None


def _check_ports(bolt_port: int, http_port: int) -> None:
    if bolt_port == http_port:
        raise ToolscapeError(f"Bolt and HTTP need a port each, but both were given {bolt_port}.")
    for option, port in (("--bolt-port", bolt_port), ("--http-port", http_port)):
        if not 1 <= port <= 65535:
            raise ToolscapeError(f"{option} must be between 1 and 65535, got {port}.")
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError as error:
            raise ToolscapeError(
                f"Neo4j cannot listen on port {port} ({os.strerror(error.errno or 0)}). Stop the "
                f"program that holds it, or choose another with `toolscape neo4j start {option}`."
            ) from error


def _is_alive(process: psutil.Process) -> bool:
    # A dead server stays a zombie until its parent reaps it, which some containers never do.
    try:
        return process.is_running() and (
            process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        )
    except psutil.NoSuchProcess:
        return False


def _end(process: psutil.Process) -> None:
    """Ask for a clean shutdown, then insist: Neo4j recovers from its transaction log."""
    deadline = time.monotonic() + _STOP_SECONDS
    with contextlib.suppress(psutil.NoSuchProcess):
        process.terminate()
        while _is_alive(process):
            if time.monotonic() > deadline:
                process.kill()
            time.sleep(0.05)
