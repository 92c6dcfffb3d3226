"""The preloaded library: a script sees its own changes, and the user's files stay as they were.

Most cases run twice, plainly in one folder and isolated in its twin, and must see the same.
"""

import ctypes
import inspect
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
import uuid
from pathlib import Path

import pytest

PRELUDE = "import ctypes, errno, os, shutil, socket, subprocess, sys\nfrom pathlib import Path\n"
PRELUDE += "libc = ctypes.CDLL(None, use_errno=True)\n"


def contents(folder):
    """Each entry's mode, and its bytes or its target."""
    found = {}
    for path in sorted(Path(folder).rglob("*")):
        held = path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes()
        found[str(path.relative_to(folder))] = (oct(path.lstat().st_mode), held)
    return found


def state(folder):
    """Any change to an inode sets its ctime."""
    return contents(folder), {p: p.lstat().st_ctime_ns for p in [folder, *folder.rglob("*")]}


def fill(folder):
    (folder / "out/step1/a/b/c/d/e/f").mkdir(parents=True)
    (folder / "empty").mkdir()
    for name in ["train.log", "out/model.pt", "out/step1/shard", "out/step1/a/b/c/d/e/f/deep"]:
        (folder / name).write_text(f"the real {name}\n")
    (folder / "latest").symlink_to("out/step1")
    (folder / "best.pt").symlink_to("out/model.pt")
    (folder / "dangling").symlink_to("out/absent")
    return folder


def run_python(code, folder, variables=None, launcher=(), **options):
    result = subprocess.run(
        [*launcher, sys.executable, "-c", PRELUDE + textwrap.dedent(code)],
        cwd=folder,
        env=os.environ | (variables or {}),
        text=True,
        timeout=300,
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options,
    )
    assert result.returncode == 0, result.stderr
    return result


@pytest.fixture
def scratch():
    with tempfile.TemporaryDirectory() as name:
        yield Path(name).resolve()


@pytest.fixture
def variables(meshwright, scratch):
    library = meshwright.program.parents[1] / "lib/libmeshwright_preload.so"
    assert library.exists()
    return {
        "LD_PRELOAD": str(library),
        "MESHWRIGHT_SCRATCH": str(scratch),
        "TMPDIR": str(scratch / "tmp"),
    }


@pytest.fixture
def project(tmp_path):
    return fill(tmp_path / "project")


@pytest.fixture
def isolated(project, variables):
    """Runs code in the project, and fails if that changes."""

    def run(code, **options):
        before = state(project)
        result = run_python(code, project, variables, **options)
        assert state(project) == before
        return result

    return run


@pytest.fixture
def compare(tmp_path, isolated):
    """The code must print the same as without isolation, and leave the same files to be seen."""

    def run(code):
        twin = fill(tmp_path / "twin")
        assert isolated(code).stdout.splitlines() == run_python(code, twin).stdout.splitlines()
        seen = isolated(inspect.getsource(contents) + "print(contents('.'))").stdout
        assert seen == f"{contents(twin)}\n"

    return run


