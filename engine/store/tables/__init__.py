"""Every table. A change here needs a migration in `migrations/versions`; a test compares the two."""

from engine.store.tables.availability import model_availability
from engine.store.tables.base import metadata
from engine.store.tables.installation import audit, credentials, facts, people, personal_keys
from engine.store.tables.know_how import (
    blueprints,
    candidates,
    memories,
    past,
    revisions,
    skill_files,
    skill_reports,
    skill_uses,
    skill_versions,
)
from engine.store.tables.ledger import accounts, calls, model_outcomes, waiters
from engine.store.tables.library import library_documents, library_passages, library_shelves, library_vectors
from engine.store.tables.messaging import chats, inbox, outbox, schedules, watched_pages
from engine.store.tables.named_budgets import budget_entries, budgets
from engine.store.tables.oauth import grants, oauth_records
from engine.store.tables.spending import spending_sums
from engine.store.tables.webhooks import hook_deliveries, hooks
from engine.store.tables.work import events, feedback, jobs, questions, runs

__all__ = [
    "accounts",
    "audit",
    "blueprints",
    "budget_entries",
    "budgets",
    "calls",
    "candidates",
    "chats",
    "credentials",
    "events",
    "facts",
    "feedback",
    "grants",
    "hook_deliveries",
    "hooks",
    "inbox",
    "jobs",
    "library_documents",
    "library_passages",
    "library_shelves",
    "library_vectors",
    "memories",
    "metadata",
    "model_availability",
    "model_outcomes",
    "oauth_records",
    "outbox",
    "past",
    "people",
    "personal_keys",
    "questions",
    "revisions",
    "runs",
    "schedules",
    "skill_files",
    "skill_reports",
    "skill_uses",
    "skill_versions",
    "spending_sums",
    "waiters",
    "watched_pages",
]
