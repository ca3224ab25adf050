"""Traversal, rollback, serialization and reconfiguration of river pipelines and unions."""
