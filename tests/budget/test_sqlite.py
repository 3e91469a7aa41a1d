"""The SQLite file: shared, killed, locked, full, damaged and tidied."""

import asyncio
import multiprocessing
import os
import random
import resource
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from budget_rig import DAY, Rig, request
from redis_server import wait_until
from tokguard import Budget, Guard, StoreUnavailableError, Usage
from tokguard._budget import sqlite_file

FORK = multiprocessing.get_context("fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "budgets.db"


@pytest.fixture
def hasty(monkeypatch):
    monkeypatch.setattr(sqlite_file, "_TIMEOUT", 0.05)


def budget_in(path, **options):
    return Budget(10**9, per=None, store=path, name="total", **options)


def in_child(work):
    process = FORK.Process(target=work)
    process.start()
    process.join()
    assert process.exitcode == 0


def spent_file(path, holders=("ada",)):
    """A file that no process has open, in which each holder has spent 700."""

    def spend():
        budget = budget_in(path)
        for holder in holders:
            budget.charge(holder, 700)

    in_child(spend)
    assert os.listdir(path.parent) == [path.name]


@contextmanager
def locked(path):
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


def test_a_path_is_one_store_however_it_is_spelt(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    os.symlink(path, "link.db")
    budgets = [budget_in(it) for it in (path, "budgets.db", "./budgets.db", "link.db")]
    monkeypatch.chdir(path.parent.parent)
    rig = Rig(path)
    rig.end(rig.admit(budgets, 10), 70)
    assert [budget.status("ada").used for budget in budgets] == [70] * 4


def test_looking_makes_no_file_and_the_file_names_no_holder(path):
    assert budget_in(path).status("sk-secret").used == 0
    assert not path.exists()
    spent_file(path, ["sk-secret"])
    assert b"secret" not in path.read_bytes()


def test_workers_that_start_together_make_one_file(path):
    start = FORK.Barrier(4)
    work = lambda: (start.wait(60), budget_in(path).charge("ada", 1))  # noqa: E731
    workers = [FORK.Process(target=work) for _ in range(4)]
    for process in workers:
        process.start()
    for process in workers:
        process.join()
    assert budget_in(path).status("ada").spent == 4


def test_a_kill_at_any_point_loses_no_settlement_and_tears_none(path):
    budgets = [budget_in(path, by=by) for by in ("key", "team")]
    guard, holder, draw = Guard(budget=budgets), {"key": "k", "team": "t"}, random.Random(3)
    settled = FORK.RawValue("i")

    def work():
        while True:
            with guard.admit(request(10), holder=holder) as call:
                call.feed(Usage(1000))
            settled.value += 1

    for kills in range(1, 16):
        before, worker = settled.value, FORK.Process(target=work)
        worker.start()
        if kills > 3:  # the first few die while they make or open the file
            wait_until(lambda before=before: settled.value > before, "the worker has begun")
        time.sleep(draw.random() / 200)
        worker.kill()
        worker.join()
        key, team = (budget.status(holder) for budget in budgets)
        assert (key.spent, key.held) == (team.spent, team.held)
        assert settled.value <= key.spent / 1000 <= settled.value + kills


def test_a_locked_file_is_unavailable_and_a_settlement_goes_later(path, loop, hasty, caplog):
    rig, budget = Rig(path, loop=loop), budget_in(path)
    hold = rig.reserve(budget, 300)
    with locked(path):
        with pytest.raises(StoreUnavailableError, match="locked"):
            rig.reserve(budget, 1)
        rig.settle(hold, 70)
        assert "not settled yet" in caplog.text
        trial = budget_in(path, enforce=False)
        assert rig.end(rig.admit(trial, 10), 5).decision().unchecked
    rig.call(Guard(budget=budget), "close")
    in_child(lambda: sys.exit(budget.status("ada").used != 75))


def test_a_clean_exit_writes_what_is_owed(path):
    code = f"""if True:
        import sqlite3, tokguard
        from tokguard._budget import sqlite_file
        sqlite_file._TIMEOUT = 0.05
        hold = tokguard.Budget(999, per=None, store={str(path)!r}, name="total").reserve("ada", 300)
        other = sqlite3.connect({str(path)!r})
        other.execute("BEGIN IMMEDIATE")
        hold.settle(70)
        other.close()
    """
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "not settled yet" in result.stderr
    assert budget_in(path).status("ada").used == 70


def test_the_event_loop_runs_while_another_worker_writes_and_a_cancelled_call_is_made_good(
    path, monkeypatch
):
    monkeypatch.setattr(sqlite_file, "_TIMEOUT", 100)
    budget = budget_in(path)

    async def scenario():
        hold = await budget.areserve("ada", 500)
        with locked(path):
            work = [budget.areserve("ada", 1), budget.areserve("ada", 400), hold.asettle(30)]
            patient, *cancelled = tasks = list(map(asyncio.ensure_future, work))
            done, _ = await asyncio.wait(tasks, timeout=0.05)
            assert not done
            for task in cancelled:
                task.cancel()
            await asyncio.wait(cancelled)
        await patient
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    asyncio.run(scenario())
    in_child(lambda: sys.exit(budget.status("ada").used != 31))


def test_a_full_disk_is_unavailable_and_loses_nothing(path):
    spent_file(path)

    def fill():
        budget, limits = budget_in(path), resource.getrlimit(resource.RLIMIT_FSIZE)
        hold = budget.reserve("ada", 50)
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1, limits[1]))
        with pytest.raises(StoreUnavailableError):
            budget.reserve("ada", 1)
        hold.settle(5)
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert budget.status("ada").used == 705

    in_child(fill)