CASES = {
    "modes_of_open": """
        open("out/model.pt", "w").write("tiny")
        open("train.log", "a").write("step 1")
        open("out/step1/shard", "r+").write("THE")
        open("new", "x").write("new")
        os.close(os.open("out/step1/a/b/c/d/e/f/deep", os.O_RDONLY | os.O_TRUNC))
    """,
    "links_and_relative_paths": """
        open("best.pt", "a").write("by a link")
        open("latest/../model.pt", "a").write("by the link's parent")
        open("dangling", "w").write("its target")
        os.symlink(os.path.abspath("train.log"), link := f"{os.environ.get('TMPDIR', '..')}/link")
        open(link, "a").write("from the temporary folder")
        os.remove(link)
        open("/proc/self/cwd/train.log", "a").write("by the working directory")
        open(f"/proc/self/fd/{os.open('latest/shard', os.O_RDONLY)}", "a").write("reopened")
        os.link("train.log", "hard")
        open("hard", "a").write("by a hard link")
    """,
    "attributes": """
        os.chmod("train.log", 0o600)
        os.chmod("out", 0o700)
        os.utime("best.pt", (1, 2))
        os.truncate("out/step1/a/b/c/d/e/f/deep", 3)
        os.chown("empty", os.getuid(), -1)
        file = os.open("latest/shard", os.O_RDONLY)
        os.fchmod(file, 0o400)
        os.utime(file, (3, 4))
        print(os.stat("out/model.pt").st_mtime, os.stat("latest/shard").st_mtime)
    """,
    "logging": """
        import logging.handlers
        handler = logging.handlers.RotatingFileHandler("train.log", maxBytes=40, backupCount=2)
        logging.basicConfig(handlers=[handler])
        for step in range(3):
            logging.error("step %d", step)
    """,
    "a_checkpoint_is_renamed_into_place": """
        os.makedirs("out.tmp/step1")
        with open("out.tmp/step1/.metadata.tmp", "w") as file:
            file.write("tiny")
            os.fsync(file)
        os.replace("out.tmp/step1/.metadata.tmp", "out.tmp/step1/.metadata")
        os.rename("out", "out.old")
        os.rename("out.tmp", "out")
        print(os.listdir("latest"), sorted(os.listdir("out.old/step1")))
        shutil.rmtree("out.old/step1/a")
    """,
    "shutil": """
        import tempfile
        shutil.copytree("out", "copy")
        shutil.move("latest/shard", "empty")
        with tempfile.TemporaryDirectory() as away:
            shutil.move("out/step1", away)
            print(sorted(os.listdir(f"{away}/step1/a")))
        shutil.rmtree("out")
        os.mkdir("out")
        print(shutil.disk_usage("copy").total > 0)
    """,
    "working_directory": """
        top = os.getcwd()
        os.makedirs("runs/1")
        os.chdir("runs/1")
        open("../../train.log", "w").write("tiny")
        open("here", "w").write("new")
        real = ctypes.create_string_buffer(4096)
        libc.realpath(b"here", real)
        for path in [os.getcwd(), os.readlink("/proc/self/cwd"), real.value.decode()]:
            print(path.removeprefix(top))
    """,
    "a_written_module_is_imported": """
        import importlib.util
        sys.dont_write_bytecode = True
        sys.path.insert(0, "out")
        print(importlib.util.find_spec("made"))
        Path("out/made.py").write_text("print('imported')")
        import made
        library = next(line.split()[-1] for line in open("/proc/self/maps") if "/libm." in line
                       or "/libm-" in line)
        print(ctypes.CDLL(shutil.copy(library, "out/made.so")).abs(-1))
        os.remove("out/made.so")
    """,
    "sqlite": """
        import sqlite3
        for row in range(2):
            with sqlite3.connect("out/runs.db") as runs:
                runs.executescript("pragma journal_mode=wal; create table if not exists t(x)")
                runs.execute("insert into t values (?)", [row])
                print(runs.execute("select * from t").fetchall())
            runs.close()
    """,
    "shell": r"""
        subprocess.run('''set -e
            echo tiny > out/model.pt; echo more >> train.log; sed -i s/real/edited/ train.log
            cp -a out copy; mv latest/shard empty; rm -r out/step1; mkdir -p x/y; touch best.pt
            ln -sfn copy latest; tar cf x/all.tar copy; tar xf x/all.tar -C x/y; rm x/all.tar
            printf '#!/bin/sh\necho ran\n' > x/run; chmod +x x/run; x/run; PATH=x:$PATH env run
            find . | sort; cd x/y; ls ..
        ''', shell=True, check=True)
    """,
    "children_with_their_own_environment": """
        subprocess.run(["/bin/sh", "-c", "echo tiny > train.log"], env={}, check=True)
        output = (os.POSIX_SPAWN_OPEN, 1, "best.pt", os.O_WRONLY | os.O_APPEND, 0)
        os.waitpid(os.posix_spawnp("cat", ["cat", "train.log"], {}, file_actions=[output]), 0)
    """,
    "streams_of_libc": """
        libc.fopen.restype = libc.freopen.restype = libc.tmpfile.restype = ctypes.c_void_p
        stream = ctypes.c_void_p(libc.fopen(b"train.log", b"a"))
        print(libc.ftell(stream), libc.tmpfile() is not None)
        libc.fputs(b"more", stream)
        libc.freopen(b"best.pt", b"w", stream)
        libc.fputs(b"tiny", stream)
        libc.fclose(stream)
        name = ctypes.create_string_buffer(b"out/XXXXXX")
        os.write(libc.mkstemp(name), b"temporary")
        os.rename(name.value, "latest/shard")
        print(libc.renameat2(-100, b"train.log", -100, b"best.pt", 1), ctypes.get_errno())
    """,
    "sockets_and_fifos": """
        from multiprocessing.connection import Client, Listener
        with Listener("out/" + "s" * 60) as listener, Client(listener.address) as client:
            client.send("by a socket")
            print(listener.address, listener.accept().recv())
        os.mkfifo("fifo")
        with subprocess.Popen("echo by a fifo > fifo", shell=True):
            print(open("fifo").read())
    """,
    "ranks_change_the_same_files_at_once": """
        from concurrent.futures import ThreadPoolExecutor
        def save(step):
            os.makedirs(f"latest/a/{step // 4}", exist_ok=True)
            with open("train.log", "a") as log:
                log.write("a line")
            Path(part := f"latest/a/{os.getpid()}.{step}").write_text("tiny")
            os.replace(part, "out/model.pt")
            assert Path("best.pt").read_text() == "tiny"
        for _ in range(4):
            if os.fork() == 0:
                list(ThreadPoolExecutor(4).map(save, range(40)))
                os._exit(0)
        assert [os.wait()[1] for _ in range(4)] == [0] * 4
    """,
    "pytorch": """
        import numpy, safetensors.torch, torch, torch.distributed.checkpoint as checkpoint
        weights = {"w": torch.arange(4.0)}
        torch.save(weights, "out/model.pt")
        safetensors.torch.save_file(weights, "latest/shard")
        numpy.save("out/data.npy", numpy.arange(3))
        numpy.load("out/data.npy", mmap_mode="r+")[0] = 7
        checkpoint.save(weights, checkpoint_id="out/step1/a")
        checkpoint.load(loaded := {"w": torch.zeros(4)}, checkpoint_id="out/step1/a")
        shutil.rmtree("out/step1/a")
        print(loaded, torch.load("best.pt", mmap=True), safetensors.torch.load_file("latest/shard"))
        os.remove("out/model.pt")  # Its bytes hold a random number.
        print(list(torch.utils.data.DataLoader(range(6), batch_size=2, num_workers=2, timeout=60)))
    """,
}


