"""The judge in a run. Nothing here is imported unless the policy has one."""
