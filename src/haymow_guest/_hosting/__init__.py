"""What a build and the host need of the SDK: finding a policy, and running it in process."""

from haymow_guest._hosting._in_process import InProcess
from haymow_guest._hosting._policy import PolicyError, check_policy, find_policy

__all__ = ["InProcess", "PolicyError", "check_policy", "find_policy"]
