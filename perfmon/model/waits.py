"""What a thread is waiting for, from its state and the kernel function that it sleeps in."""

from functools import lru_cache

from perfmon.words import Word


class Wait(Word):
    RUNNING = "running"
    STOPPED = "stopped"
    INPUT = "input"  # an event loop, a listening socket or a terminal
    DISK = "disk"
    POLL = "poll"  # where PyTorch waits for a batch; also any socket that has a time-out
    FUTEX = "futex"  # a lock, or another thread
    SOCKET = "socket"
    CHILD = "child"  # a subprocess or a pipe
    TIMER = "timer"
    DRIVER = "driver"  # a lock of the GPU's driver
    OTHER = "other"  # in a function that is not listed here
    ASLEEP = "asleep"  # and the kernel does not say where


Shares = dict[Wait, float]

# Names vary by kernel, so each kind is matched by fragments. The first match counts.
_FRAGMENTS = {
    Wait.INPUT: ("ep_poll", "epoll", "inet_csk_accept", "sys_accept", "n_tty_read"),
    # Lustre and FUSE wait in states S and I, not D.
    Wait.DISK: (
        "nfs",
        "rpc_wait",
        "ptlrpc",
        "ldlm_",
        "cl_sync_io",
        "osc_",
        "fuse_",
        "request_wait_answer",
        "ceph_",
    ),
    Wait.POLL: ("poll", "do_select", "unix_stream_"),
    Wait.FUTEX: ("futex", "locks_lock", "fcntl_setlk", "semtimedop"),
    Wait.SOCKET: ("wait_woken", "sk_wait", "tcp_", "inet_wait", "skb_wait", "sys_recv"),
    Wait.CHILD: ("do_wait", "wait4", "pipe_read", "pipe_wait", "wait_for_partner", "vfork", "kernel_clone"),
    Wait.TIMER: ("nanosleep",),
}
# These sleep in state D too, and are not storage.
_MEMORY_LOCKS = ("rwsem", "vma_")
_DRIVER_LOCKS = ("os_acquire_", "uvm_", "nv_", "amdgpu_", "kfd_", "dma_fence")


@lru_cache(maxsize=512)
def kind_of(look: str) -> Wait:
    """`look` is a state's letter and, after a space, the function."""
    state, _, wchan = look.partition(" ")
    if state == "R":
        return Wait.RUNNING
    if state in ("T", "t"):
        return Wait.STOPPED
    if wchan.startswith(_DRIVER_LOCKS):
        return Wait.DRIVER
    kind = _kind_by_name(wchan)
    if state not in ("D", "I") or kind == Wait.CHILD:  # vfork waits in D too
        return kind
    if any(lock in wchan for lock in _MEMORY_LOCKS):
        return Wait.OTHER
    return Wait.DISK


def _kind_by_name(wchan: str) -> Wait:
    for kind, fragments in _FRAGMENTS.items():
        if any(fragment in wchan for fragment in fragments):
            return kind
    return Wait.OTHER if wchan else Wait.ASLEEP


def shares_by_kind(looks: dict[str, int]) -> Shares:
    total = sum(looks.values())
    shares: Shares = {}
    for look, count in looks.items():
        if count > 0 and total > 0:
            kind = kind_of(look)
            shares[kind] = shares.get(kind, 0.0) + count / total
    return shares