def test_a_read_only_file_is_unavailable(path):
    spent_file(path)
    contents = bytearray(path.read_bytes())
    contents[18] = 3  # a write version that SQLite does not know, which binds even root
    path.write_bytes(contents)
    with pytest.raises(StoreUnavailableError, match="readonly"):
        budget_in(path).reserve("ada", 1)


def test_damage_never_passes_for_a_fresh_account(path):
    holders, draw = [str(number) for number in range(60)], random.Random(1)
    spent_file(path, holders)
    whole, errors = path.read_bytes(), 0
    for trial in range(150):
        contents, at = bytearray(whole), draw.randrange(1, len(whole))
        if trial % 10 == 0:
            del contents[at:]
        elif trial % 10 == 1:
            contents[at : at + 512] = bytes(len(contents[at : at + 512]))
        else:
            contents[at] ^= 1 << draw.randrange(8)
        copy = path.with_name(f"{trial}.db")
        copy.write_bytes(contents)
        budget = budget_in(copy)
        for holder in holders:
            try:
                assert budget.status(holder).spent == 700
            except StoreUnavailableError:
                errors += 1
    assert errors > 100


@pytest.mark.parametrize("loss", [Path.unlink, lambda path: path.write_bytes(b"")])
def test_a_file_that_goes_while_it_is_in_use_is_not_made_afresh(path, loss):
    budget = budget_in(path)
    budget.charge("ada", 700)
    loss(path)
    with pytest.raises(StoreUnavailableError, match=r"been deleted|is empty"):
        budget.reserve("ada", 1)
    with pytest.raises(StoreUnavailableError):
        budget.reserve("ada", 1)


@pytest.mark.parametrize("size", [0, 1, 99, 100, 4096, 8191])
def test_a_file_that_was_cut_short_between_runs_is_not_a_fresh_account(path, size):
    spent_file(path)
    os.truncate(path, size)
    budget = budget_in(path)
    for use in budget.status, lambda holder: budget.reserve(holder, 1):
        with pytest.raises(StoreUnavailableError):
            use("ada")
    assert path.stat().st_size == size


@pytest.mark.parametrize(
    ("change", "message"),
    [("PRAGMA user_version = 2", "has format 2"), ("PRAGMA application_id = 0", "another program")],
)
def test_a_newer_or_foreign_file_is_left_alone(path, change, message):
    spent_file(path)
    with closing(sqlite3.connect(path)) as other:
        other.execute(change)
    before = path.read_bytes()
    with pytest.raises(StoreUnavailableError, match=message):
        budget_in(path).reserve("ada", 1)
    assert path.read_bytes() == before


def test_the_file_stays_small_under_traffic_and_forgets_idle_accounts(path, loop, monkeypatch):
    rig, total, real = Rig(path, loop=loop), budget_in(path), time.time_ns
    rate = rig.budget(1000, per=60)
    monkeypatch.setattr(time, "time_ns", lambda: real() + rig.skipped)
    total.charge("ada", 700)
    for holder in range(2000):
        rig.spend(rate, 1, str(holder))
        rig.skip(DAY)
    assert sum(file.stat().st_size for file in path.parent.iterdir()) < 2_000_000
    with closing(sqlite3.connect(path)) as other:
        assert other.execute("SELECT count(*) FROM entries").fetchone()[0] < 50
    assert total.status("ada").spent == 700


def test_no_other_worker_can_write_during_a_checkpoint(path, loop, monkeypatch):
    connect, could_write = sqlite3.connect, []

    def try_to_write(statement):
        if statement.startswith("PRAGMA wal_checkpoint"):
            with closing(connect(path, timeout=0, isolation_level=None)) as other:
                try:
                    could_write.append(bool(other.execute("BEGIN IMMEDIATE")))
                except sqlite3.OperationalError:
                    could_write.append(False)

    def traced(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(try_to_write)
        return connection

    monkeypatch.setattr(sqlite3, "connect", traced)
    rig, budget = Rig(path, loop=loop), budget_in(path)
    for _ in range(400):
        rig.spend(budget, 1)
    assert set(could_write) == {False}


def test_a_backup_is_restored_through_sqlite_and_never_mixed_with_the_old_log(path):
    budget, backup = budget_in(path), path.with_name("backup.db")
    budget.charge("ada", 700)
    with closing(sqlite3.connect(path)) as live, closing(sqlite3.connect(backup)) as copy:
        live.backup(copy)
        budget.charge("ada", 50)
        copy.backup(live)
    assert budget.status("ada").spent == 700
    budget.charge("ada", 50)
    contents = backup.read_bytes()
    backup.replace(path)
    with pytest.raises(StoreUnavailableError, match=r"replaced while in use.*-wal"):
        budget.reserve("ada", 1)
    assert path.read_bytes() == contents
