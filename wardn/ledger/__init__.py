"""The ledger on disk: writer, journal, chain and readers.

Calls end in any order, but the ledger lists them in the order in which they arrived. So the core gives each call, and
each fact between calls, a slot: a number that fixes its place. A record is written to a slot at an index, and a slot is
closed once it has all its records.

`writer` adds the records of the first open slot to the ledger, each with its hash (`chain`). Records of later slots
wait in the `journal`, from which `opening` recovers them after a crash. A long ledger is cut into `parts`.
"""
