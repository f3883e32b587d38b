"""The judge apart from any run: its model, its questions, skills and their cards. Imported only if a policy has one."""
