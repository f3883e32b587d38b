"""The judge: a model that reviews held calls and reads results. Imported only if a policy has one."""
