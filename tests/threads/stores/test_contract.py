import time
from dataclasses import replace

import pytest

from haymow import StoreError
from haymow.threads._stores._locations import open_store
from haymow.threads.testing import CheckpointContract, LockContract, StoreContract
from support.stores import DictStore, FullDictStore, UserDatabase

CHECKS = [name for name in vars(StoreContract) if name.startswith("test_")]


class TestSqlStores(StoreContract, LockContract, CheckpointContract):
    @pytest.fixture(params=["file", "memory", pytest.param("postgres", marks=pytest.mark.slow)])
    def store(self, request, path):
        if request.param == "postgres":
            store = open_store(request.getfixturevalue("server").url("postgres"))
        else:
            store = open_store(path if request.param == "file" else ":memory:")
        yield store
        store.close()


class TestAUsersStore(StoreContract):
    @pytest.fixture
    def store(self):
        return DictStore()


class TestAUsersStoreWithLocksAndCheckpoints(LockContract, CheckpointContract):
    @pytest.fixture
    def store(self):
        return FullDictStore()


WITHIN_REACH_OF_CALLBACKS = {
    "test_every_message_comes_back_exactly",
    "test_messages_keep_their_order_and_their_repeats",
    "test_a_limit_gives_the_end_of_the_history",
    "test_a_reader_catches_up_on_another_writer",
    "test_a_missing_thread_is_not_found",
    "test_no_scope_reaches_the_threads_of_another",
    "test_racing_writers_lose_nothing_and_keep_batches_whole",
}
# These call a Store's own methods, in place of which a CallbackStore has the callbacks.
DIRECT = {"test_of_racing_creators_only_one_wins", "test_an_exception_from_decide_gets_through"}


@pytest.mark.parametrize("check", [check for check in CHECKS if check not in DIRECT])
def test_callbacks_keep_the_contract_or_say_that_they_cannot(check):
    run = getattr(StoreContract(), check)
    if check in WITHIN_REACH_OF_CALLBACKS:
        run(UserDatabase().store())
    else:
        with pytest.raises(StoreError, match="A CallbackStore cannot"):
            run(UserDatabase().store())


class IgnoresCase(DictStore):
    def create(self, scope, id, *rest):
        return super().create(scope.lower(), id.lower(), *rest)

    def read(self, scope, id, start):
        return super().read(scope.lower(), id.lower(), start)

    def update(self, scope, id, *rest):
        return super().update(scope.lower(), id.lower(), *rest)


class DecidesOutsideItsLock(DictStore):
    def update(self, scope, id, start, decide):
        change = decide(self.read(scope, id, start))
        time.sleep(0.005)
        return super().update(scope, id, start, lambda _: change)


class CountsAfreshAfterDelete(DictStore):
    def delete(self, scope, id):
        self.numbers = iter(range(1, 1000))
        return super().delete(scope, id)


class KeepsTheStateAfterDelete(DictStore):
    def delete(self, scope, id):
        return self.threads.pop((scope, id), None) is not None


class OverwritesOnCreate(DictStore):
    def create(self, scope, id, *rest):
        with self.lock:
            self.delete(scope, id)
            return super().create(scope, id, *rest)


class IgnoresTheStatesVersion(DictStore):
    def write_state(self, scope, id, state, if_version):
        time.sleep(0.001)
        with self.lock:
            return super().write_state(scope, id, state, self.states.get((scope, id), [0])[0])


class ListsOldestFirst(DictStore):
    def list(self, scope):
        return reversed([*super().list(scope)])


class SortsItsRows(DictStore):
    def read(self, *arguments):
        snapshot = super().read(*arguments)
        return snapshot and replace(snapshot, rows=sorted(snapshot.rows))


class LetsAnyHolderWrite(FullDictStore):
    def check_holder(self, key, holder):
        pass


class NeverRenews(FullDictStore):
    def renew_locks(self, holders, seconds):
        pass


class KeepsCheckpointsOfRemovedRows(FullDictStore):
    def drop_checkpoints(self, key, beyond):
        pass


class TakesStaleCheckpoints(FullDictStore):
    def write_checkpoint(self, scope, id, checkpoint, _if_revision):
        revision = self.threads.get((scope, id), [0])[0]
        return super().write_checkpoint(scope, id, checkpoint, revision)


class Contracts(StoreContract, LockContract, CheckpointContract):
    pass


@pytest.mark.parametrize(
    ("broken", "check"),
    [
        (IgnoresCase, "test_no_id_reaches_another_thread"),
        (IgnoresCase, "test_no_scope_reaches_the_threads_of_another"),
        (DecidesOutsideItsLock, "test_racing_writers_lose_nothing_and_keep_batches_whole"),
        (DecidesOutsideItsLock, "test_of_racing_writers_at_one_revision_only_one_wins"),
        (CountsAfreshAfterDelete, "test_a_deleted_thread_is_gone_and_its_numbers_never_return"),
        (KeepsTheStateAfterDelete, "test_a_deleted_thread_is_gone_and_its_numbers_never_return"),
        (OverwritesOnCreate, "test_of_racing_creators_only_one_wins"),
        (IgnoresTheStatesVersion, "test_the_state_has_its_own_version"),
        (IgnoresTheStatesVersion, "test_racing_changes_to_the_state_are_all_kept"),
        (ListsOldestFirst, "test_the_list_is_newest_first_and_allows_writes_meanwhile"),
        (SortsItsRows, "test_messages_keep_their_order_and_their_repeats"),
        (LetsAnyHolderWrite, "test_a_write_that_names_a_holder_needs_the_lock"),
        (NeverRenews, "test_a_lease_expires_unless_it_is_renewed"),
        (KeepsCheckpointsOfRemovedRows, "test_none_outlives_a_row_that_it_covers"),
        (TakesStaleCheckpoints, "test_one_is_refused_at_a_stale_revision"),
    ],
)
def test_the_contract_catches_a_broken_store(broken, check):
    with pytest.raises(AssertionError, match="expected"):
        getattr(Contracts(), check)(broken())
