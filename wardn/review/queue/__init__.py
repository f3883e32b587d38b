"""The review-queue actor, and what only it uses."""