@pytest.mark.parametrize("case", CASES)
def test_a_script_sees_its_changes_and_the_files_stay(compare, case):
    compare(CASES[case])


@pytest.mark.parametrize("seed", range(8))
def test_random_calls_end_as_the_kernel_ends_them(compare, seed):
    compare(f"""
        import random
        random.seed({seed})
        names = ["out", "step1", "a", "latest", "empty", "model.pt", "shard", "train.log", "new"]
        def path():
            return "/".join(random.choices(names, k=random.choice([1, 1, 2, 2, 3])))
        calls = [
            lambda: open(path(), random.choice("wax")).write(path()),
            lambda: open(path()).read(),
            lambda: os.mkdir(path()),
            lambda: os.mkdir(path()),
            lambda: os.rename(path(), path()),
            lambda: os.rename(path(), path()),
            lambda: os.symlink(path(), path()),
            lambda: os.remove(path()),
            lambda: os.rmdir(path()),
            lambda: sorted((each.name, each.is_symlink()) for each in os.scandir(path())),
            lambda: os.lstat(path()).st_mode,
        ]
        for _ in range(3000):
            try:
                print(random.choice(calls)())
            except OSError as error:
                print(error)
    """)


def test_a_rename_without_libc_is_redirected(compare):
    """As safetensors 0.8 renames its temporary file."""
    number = {"x86_64": 264, "aarch64": 38}[os.uname().machine]
    compare(f"""
        Path("out/.tmp").write_text("tiny")
        assert libc.syscall({number}, -100, b"out/.tmp", -100, b"out/model.pt") == 0
    """)


def test_the_kernel_refuses_a_write_without_libc(isolated):
    if ctypes.CDLL(None).syscall(444, None, ctypes.c_size_t(0), 1) < 2:
        pytest.skip("the kernel lacks Landlock 2")
    number = {"x86_64": 257, "aarch64": 56}[os.uname().machine]
    isolated(f"""
        assert libc.syscall({number}, -100, b"train.log", os.O_WRONLY | os.O_TRUNC) == -1
        assert ctypes.get_errno() == errno.EACCES
    """)


def test_a_large_file_is_not_copied_to_be_replaced_renamed_or_removed(project, variables):
    for name in "abcd":
        with (project / "out" / name).open("w") as file:
            file.truncate(1 << 30)
    code = """
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
        open("out/a", "w").write("tiny")
        os.truncate("out/b", 0)
        os.rename("out/c", "out/e")
        os.remove("out/d")
        os.rename("out", "old")
        print([os.path.getsize(f"old/{name}") for name in "abe"])
    """
    assert run_python(code, project, variables).stdout == f"[4, 0, {1 << 30}]\n"
    assert [(project / "out" / name).stat().st_size for name in "abcd"] == [1 << 30] * 4


