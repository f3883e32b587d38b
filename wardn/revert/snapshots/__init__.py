"""Undo for a project's files: keep what it held, see what each call changed, and put that back.

`tree` keeps the `store` equal to the disk, and logs each difference. `recorder` marks where in that log each call
begins and ends, and `attribution` works out from those marks whose change each one is. `plan` and `restore` undo them.
Doors use `actor`, which keeps all of this off the event loop. Paths are absolute and in bytes, as the system has them.
"""
