"""A seccomp filter that denies the system calls that could bypass a sandbox's limits or isolation."""

import errno
import platform
import struct
from collections.abc import Iterable

from agents.core.errors import UserFacingError

# AUDIT_ARCH_* values. Each pair of system call numbers below is in this order.
ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}

# These fail with ENOSYS, for which most programs have a fallback.
DISABLED_SYSCALLS = {
    # They allocate memory that no process owns, which the memory limit would not count.
    "memfd_create": (319, 279),
    "memfd_secret": (447, 447),
    "msgget": (68, 186),
    "semget": (64, 190),
    "shmget": (29, 194),
    # A child process inherits the host's keyring.
    "add_key": (248, 217),
    "keyctl": (250, 219),
    "request_key": (249, 218),
    # A seccomp filter cannot inspect their arguments.
    "clone3": (435, 435),
    "io_uring_setup": (425, 425),
    # No build or test needs them, and kernel exploits often do.
    "bpf": (321, 280),
    "perf_event_open": (298, 241),
    "userfaultfd": (323, 282),
}
# In a new user namespace, a command could mount a tmpfs of any size.
NAMESPACE_SYSCALLS = {"clone": (56, 220), "unshare": (272, 97)}
CLONE_NEWUSER = 0x10000000
# A network namespace does not isolate every other family: AF_VSOCK reaches the hypervisor, and
# AF_ALG the kernel's cryptography. Requesting a family also makes the host load its kernel module.
SOCKET_SYSCALLS = {"socket": (41, 198), "socketpair": (53, 199)}
ALLOWED_SOCKET_FAMILIES = {"AF_UNIX": 1, "AF_INET": 2, "AF_INET6": 10, "AF_NETLINK": 16}

X32_SYSCALL_BIT = 0x40000000
NUMBER_OFFSET, ARCHITECTURE_OFFSET, FIRST_ARGUMENT_OFFSET = 0, 4, 16  # in struct seccomp_data
BPF_LOAD, BPF_JEQ, BPF_JSET, BPF_RET = 0x20, 0x15, 0x45, 0x06
SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO = 0x7FFF0000, 0x00050000


def build_seccomp_filter() -> bytes:
    machine = platform.machine()
    if machine not in ARCHITECTURES:
        raise UserFacingError(
            f"The sandbox runs on {' and '.join(ARCHITECTURES)}, and this machine is {machine}."
        )
    architecture_index = list(ARCHITECTURES).index(machine)
    return_enosys = _encode_instruction(BPF_RET, SECCOMP_RET_ERRNO | errno.ENOSYS)

    instructions = [
        _encode_instruction(BPF_LOAD, ARCHITECTURE_OFFSET),
        _encode_instruction(BPF_JEQ, ARCHITECTURES[machine], skip_if_true=1),
        return_enosys,
        _encode_instruction(BPF_LOAD, NUMBER_OFFSET),
        _encode_instruction(BPF_JSET, X32_SYSCALL_BIT, skip_if_false=1),
        return_enosys,
    ]
    for numbers in DISABLED_SYSCALLS.values():
        instructions.append(_encode_instruction(BPF_JEQ, numbers[architecture_index], skip_if_false=1))
        instructions.append(return_enosys)
    for numbers in NAMESPACE_SYSCALLS.values():
        instructions += _build_flag_rule(numbers[architecture_index], CLONE_NEWUSER)
    for numbers in SOCKET_SYSCALLS.values():
        instructions += _build_allow_list_rule(numbers[architecture_index], ALLOWED_SOCKET_FAMILIES.values())
    instructions.append(_encode_instruction(BPF_RET, SECCOMP_RET_ALLOW))
    return b"".join(instructions)


def _build_allow_list_rule(syscall_number: int, allowed_values: Iterable[int]) -> list[bytes]:
    """Fail `syscall_number` with EPERM unless its first argument is in `allowed_values`."""
    body = [_encode_instruction(BPF_LOAD, FIRST_ARGUMENT_OFFSET)]
    for value in allowed_values:
        body.append(_encode_instruction(BPF_JEQ, value, skip_if_false=1))
        body.append(_encode_instruction(BPF_RET, SECCOMP_RET_ALLOW))
    body.append(_encode_instruction(BPF_RET, SECCOMP_RET_ERRNO | errno.EPERM))
    return [_encode_instruction(BPF_JEQ, syscall_number, skip_if_false=len(body)), *body]


def _build_flag_rule(syscall_number: int, denied_flag: int) -> list[bytes]:
    """Fail `syscall_number` with EPERM if its first argument has `denied_flag`."""
    return [
        _encode_instruction(BPF_JEQ, syscall_number, skip_if_false=4),
        _encode_instruction(BPF_LOAD, FIRST_ARGUMENT_OFFSET),
        _encode_instruction(BPF_JSET, denied_flag, skip_if_false=1),
        _encode_instruction(BPF_RET, SECCOMP_RET_ERRNO | errno.EPERM),
        _encode_instruction(BPF_RET, SECCOMP_RET_ALLOW),
    ]


def _encode_instruction(opcode: int, operand: int, *, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", opcode, skip_if_true, skip_if_false, operand)
