"""What a thread is waiting for, from its state and the kernel function that it sleeps in."""

from functools import lru_cache

# Names vary by kernel, so each kind is matched by fragments. The first match counts.
_KINDS = (
    ("input", ("ep_poll", "epoll", "inet_csk_accept", "n_tty_read")),
    # Lustre and FUSE wait in states S and I, not D.
    (
        "disk",
        ("nfs", "rpc_wait", "ptlrpc", "ldlm_", "cl_sync_io", "osc_", "fuse_", "request_wait_answer", "ceph_"),
    ),
    ("poll", ("poll", "do_select", "unix_stream_")),
    ("futex", ("futex",)),
    ("socket", ("wait_woken", "sk_wait", "tcp_", "inet_wait", "skb_wait")),
    ("child", ("do_wait", "wait4", "pipe_read", "pipe_wait", "vfork", "kernel_clone")),
    ("timer", ("nanosleep",)),
)


@lru_cache(maxsize=512)
def kind_of(look: str) -> str:
    """One of running, stopped, asleep (reason unknown) and the kinds above."""
    state, _, wchan = look.partition(" ")
    if state == "R":
        return "running"
    if state in ("T", "t"):
        return "stopped"
    kind = next((kind for kind, parts in _KINDS if any(part in wchan for part in parts)), "asleep")
    if state in ("D", "I") and kind != "child":  # vfork waits in D too
        return "asleep" if "rwsem" in wchan or "vma_" in wchan else "disk"
    return kind


def shares_by_kind(looks: dict[str, int]) -> dict[str, float]:
    total = sum(looks.values())
    shares: dict[str, float] = {}
    for look, count in looks.items():
        if count > 0 and total > 0:
            kind = kind_of(look)
            shares[kind] = shares.get(kind, 0.0) + count / total
    return shares