def test_shared_memory_passes_through_but_a_file_that_was_there_stays(isolated):
    old = Path(f"/dev/shm/meshwright-{uuid.uuid4()}")
    new, saved = Path(f"{old}.new"), Path(f"{old}.pt")
    try:
        old.write_text("real")
        isolated(f"""
            import _posixshmem as shm
            os.write(shm.shm_open("/{old.name}", os.O_RDWR | os.O_CREAT), b"R")
            assert open("{old}").read() == "Real"
            shm.shm_unlink("/{old.name}")
            os.write(shm.shm_open("/{new.name}", os.O_RDWR | os.O_CREAT), b"new")
            open("{saved}", "w").write("tiny")
        """)
        assert (old.read_text(), new.read_text(), saved.exists()) == ("real", "new", False)
    finally:
        for path in [old, new, saved]:
            path.unlink(missing_ok=True)


def test_redirected_output_is_kept(isolated, tmp_path):
    (log := tmp_path / "check.log").write_text("before\n")
    with log.open("a") as output:
        isolated("open('/dev/stdout', 'w').write('after')", stdout=output)
    assert log.read_text() == "before\nafter"


def test_a_library_still_loads_others_from_its_own_run_path(isolated, tmp_path):
    compiler = os.environ.get("CC") or shutil.which("cc") or pytest.skip("no C compiler")
    (tmp_path / "beside").mkdir()
    source = '#include <dlfcn.h>\nint load() { return dlopen("inner.so", RTLD_NOW) != 0; }'
    for name in ["outer.so", "beside/inner.so"]:
        flags = ["-shared", "-fPIC", "-Wl,-rpath,$ORIGIN/beside", "-o", tmp_path / name]
        subprocess.run([compiler, "-xc", "-", *flags, "-ldl"], input=source, text=True, check=True)
    isolated(f"assert ctypes.CDLL('{tmp_path}/outer.so').load() == 1")


def test_without_its_scratch_folder_nothing_runs(project, variables):
    variables["MESHWRIGHT_SCRATCH"] += "/absent/folder"
    command = ["/bin/sh", "-c", "echo tiny > train.log"]
    result = subprocess.run(command, cwd=project, env=variables, capture_output=True, text=True)
    assert result.returncode == 127
    assert "MESHWRIGHT_SCRATCH" in result.stderr
    assert (project / "train.log").read_text() == "the real train.log\n"


@pytest.fixture
def namespace():
    """A launcher under which the only hosts are the test's own."""
    launcher = ["unshare", "-rn"]
    if not shutil.which("unshare") or subprocess.run([*launcher, "true"]).returncode != 0:
        pytest.skip("no network namespace can be made")
    return launcher


# Gives the namespace's own interface a second address, and listens there.
OTHER_HOST = """
    import fcntl, struct
    HOST = "192.0.2.1"
    udp = socket.socket(type=socket.SOCK_DGRAM)
    SIOCSIFFLAGS, SIOCSIFADDR, IFF_UP = 0x8914, 0x8916, 1
    fcntl.ioctl(udp, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    address = struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton(HOST))
    fcntl.ioctl(udp, SIOCSIFADDR, address)
    listener = socket.create_server(("", 5000))
    udp.bind(("", 5000))
    def attempt(call):
        try:
            call()
            print("reached")
        except OSError as error:
            print(errno.errorcode.get(error.errno, "unknown host"))
"""


@pytest.mark.parametrize(("network", "outcome"), [("0", "EPERM"), ("1", "reached")])
def test_another_host_is_reached_only_with_network(
    isolated, variables, namespace, network, outcome
):
    variables["MESHWRIGHT_NETWORK"] = network
    calls = """
    attempt(lambda: socket.create_connection(("127.0.0.1", 5000)))
    attempt(lambda: socket.create_connection((HOST, 5000)))
    attempt(lambda: udp.sendto(b"loss", (HOST, 5000)))
    attempt(lambda: udp.sendmsg([b"loss"], [], 0, (HOST, 5000)))
    attempt(lambda: socket.socket(socket.AF_INET6).connect((f"::ffff:{HOST}", 5000)))
    """
    result = isolated(OTHER_HOST + calls, launcher=namespace)
    assert result.stdout.split() == ["reached", *[outcome] * 4]
    refusal = "meshwright: the script may not reach 192.0.2.1; --network allows it\n"
    assert result.stderr == (refusal if network == "0" else "")


def test_only_this_hosts_names_are_looked_up(isolated, namespace):
    calls = """
    attempt(lambda: socket.create_connection(("localhost", 5000)))
    attempt(lambda: socket.create_connection((socket.gethostname(), 5000)))
    attempt(lambda: socket.getaddrinfo("tracker.invalid", 5000))
    attempt(lambda: socket.gethostbyname_ex("tracker.invalid"))
    """
    result = isolated(OTHER_HOST + calls, launcher=namespace)
    assert result.stdout.splitlines() == ["reached"] * 2 + ["unknown host"] * 2
    assert "may not reach tracker.invalid; --network" in result.stderr
